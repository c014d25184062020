"""Each gridded variable as a piece, and each of its levels as a channel."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array, precision
from wx_assets.sources.cf.choices import OtherChoiceError, fixed_axes
from wx_assets.sources.cf.clock import Clock, find_clock, spread
from wx_assets.sources.cf.plane import Plane, find_plane
from wx_assets.sources.cf.roles import PRESSURE_UNITS, Group, Variable
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.model.limits import MOST_CHANNELS, check_count
from wx_assets.sources.model.protocol import Box, Contents, Piece, level_names
from wx_catalog.errors import SettingNeededError, WxError, listing

Groups = Mapping[str, Mapping[str, Array]]  # By their path, which is "" for the root.

OPTIONS = {
    *("axes", "channel_names", "fill_value", "group", "lat", "lon", "lead_hours", "member"),
    *("select", "start", "step_hours", "time_units"),
}
_PROBE_VALUES = 4 << 20


def describe(groups: Groups, options: ReadOptions, kind: str, *, probe: bool) -> Contents:
    """With `probe`, values are read to tell which steps are preliminary, or only padding."""
    variables = _variables(groups, options)
    pieces, refused, flat, notes = [], {}, {}, set()
    need_a_setting = []
    for name, (path, variable) in variables.items():
        try:
            if plane := find_plane(variable):
                pieces.append(_piece(name, path, variable, plane, probe=probe))
            else:
                flat[name] = (
                    f"its axes {listing(variable.array.dims)} have no latitudes and longitudes. "
                    "Set `axes`, `lat` and `lon` on its source, or for yearly HDF5 `h5_path`"
                )
        except OtherChoiceError as error:
            notes.add(str(error))
        except WxError as error:
            refused[name] = str(error)
            if isinstance(error, SettingNeededError):
                need_a_setting.append(name)
    if not variables:
        raise WxError("holds no variables. Check `group`, or move it out of the source.")
    if not (pieces or refused or notes):
        refused, need_a_setting = flat, list(flat)
    return Contents(
        pieces=pieces,
        refused=refused,
        need_a_setting=need_a_setting,
        notes=sorted(notes),
        format=kind,
    )


def _variables(groups: Groups, options: ReadOptions) -> dict[str, tuple[str, Variable]]:
    """A group sees the arrays of those above it. A name that several have is given its path."""
    found, chosen = {}, None if options.group is None else options.group.strip("/")
    if chosen is not None and chosen not in groups:
        raise SettingNeededError(
            f"has no group {chosen!r}. Set `group` to one of {listing(map(repr, groups))}."
        )
    for path in groups if chosen is None else [chosen]:
        above = [each for each in sorted(groups) if f"{path}/".startswith(f"{each}/") or not each]
        group = Group({n: array for each in above for n, array in groups[each].items()}, options)
        for name in filter(group.is_data, groups[path]):
            found[f"{path}/{name}".lstrip("/")] = Variable(name, group)
    counts = Counter(variable.name for variable in found.values())
    return {path if counts[v.name] > 1 else v.name: (path, v) for path, v in found.items()}


def _piece(name: str, path: str, variable: Variable, plane: Plane, *, probe: bool) -> Piece:
    array, clock = variable.array, find_clock(variable, plane)
    if array.dtype.kind not in "fiub":
        raise WxError(f"its values are {array.dtype}, not numbers")
    channel = variable.axis("channel") or variable.axis("level")
    timed = [dim for dim in array.dims if clock and dim in clock.dims]
    versions = _versions(variable)
    fixed = fixed_axes(variable, {plane.y, plane.x, channel, *timed, *versions})
    channel = None if channel in fixed else channel
    time = [dim for dim in timed if dim not in fixed]
    slicing = Slicing(path, plane.y, plane.x, time, channel, fixed, versions)
    channels, levels = _channels(name, variable, channel)
    return Piece(
        name=name,
        channels=channels,
        units=[array.text("units")] * len(channels),
        lat=plane.lat,
        lon=plane.lon,
        address=asdict(slicing),
        levels=levels,
        chunks=slicing.chunks(array),
        compressed=array.compressed,
        precision=precision(array.dtype, array.attrs),
        **(_timing(variable, clock, slicing, probe=probe) if clock else {"times": None}),
    )


def _versions(variable: Variable) -> dict[str, list[int]]:
    if (axis := variable.axis("version")) is None or axis in (variable.group.options.select or ()):
        return {}
    if (labels := variable.along(axis)) is None or {*map(_expver, labels.values)} - {"1", "5"}:
        return {}
    return {axis: np.argsort([*map(_expver, labels.values)]).tolist()}


def _expver(label: object) -> str:
    """1 is final, and 5 preliminary."""
    return str(label).lstrip("0").removesuffix(".0")


def _channels(name: str, variable: Variable, axis: str | None) -> tuple[list[str], Any]:
    if axis is None:
        return level_names(name, levels := _lone_level(variable)), levels
    check_count("channels", (count := variable.array.sizes[axis],), MOST_CHANNELS)
    labels = variable.along(axis)
    if variable.group.role(axis) == "channel":
        names = variable.group.options.channel_names or (labels and labels.values.tolist())
        if not names or len(names) != count:
            raise SettingNeededError(
                f"its {count} channels need a name each. Set `channel_names` on its source"
            )
        return [*map(str, names)], None
    levels = list(range(count)) if labels is None or labels.is_text else _levels(labels)
    is_height = axis.lower().startswith("height") or (labels and labels.text("units") == "m")
    if is_height and levels in ([2], [10]):  # As CDO and NCEP write t2m and u10.
        return [name], None
    return level_names(name, levels), levels


def _lone_level(variable: Variable) -> list[float] | None:
    """A file with one pressure or model level has it as a scalar."""
    kind, named = (
        variable.array.text("GRIB_typeOfLevel"),
        variable.array.text("coordinates").split(),
    )
    for name, array in variable.coordinates("level").items():
        is_aloft = array.text("units").lower() in PRESSURE_UNITS or re.search("lev|hybrid", name)
        is_own = name in named and (not kind or re.match("isobaric|hybrid", kind))
        if is_aloft and is_own and not array.dims and not array.is_text:
            # Cutting a dataset to one level leaves that level on its other variables too.
            is_told = re.search(rf"\d+m|[uv]10|{_levels(array)[0]:g}", variable.name)
            return None if is_told or not variable.coordinates("time") else _levels(array)
    return None


def _levels(array: Array) -> list[float]:
    """Pressure is in hPa."""
    factor = PRESSURE_UNITS.get(array.text("units").lower(), 1)
    return [float(f"{level * factor:g}") for level in np.ravel(array.values).tolist()]


def _timing(variable: Variable, clock: Clock, slicing: Slicing, *, probe: bool) -> dict[str, Any]:
    array = variable.array
    dims = tuple(dim for dim in array.dims if dim in clock.dims)

    def flat(own: tuple[str, ...], values: NDArray[Any]) -> NDArray[Any]:
        whole = np.broadcast_to(spread(own, values, dims), [array.sizes[dim] for dim in dims])
        return np.ravel(whole[tuple(slicing.fixed.get(dim, slice(None)) for dim in dims)])

    times = flat(clock.dims, clock.seconds)
    steps, early = np.arange(len(times)), np.zeros(len(times), bool)
    for labels in variable.coordinates("version").values():
        marks = np.vectorize(_expver, [str])(labels.values) == "5"
        if set(labels.axes) <= set(dims):
            early = flat(labels.axes, marks)
        elif marks.all() or not slicing.versions:
            early[:] = marks.flat[slicing.fixed.get(labels.axes[0], 0)]
        elif probe:
            final = {axis: order[:1] for axis, order in slicing.versions.items()}
            early = _blank(array, replace(slicing, versions=final), range(len(times)))
    is_padded = len(slicing.time) > 1 and "valid_time" in variable.coordinates("time")
    if probe and is_padded and len(times):  # cfgrib pads its first and last forecast.
        row = len(times) // array.sizes[slicing.time[0]]
        for end in (range(row), range(len(times) - row, len(times))):
            steps = np.setdiff1d(steps, np.array(end)[_blank(array, slicing, end)])
    sums_from: Any = "unknown" if array.text("GRIB_stepType") == "accum" else None
    if re.search(r"time: *sum", array.text("cell_methods")):
        sums_from = "last step"
        if clock.bounds is not None:
            starts, ends = (flat(clock.dims, clock.bounds[..., at]) for at in (0, 1))
            sums_from = starts[steps].tolist() if np.array_equal(ends, times) else "misplaced"
    return {
        "times": times[steps] if len(steps) < len(times) else times,
        "calendar": clock.calendar,
        "steps": steps.tolist() if len(steps) < len(times) else None,
        "preliminary": early[steps].tolist() if early.any() else None,
        "sums_from": sums_from,
    }


def _blank(array: Array, slicing: Slicing, steps: range) -> NDArray[np.bool_]:
    """For each step, whether its first channel has no value at all."""
    shape = array.sizes[slicing.y], array.sizes[slicing.x]
    count, found = max(_PROBE_VALUES // (shape[0] * shape[1]), 1), list[Any]([np.zeros(0, bool)])
    for first in steps[::count]:
        out = np.empty((min(count, steps.stop - first), 1, *shape), np.float32)
        slicing.read(array, Box(slice(first, first + len(out)), [0]), out, None)
        found.append(np.isnan(out).all((1, 2, 3)))
    return np.concatenate(found)
