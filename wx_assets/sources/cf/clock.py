"""The times at which a variable's values are valid."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.dates import Seconds, from_dates, from_numbers, unit_length
from wx_assets.sources.cf.plane import Plane
from wx_assets.sources.cf.roles import Variable
from wx_assets.sources.model.limits import MOST_STEPS, check_count
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.times import GREGORIAN

_CALENDARS = {
    **dict.fromkeys(("", "standard", "gregorian"), GREGORIAN),
    "365_day": "noleap",
    "366_day": "all_leap",
}
_CURE = (
    "Set `time_units` on its source, such as 'hours since 2000-01-01', or `start` and `step_hours`"
)


class Clock(NamedTuple):
    dims: tuple[str, ...]
    seconds: Seconds  # Along `dims`.
    calendar: str
    bounds: Seconds | None = None  # The start and the end of the span that each value stands for.


def find_clock(variable: Variable, plane: Plane) -> Clock | None:
    """None for a static field."""
    axis, options = variable.axis("time"), variable.group.options
    if options.start is not None and axis is not None:
        check_count("time steps", (count := variable.array.sizes[axis],), MOST_STEPS)
        return Clock((axis,), options.counted_times(count), GREGORIAN)
    arrays = variable.coordinates("time")
    names = [name for name in arrays if not {plane.y, plane.x} & set(arrays[name].axes)]
    if not names:
        if axis is not None:
            raise SettingNeededError(f"its axis {axis!r} has no times. {_CURE}")
        return None
    name = min(names, key=lambda name: _rank(name, arrays[name], variable))
    if (key := ("clock", name)) not in variable.group.memo:
        variable.group.memo[key] = _decoded(name, arrays[name], variable)
    clock: Any = variable.group.memo[key]
    lead = find_lead(variable)
    # WeatherBench 2 calls the start of a forecast its time.
    is_start = "prediction_timedelta" in variable.coordinates("lead")
    is_valid = name == "valid_time" or (
        arrays[name].text("standard_name") == "time" and not is_start
    )
    if lead is None or (is_valid and set(lead[0]) <= set(clock.dims)):
        return clock
    dims = tuple(dim for dim in variable.array.dims if dim in (*clock.dims, *lead[0]))
    check_count("time steps", tuple(variable.array.sizes[dim] for dim in dims), MOST_STEPS)
    return Clock(
        dims, spread(clock.dims, clock.seconds, dims) + spread(*lead, dims), clock.calendar
    )


def find_lead(variable: Variable) -> tuple[tuple[str, ...], Seconds] | None:
    """A forecast's lead times, with their axes."""
    for name, array in variable.coordinates("lead").items():
        return array.axes, _durations(name, array.values, array.text("units"))
    if (attrs := variable.array.attrs).keys() >= {"forecast_time", "forecast_time_units"}:  # NCL's.
        units = variable.array.text("forecast_time_units")
        return (), _durations("forecast_time", np.ravel(attrs["forecast_time"])[0], units)
    return None


def implied_lead(variable: Variable) -> tuple[tuple[str, ...], Seconds] | None:
    """From the valid times and one time at which the forecast started."""
    clocks = variable.coordinates("time")
    starts = [n for n, a in clocks.items() if a.text("standard_name") == "forecast_reference_time"]
    valid = [name for name in clocks if name not in starts]
    if not starts or not valid or clocks[starts[0]].axes:
        return None
    later, start = (_decoded(name, clocks[name], variable) for name in (valid[0], starts[0]))
    return later.dims, later.seconds - start.seconds


def spread(dims: tuple[str, ...], values: NDArray[Any], onto: tuple[str, ...]) -> NDArray[Any]:
    """With an axis for each of `onto`, so that it broadcasts."""
    sizes = dict(zip(dims, np.shape(values), strict=True))
    ordered = np.transpose(values, [dims.index(dim) for dim in onto if dim in dims])
    return ordered.reshape([sizes.get(dim, 1) for dim in onto])


def _rank(name: str, array: Array, variable: Variable) -> tuple[bool, ...]:
    has_units = " since " in array.text("units") or array.dtype.kind == "M"
    return (
        name != variable.group.given.get("time"),
        name not in ("valid_time", "Times"),  # WRF's other clock is in float32.
        not has_units,
        array.text("standard_name") != "time",
        not array.axes,
    )


def _durations(name: str, values: Any, units: str) -> Seconds:
    values = np.asarray(values)
    if values.dtype.kind == "m":
        return values.astype("m8[s]").astype(np.int64)
    factor = unit_length(units)
    if factor is None and values.any():
        raise WxError(f"its lead time {name!r} has no units such as 'hours'. Add them")
    return np.rint(values * float(factor or 0)).astype(np.int64)


def _decoded(name: str, array: Array, variable: Variable) -> Clock:
    check_count("time steps", array.shape[: len(array.axes)], MOST_STEPS)
    units = variable.group.options.time_units or array.text("units")
    given = array.text("calendar").lower() or "standard"
    calendar = "360_day" if given == "360" else given
    try:
        if array.is_text or array.dtype.kind == "M":
            return Clock(array.axes, from_dates(array.values), GREGORIAN)
        seconds, limits = from_numbers(array.values, units, calendar), None
        bounds = variable.group.arrays.get(array.text("bounds"))
        if bounds is not None and bounds.shape == (*array.shape, 2):
            with suppress(ValueError):
                limits = from_numbers(bounds.values, units, calendar)
    except (ValueError, OverflowError) as error:
        raise SettingNeededError(f"its axis {name!r} gives no times ({error}). {_CURE}") from error
    return Clock(array.axes, seconds, _CALENDARS.get(calendar, calendar), limits)
