"""Listing a variable's time steps, with which are preliminary and the period that each covers.

A variable may have several time axes, such as a reference time and a forecast period. Its steps
count through all of them. ERA5 marks preliminary data (ERA5T) with the coordinate `expver`: either
for each time, or as an axis on which each time has values in only one entry.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.cell_methods import cell_method
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.cf.time_bounds import PlacedTimes, place_times
from wx_assets.sources.cf.time_units import check_from_year_one
from wx_assets.sources.cf.valid_times import TimeCoordinate, align_axes
from wx_assets.sources.model.protocol import Box, TimePeriods
from wx_catalog.errors import SettingNeededError
from wx_catalog.times import TimeAxis

_FINAL = "1"
_PRELIMINARY = "5"
_PROBE_VALUES = 4 << 20  # How many values are read at once to find blank steps.


def find_expver_axis(variable: Variable) -> dict[str, list[int]]:
    """The axis whose final and preliminary data are to be merged, with its indices, final first.

    It is empty if there is none, if `select` chooses from it, or if it holds other experiments.
    """
    axis = variable.axis("expver")
    if axis is None or axis in (variable.group.options.select or ()):
        return {}
    coordinate = variable.group.dimension_coordinate(axis)
    if coordinate is None:
        return {}
    expvers = [_expver_text(label) for label in coordinate.values]
    if not set(expvers) <= {_FINAL, _PRELIMINARY}:
        return {}
    return {axis: np.argsort(expvers).tolist()}


def describe_time_steps(
    variable: Variable, valid_times: TimeCoordinate, slicing: Slicing, *, probe: bool
) -> dict[str, Any]:
    """The fields of a `Piece` that are about time.

    With `probe`, values are read to tell which steps are preliminary, or only padding.
    """
    flattener = _StepFlattener(variable.array, valid_times, slicing)
    stamps = flattener.per_step(valid_times.dims, valid_times.seconds)
    bounds = None
    if valid_times.bounds is not None:
        edges = np.moveaxis(valid_times.bounds, -1, 0)
        bounds = np.stack([flattener.per_step(valid_times.dims, edge) for edge in edges], axis=1)
    stamp_axis = TimeAxis(stamps, valid_times.calendar)
    is_climatology = valid_times.is_climatology
    try:
        placed = place_times(variable, stamp_axis, bounds, is_climatology=is_climatology)
        check_from_year_one(placed.times, valid_times.calendar)
    except ValueError as error:
        raise SettingNeededError(
            f"its periods have no dates ({error}). Set `time_units` or `time_stamp` on its source"
        ) from error
    times = placed.times
    preliminary = _preliminary_steps(variable, slicing, flattener, len(times), probe=probe)
    steps = _unpadded_steps(variable, slicing, len(times)) if probe else np.arange(len(times))
    corrections = list(valid_times.corrections)
    if times is not stamps and not np.array_equal(times, stamps):
        corrections.append("values over a period have a time within that period")
        if (
            placed.bounds is not None
        ):  # CESM starts with its initial state, on the first day's time.
            steps = steps[placed.bounds[steps, 0] < placed.bounds[steps, 1]]
    has_all_steps = len(steps) == len(times)

    sums_from = _sums_from(variable, placed, steps)
    fields = {
        "times": times if has_all_steps else times[steps],
        "calendar": valid_times.calendar,
        "steps": None if has_all_steps else steps.tolist(),
        "preliminary": preliminary[steps].tolist() if preliminary.any() else None,
        "sums_from": sums_from,
        "periods": None if isinstance(sums_from, list) else _periods(variable, placed, steps),
    }
    return fields | {"corrections": corrections} if corrections else fields


def _sums_from(
    variable: Variable, placed: PlacedTimes, steps: NDArray[np.intp]
) -> list[int] | str | None:
    """The field `sums_from` of a `Piece`, for a variable that is marked as a sum."""
    if cell_method(variable) != "sum":
        return "unknown" if variable.array.text("GRIB_stepType") == "accum" else None
    if placed.bounds is None:
        return "last step"
    if not np.array_equal(placed.bounds[:, 1], placed.times):
        return "misplaced"
    starts: list[int] = placed.bounds[steps, 0].tolist()
    return starts


def _periods(
    variable: Variable, placed: PlacedTimes, steps: NDArray[np.intp]
) -> TimePeriods | None:
    """The field `periods` of a `Piece`. Its lists hold zeros if only the method is known."""
    if placed.method is None:
        return None
    if placed.bounds is None:
        decoded = variable.group.decoded
        key = ("periods", placed.method, len(steps))
        if key not in decoded:
            zeros = [0] * len(steps)
            decoded[key] = TimePeriods(method=placed.method, starts=zeros, ends=zeros)
        return decoded[key]
    starts, ends = placed.bounds[steps].T.tolist()
    return TimePeriods(method=placed.method, starts=starts, ends=ends)


class _StepFlattener:
    """Turns a coordinate along some of a variable's time axes into one value for each step."""

    def __init__(self, array: Array, valid_times: TimeCoordinate, slicing: Slicing) -> None:
        self.dims = tuple(dim for dim in array.dims if dim in valid_times.dims)
        self._shape = [array.sizes[dim] for dim in self.dims]
        self._chosen = tuple(slicing.fixed.get(dim, slice(None)) for dim in self.dims)

    def per_step(self, dims: tuple[str, ...], values: NDArray[Any]) -> NDArray[Any]:
        if dims == self.dims and self._chosen == (slice(None),) and len(values) == self._shape[0]:
            return values  # The very array, which hundreds of variables may share.
        everywhere = np.broadcast_to(align_axes(dims, values, self.dims), self._shape)
        return np.ravel(everywhere[self._chosen])


