"""Finding the times at which a variable's values are valid.

An analysis has them as a coordinate. A forecast may only have its reference time, at which it
started, and its forecast period (the lead time). Its valid time is then the sum of the two.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.horizontal import HorizontalCoordinates
from wx_assets.sources.cf.time_units import Seconds, from_dates, from_numbers, unit_length
from wx_assets.sources.model.limits import MAX_STEPS, check_count
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.times import GREGORIAN

# The one name that wx uses for each calendar that has several.
_CALENDAR_NAMES = {
    "standard": GREGORIAN,
    "gregorian": GREGORIAN,
    "365_day": "noleap",
    "366_day": "all_leap",
}
_ADVICE = (
    "Set `time_units` on its source, such as 'hours since 2000-01-01', or `start` and `step_hours`"
)


class TimeCoordinate(NamedTuple):
    """Decoded times along any number of a variable's axes."""

    dims: tuple[str, ...]
    seconds: Seconds  # Since 1970, along `dims`.
    calendar: str
    bounds: Seconds | None = None  # (..., 2): the start and end of what each value stands for.


class ForecastPeriod(NamedTuple):
    """The lead times of a forecast, along any number of a variable's axes."""

    dims: tuple[str, ...]
    seconds: Seconds


def find_valid_times(
    variable: Variable, horizontal: HorizontalCoordinates
) -> TimeCoordinate | None:
    """A variable's valid times, or None if it is a static field."""
    time_axis = variable.axis("time")
    options = variable.group.options
    if options.start is not None and time_axis is not None:
        count = variable.array.sizes[time_axis]
        check_count("time steps", (count,), MAX_STEPS)
        return TimeCoordinate((time_axis,), options.counted_times(count), GREGORIAN)

    name = _best_time_coordinate(variable, horizontal)
    if name is None:
        if time_axis is not None:
            raise SettingNeededError(f"its axis {time_axis!r} has no times. {_ADVICE}")
        return None
    decoded = variable.group.decoded
    if ("time", name) not in decoded:
        decoded["time", name] = _decode_times(name, variable)
    times: TimeCoordinate = decoded["time", name]

    period = find_forecast_period(variable)
    if period is None:
        return times
    if _is_valid_time(name, variable) and set(period.dims) <= set(times.dims):
        return times
    return _add_forecast_period(times, period, variable.array)


def find_forecast_period(variable: Variable) -> ForecastPeriod | None:
    """The forecast period that a coordinate states, or the attributes that NCL writes."""
    for name, coordinate in variable.coordinates("lead").items():
        seconds = _decode_period(name, coordinate.values, coordinate.text("units"))
        return ForecastPeriod(coordinate.axes, seconds)
    attrs = variable.array.attrs
    if "forecast_time" in attrs and "forecast_time_units" in attrs:
        value = np.ravel(attrs["forecast_time"])[0]
        units = variable.array.text("forecast_time_units")
        return ForecastPeriod((), _decode_period("forecast_time", value, units))
    return None


def implied_forecast_period(variable: Variable) -> ForecastPeriod | None:
    """The valid times less the reference time, where the file has a single reference time."""
    coordinates = variable.coordinates("time")
    reference_names = []
    valid_names = []
    for name, coordinate in coordinates.items():
        if coordinate.text("standard_name") == "forecast_reference_time":
            reference_names.append(name)
        else:
            valid_names.append(name)
    if not reference_names or not valid_names or coordinates[reference_names[0]].axes:
        return None
    valid = _decode_times(valid_names[0], variable)
    reference = _decode_times(reference_names[0], variable)
    return ForecastPeriod(valid.dims, valid.seconds - reference.seconds)


def align_axes(dims: tuple[str, ...], values: NDArray[Any], onto: tuple[str, ...]) -> NDArray[Any]:
    """Give values along `dims` the axes `onto`, in that order. New axes have length 1."""
    sizes = dict(zip(dims, np.shape(values), strict=True))
    ordered = np.transpose(values, [dims.index(dim) for dim in onto if dim in dims])
    return ordered.reshape([sizes.get(dim, 1) for dim in onto])


def _best_time_coordinate(variable: Variable, horizontal: HorizontalCoordinates) -> str | None:
    """The name of the time coordinate to go by. One that varies over the map is of no use."""
    coordinates = variable.coordinates("time")

    def merits(name: str) -> tuple[bool, ...]:  # The weightiest first.
        coordinate = coordinates[name]
        return (
            name == variable.group.configured_axes.get("time"),
            name in ("valid_time", "Times"),  # WRF's other time coordinate is in float32.
            " since " in coordinate.text("units") or coordinate.dtype.kind == "M",
            coordinate.text("standard_name") == "time",
            bool(coordinate.axes),
        )

    map_axes = {horizontal.y, horizontal.x}
    names = [name for name in coordinates if map_axes.isdisjoint(coordinates[name].axes)]
    return max(names, key=merits, default=None)


def _is_valid_time(name: str, variable: Variable) -> bool:
    """Whether a forecast's time coordinate is the valid time, and not the reference time."""
    if name == "valid_time":
        return True
    if "prediction_timedelta" in variable.coordinates("lead"):
        return False  # WeatherBench 2 calls the start of a forecast its time.
    return variable.group.arrays[name].text("standard_name") == "time"


def _add_forecast_period(
    reference: TimeCoordinate, period: ForecastPeriod, array: Array
) -> TimeCoordinate:
    dims = tuple(dim for dim in array.dims if dim in reference.dims or dim in period.dims)
    check_count("time steps", tuple(array.sizes[dim] for dim in dims), MAX_STEPS)
    starts = align_axes(reference.dims, reference.seconds, dims)
    lead_times = align_axes(period.dims, period.seconds, dims)
    return TimeCoordinate(dims, starts + lead_times, reference.calendar)


def _decode_period(name: str, values: Any, units: str) -> Seconds:
    values = np.asarray(values)
    if values.dtype.kind == "m":
        return values.astype("timedelta64[s]").astype(np.int64)
    unit_seconds = unit_length(units)
    if unit_seconds is None and values.any():  # A period of 0 needs no units.
        raise WxError(f"its lead time {name!r} has no units such as 'hours'. Add them")
    return np.rint(values * float(unit_seconds or 0)).astype(np.int64)


def _decode_times(name: str, variable: Variable) -> TimeCoordinate:
    coordinate = variable.group.arrays[name]
    check_count("time steps", coordinate.shape[: len(coordinate.axes)], MAX_STEPS)
    units = variable.group.options.time_units or coordinate.text("units")
    calendar = coordinate.text("calendar").lower() or "standard"
    if calendar == "360":
        calendar = "360_day"
    try:
        if coordinate.is_text or coordinate.dtype.kind == "M":
            return TimeCoordinate(coordinate.axes, from_dates(coordinate.values), GREGORIAN)
        seconds = from_numbers(coordinate.values, units, calendar)
        bounds = None
        bounds_array = variable.group.arrays.get(coordinate.text("bounds"))
        if bounds_array is not None and bounds_array.shape == (*coordinate.shape, 2):
            with suppress(ValueError):  # The times are of use without their bounds.
                bounds = from_numbers(bounds_array.values, units, calendar)
    except (ValueError, OverflowError) as error:
        raise SettingNeededError(
            f"its axis {name!r} gives no times ({error}). {_ADVICE}"
        ) from error
    return TimeCoordinate(coordinate.axes, seconds, _CALENDAR_NAMES.get(calendar, calendar), bounds)
