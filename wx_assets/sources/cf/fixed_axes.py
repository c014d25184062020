"""Choosing one entry of each axis that a dataset has no place for, such as an ensemble's members.

The options `select`, `member` and `lead_hours` choose by a coordinate's values. An axis of length
1 needs no choice.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.valid_times import find_forecast_period, implied_forecast_period
from wx_catalog.errors import SettingNeededError, WxError, listing


class OtherChoiceError(WxError):
    """A variable holds a single member or lead time, and another is chosen.

    It is left out with a note, and not refused: the chosen one may be in another file.
    """


def find_fixed_axes(
    variable: Variable, explained: Collection[str | None], map_axes: Collection[str | None]
) -> dict[str, int]:
    """The index to take along each axis that an option chooses from, or that is left over.

    `explained` are the axes of times, channels, rows and columns, which need no choice. `map_axes`
    are those of the grid, which allow none.
    """
    fixed = (
        _chosen_by_select(variable, map_axes)
        | _chosen_member(variable)
        | _chosen_lead_time(variable)
    )
    for axis, size in variable.array.sizes.items():
        if axis in explained or axis in fixed:
            continue
        if size != 1:
            raise SettingNeededError(_unexplained_axis_message(variable, axis, size))
        fixed[axis] = 0
    return fixed


def _chosen_by_select(variable: Variable, map_axes: Collection[str | None]) -> dict[str, int]:
    fixed = {}
    for axis, wanted in (variable.group.options.select or {}).items():
        if axis not in variable.array.dims:
            continue
        if axis in map_axes or variable.group.axis_type(axis) in ("lat", "lon"):
            raise SettingNeededError(
                f"`select` cannot take one entry of {axis!r}. Set `region` instead"
            )
        fixed[axis] = _index_of(wanted, _labels(variable, axis), f"`select` of {axis!r}")
    return fixed


def _chosen_member(variable: Variable) -> dict[str, int]:
    member = variable.group.options.member
    if member is None:
        return {}
    fixed = {}
    axis = variable.axis("member")
    if axis:
        fixed[axis] = _index_of(member, _labels(variable, axis), "`member`")
    for coordinate in variable.coordinates("member").values():
        if not coordinate.dims:
            _index_of(member, coordinate.values, "`member`")  # Raises if it is another member.
    return fixed


def _chosen_lead_time(variable: Variable) -> dict[str, int]:
    lead_hours = variable.group.options.lead_hours
    if lead_hours is None:
        return {}
    period = find_forecast_period(variable) or implied_forecast_period(variable)
    if period is None:
        return {}
    if len(period.dims) > 1:
        raise WxError("its lead times lie along several axes. Use `select` for `lead_hours`")
    index = _index_of(lead_hours, period.seconds / 3600, "`lead_hours`")
    return dict.fromkeys(period.dims, index)  # A scalar period is only checked.


def _labels(variable: Variable, axis: str) -> Any:
    """The values of an axis's coordinate, or 0, 1, 2 and so on if it has none."""
    coordinate = variable.group.dimension_coordinate(axis)
    if coordinate is None:
        return np.arange(variable.array.sizes[axis])
    return coordinate.values


def _index_of(wanted: float | str, labels: Any, setting: str) -> int:
    """Labels are compared as text, so that 850, 850.0 and "850" are the same."""
    wanted_text = _as_text(wanted)
    texts = [_as_text(label) for label in np.ravel(labels).tolist()]
    if wanted_text in texts:
        return texts.index(wanted_text)
    if len(texts) == 1:
        raise OtherChoiceError(f"left out, as {setting} is {wanted_text} and not {texts[0]}")
    raise WxError(f"{setting} is {wanted_text}, which it lacks. Choose from {listing(texts)}")


def _as_text(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)


def _unexplained_axis_message(variable: Variable, axis: str, size: int) -> str:
    example = "0"
    if 0 < size < 1 << 16:  # A huge coordinate is not worth reading for an example.
        example = _as_text(_labels(variable, axis)[:1].tolist()[0])
    if variable.group.axis_type(axis) == "member":
        return (
            f"its axis {axis!r} of length {size} holds members. Set `member: {example}`, or another"
        )
    return (
        f"its axis {axis!r} of length {size} is no time, level, latitude or longitude. On its "
        f"source, say what it is, as in `axes: {{level: {axis}}}` or `axes: {{time: {axis}}}`, "
        f"or take one entry with `select: {{{axis}: {example}}}`"
    )
