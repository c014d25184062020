"""The axes of which a dataset takes one entry: a member, a lead time, or one in `select`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from wx_assets.sources.cf.clock import find_lead, implied_lead
from wx_assets.sources.cf.roles import Variable
from wx_catalog.errors import SettingNeededError, WxError, listing


class OtherChoiceError(WxError):
    """The file holds one member or lead time, and another is chosen. It is left out."""


def fixed_axes(variable: Variable, explained: Collection[str | None]) -> dict[str, int]:
    """The entry to take of each axis that is chosen from, or that is not `explained`."""
    options, fixed = variable.group.options, dict[str, int]()
    for axis, wanted in (options.select or {}).items():
        if axis in variable.array.dims:
            if variable.group.role(axis) in ("lat", "lon"):
                raise SettingNeededError(
                    f"`select` cannot take one entry of {axis!r}. Set `region` instead"
                )
            fixed[axis] = _place(_labels(variable, axis), wanted, f"`select` of {axis!r}")
    if options.member is not None:
        if members := variable.axis("member"):
            fixed[members] = _place(_labels(variable, members), options.member, "`member`")
        for array in variable.coordinates("member").values():
            if not array.dims:
                _place(array.values, options.member, "`member`")
    if options.lead_hours is not None and (lead := find_lead(variable) or implied_lead(variable)):
        if len(lead[0]) > 1:
            raise WxError("its lead times lie along several axes. Use `select` for `lead_hours`")
        fixed |= dict.fromkeys(lead[0], _place(lead[1] / 3600, options.lead_hours, "`lead_hours`"))
    for axis, size in variable.array.sizes.items():
        if axis not in explained and axis not in fixed:
            if size != 1:
                raise SettingNeededError(_unexplained(variable, axis, size))
            fixed[axis] = 0
    return fixed


def _labels(variable: Variable, axis: str) -> Any:
    labels = variable.along(axis)
    return np.arange(variable.array.sizes[axis]) if labels is None else labels.values


def _place(labels: Any, wanted: float | str, setting: str) -> int:
    known = [_spelled(label) for label in np.ravel(labels).tolist()]
    if _spelled(wanted) in known:
        return known.index(_spelled(wanted))
    if len(known) == 1:
        raise OtherChoiceError(f"left out, as {setting} is {_spelled(wanted)} and not {known[0]}")
    raise WxError(f"{setting} is {_spelled(wanted)}, which it lacks. Choose from {listing(known)}")


def _spelled(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)


def _unexplained(variable: Variable, axis: str, size: int) -> str:
    first = _spelled(_labels(variable, axis)[:1].tolist()[0]) if 0 < size < 1 << 16 else 0
    if variable.group.role(axis) == "member":
        return (
            f"its axis {axis!r} of length {size} holds members. Set `member: {first}`, or another"
        )
    return (
        f"its axis {axis!r} of length {size} is no time, level, latitude or longitude. On its "
        f"source, say what it is, as in `axes: {{level: {axis}}}` or `axes: {{time: {axis}}}`, "
        f"or take one entry with `select: {{{axis}: {first}}}`"
    )
