"""Describing a variable as forecasts: its steps count through its starts, leads and members."""

import numpy as np

from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.cf.valid_times import (
    TimeCoordinate,
    align_axes,
    find_forecast_period,
    implied_forecast_period,
)
from wx_assets.sources.model.limits import MAX_STEPS, check_count
from wx_assets.sources.model.protocol import ForecastSteps


def along_members(variable: Variable, times: TimeCoordinate) -> TimeCoordinate:
    """The valid times, repeated along the axis of members, unless an option chooses from that."""
    axis = variable.axis("member")
    if axis is None or variable.group.options.member is not None:
        return times
    dims = tuple(dim for dim in variable.array.dims if dim in (*times.dims, axis))
    shape = tuple(variable.array.sizes[dim] for dim in dims)
    check_count("time steps", shape, MAX_STEPS)
    seconds = np.broadcast_to(align_axes(times.dims, times.seconds, dims), shape)
    bounds = None
    if times.bounds is not None:
        edges = align_axes((*times.dims, ""), times.bounds, (*dims, ""))
        bounds = np.broadcast_to(edges, (*shape, 2))
    return times._replace(dims=dims, seconds=seconds, bounds=bounds)


def forecast_steps(
    variable: Variable, times: TimeCoordinate, slicing: Slicing, steps: list[int] | None
) -> ForecastSteps | None:
    """The start and the member of each of the `steps`, or of all. None without lead times."""
    period = find_forecast_period(variable) or implied_forecast_period(variable)
    if period is None:
        return None
    dims = tuple(dim for dim in variable.array.dims if dim in times.dims)
    valid = align_axes(times.dims, times.seconds, dims)
    starts = valid - align_axes(period.dims, period.seconds, dims)

    labels, members = [""], np.zeros((), np.int64)
    axis = variable.axis("member")
    if axis in dims:
        coordinate = variable.group.dimension_coordinate(axis)
        numbers = np.arange(variable.array.sizes[axis])
        labels = _as_labels(numbers if coordinate is None else coordinate.values)
        members = align_axes((axis,), numbers, dims)
    elif axis is None:
        for coordinate in variable.coordinates("member").values():
            if not coordinate.dims:
                labels = _as_labels(coordinate.values)

    chosen = tuple(slicing.fixed.get(dim, slice(None)) for dim in dims)
    kept = slice(None) if steps is None else steps
    starts, members = (
        np.ravel(each[chosen])[kept] for each in np.broadcast_arrays(starts, members)
    )
    return ForecastSteps(starts=starts, members=members, labels=labels)


def _as_labels(values: object) -> list[str]:
    labels = np.ravel(np.asarray(values)).tolist()
    return [f"{label:g}" if isinstance(label, float) else str(label) for label in labels]
