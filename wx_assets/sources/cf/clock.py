"""The times at which a variable's values are valid."""

from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.plane import Plane
from wx_assets.sources.cf.roles import Variable
from wx_assets.sources.limits import MOST_STEPS, check_count
from wx_training.artifacts.times import GREGORIAN, UNITS
from wx_training.errors import WxError

Seconds = NDArray[np.int64]

_CALENDARS = {
    **dict.fromkeys(("", "standard", "gregorian"), GREGORIAN),
    "365_day": "noleap",
    "366_day": "all_leap",
}
_SECONDS = {
    "nanosecond": 1e-9,
    "second": 1,
    "s": 1,
    "minute": 60,
    "hour": 3600,
    "h": 3600,
    "day": 86_400,
}
_CURE = (
    "Set `time_units` on its source, such as 'hours since 2000-01-01', or `start` and `step_hours`"
)


class Clock(NamedTuple):
    dims: tuple[str, ...]
    seconds: Seconds  # Along `dims`.
    calendar: str
    starts: Seconds | None = None  # Of the span that each value stands for.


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
            raise WxError(f"its axis {axis!r} has no times. {_CURE}")
        return None
    name = min(names, key=lambda name: _rank(name, arrays[name], variable))
    if (key := ("clock", name)) not in variable.group.memo:
        variable.group.memo[key] = _decoded(name, arrays[name], variable)
    clock: Any = variable.group.memo[key]
    lead = find_lead(variable)
    is_valid = name == "valid_time" or arrays[name].text("standard_name") == "time"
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
    factor = _SECONDS.get(units.lower(), _SECONDS.get(units.lower().removesuffix("s")))
    if factor is None and values.any():
        raise WxError(f"its lead time {name!r} has no units such as 'hours'. Add them")
    return np.rint(values * float(factor or 0)).astype(np.int64)


def _decoded(name: str, array: Array, variable: Variable) -> Clock:
    check_count("time steps", array.shape[: len(array.axes)], MOST_STEPS)
    if array.is_text or array.dtype.kind == "M":
        return Clock(array.axes, _of_dates(name, array.values), GREGORIAN)
    units = variable.group.options.time_units or array.text("units")
    calendar = array.text("calendar").lower().replace("360", "360_day").replace("_day_day", "_day")
    seconds, starts = _of_numbers(name, array.values, units, calendar or "standard"), None
    bounds = variable.group.arrays.get(array.text("bounds"))
    if (
        bounds is not None
        and bounds.shape == (*array.shape, 2)
        and np.isfinite(bounds.values).all()
    ):
        limits = _of_numbers(name, bounds.values, units, calendar or "standard")
        starts = limits[..., 0] if np.array_equal(limits[..., 1], seconds) else None
    return Clock(array.axes, seconds, _CALENDARS.get(calendar, calendar), starts)


def _of_dates(name: str, values: NDArray[Any]) -> Seconds:
    try:
        text = np.char.replace(values, "_", "T") if values.dtype.kind == "U" else values
        dates = np.asarray(text, "M8[s]")
    except ValueError:
        dates = np.array("NaT", "M8[s]")
    if np.isnat(dates).any() or (np.abs(dates.astype(np.int64)) > 2.5e11).any():
        raise WxError(f"its axis {name!r} does not hold a date for each step. {_CURE}")
    return dates.astype(np.int64)


def _of_numbers(name: str, values: NDArray[Any], units: str, calendar: str) -> Seconds:
    if " since " not in units:
        raise WxError(f"its axis {name!r} has no units that give a time. {_CURE}")
    if not np.isfinite(values).all():
        raise WxError(f"its axis {name!r} has missing times. {_CURE}")
    if units.startswith("nanoseconds"):  # xarray writes these; cftime stops at microseconds.
        values, units = values // 1000, units.replace("nano", "micro", 1)
    if not values.size:
        return values.astype(np.int64)
    try:  # Every unit that cftime takes has a fixed length, so two dates give all the others.
        first = values.flat[0].item()
        origin, next_one = cftime.num2date([first, first + 1], units, calendar)
        start = cftime.date2num(origin, UNITS, calendar)
    except (ValueError, OverflowError) as error:
        raise WxError(
            f"its axis {name!r} cannot be read as {units!r} ({error}). {_CURE}"
        ) from error
    wide = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    length = (next_one - origin).total_seconds()
    seconds = np.rint(start + (wide - first) * (round(length) if length > 0.5 else length))
    if (np.abs(seconds) > 2.5e11).any():
        raise WxError(f"its axis {name!r} has times after the year 9000. {_CURE}")
    return np.asarray(seconds).astype(np.int64)