def _expver_text(label: object) -> str:
    """One spelling for "0001", 1 and 1.0."""
    return str(label).lstrip("0").removesuffix(".0")


def _preliminary_steps(
    variable: Variable, slicing: Slicing, flattener: _StepFlattener, count: int, *, probe: bool
) -> NDArray[np.bool_]:
    preliminary = np.zeros(count, bool)
    for coordinate in variable.coordinates("expver").values():
        is_preliminary = np.vectorize(_expver_text, [str])(coordinate.values) == _PRELIMINARY
        if set(coordinate.axes) <= set(flattener.dims):  # One expver for each time, or for all.
            preliminary = flattener.per_step(coordinate.axes, is_preliminary)
        elif is_preliminary.all() or not slicing.versions:  # An axis that gives only one kind.
            chosen = slicing.fixed.get(coordinate.axes[0], 0)
            preliminary[:] = is_preliminary.flat[chosen]
        elif probe:  # An axis that is merged: a step is preliminary where the final entry is blank.
            final = {axis: indices[:1] for axis, indices in slicing.versions.items()}
            final_only = replace(slicing, versions=final)
            preliminary = _blank_steps(variable.array, final_only, range(count))
    return preliminary


def _unpadded_steps(variable: Variable, slicing: Slicing, count: int) -> NDArray[np.intp]:
    """All steps but the blank ones with which cfgrib pads a file's first and last forecast."""
    steps = np.arange(count)
    may_be_padded = len(slicing.time) > 1 and "valid_time" in variable.coordinates("time")
    if not may_be_padded or count == 0:
        return steps
    forecast_length = count // variable.array.sizes[slicing.time[0]]
    for forecast in (range(forecast_length), range(count - forecast_length, count)):
        padding = np.array(forecast)[_blank_steps(variable.array, slicing, forecast)]
        steps = np.setdiff1d(steps, padding)
    return steps


def _blank_steps(array: Array, slicing: Slicing, steps: range) -> NDArray[np.bool_]:
    """For each step, whether its first channel has no value at all."""
    height, width = slicing.map_shape(array)
    steps_at_once = max(_PROBE_VALUES // (height * width), 1)
    is_blank = np.zeros(len(steps), bool)
    for start in steps[::steps_at_once]:
        stop = min(start + steps_at_once, steps.stop)
        fields = np.empty((stop - start, 1, height, width), np.float32)
        slicing.read(array, Box(slice(start, stop), [0]), fields, None)
        is_blank[start - steps.start : stop - steps.start] = np.isnan(fields).all((1, 2, 3))
    return is_blank
