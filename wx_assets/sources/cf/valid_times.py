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
from wx_assets.sources.cf.time_units import DecodedTimes, Seconds, from_dates, from_numbers
from wx_assets.sources.cf.unit_grammar import unit_length
from wx_assets.sources.model.coordinates import HorizontalCoordinates
from wx_assets.sources.model.limits import MAX_STEPS, check_count
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.times import GREGORIAN

_MAX_LEAD_SECONDS = 1e11
_ADVICE = (
    "Set `time_units` on its source, such as 'hours since 2000-01-01', or `start` and `step_hours`"
)


class TimeCoordinate(NamedTuple):
    """Decoded times along any number of a variable's axes."""

    dims: tuple[str, ...]
    seconds: Seconds  # Since 1970, along `dims`.
    calendar: str
    bounds: Seconds | None = None  # (..., 2): the start and end of what each value stands for.
    is_climatology: bool = False  # Whether the bounds span the same season of many years.
    corrections: tuple[str, ...] = ()  # How an earlier release of wx misread these times.


class ForecastPeriod(NamedTuple):
    """The lead times of a forecast, along any number of a variable's axes."""

    dims: tuple[str, ...]
    seconds: Seconds
    bounds: Seconds | None = None  # (..., 2): the lead times between which each value was gathered.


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
        units = coordinate.text("units")
        seconds = _decode_period(name, coordinate.values, units)
        bounds = None
        bounds_array = _bounds_array(name, variable)
        if bounds_array is not None:
            with suppress(WxError):  # The lead times are of use without their bounds.
                bounds = np.sort(_decode_period(name, bounds_array.values, units))
        return ForecastPeriod(coordinate.axes, seconds, bounds)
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

    def preference(name: str) -> tuple[bool, ...]:  # The most important criterion first.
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
    return max(names, key=preference, default=None)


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
    bounds = None
    if period.bounds is not None:
        edges = [align_axes(period.dims, period.bounds[..., edge], dims) for edge in (0, 1)]
        bounds = starts[..., None] + np.stack(edges, axis=-1)
    return TimeCoordinate(
        dims, starts + lead_times, reference.calendar, bounds, corrections=reference.corrections
    )


def _decode_period(name: str, values: Any, units: str) -> Seconds:
    values = np.asarray(values)
    if values.dtype.kind == "m":
        seconds = values / np.timedelta64(1, "s")
    else:
        unit_seconds = unit_length(units)
        if unit_seconds is None and values.any():  # A period of 0 needs no units.
            raise WxError(f"its lead time {name!r} has no units such as 'hours'. Add them")
        seconds = values * float(unit_seconds or 0)
    if not (np.abs(seconds) < _MAX_LEAD_SECONDS).all():
        raise WxError(f"some of its lead times {name!r} are missing. Write the file again")
    return np.asarray(np.rint(seconds)).astype(np.int64)


def _decode_times(name: str, variable: Variable) -> TimeCoordinate:
    coordinate = variable.group.arrays[name]
    check_count("time steps", coordinate.shape[: len(coordinate.axes)], MAX_STEPS)
    configured_units = variable.group.options.time_units
    units = configured_units or coordinate.text("units")
    calendar = coordinate.text("calendar")
    if "month_lengths" in coordinate.attrs and not calendar:
        calendar = "of its `month_lengths`"  # No calendar's name, so it is refused in these words.
    try:
        times = _decode_array(coordinate, units, calendar)
    except (ValueError, OverflowError) as error:
        raise SettingNeededError(
            f"its axis {name!r} gives no times ({error}). {_ADVICE}"
        ) from error

    bounds = None
    bounds_array = _bounds_array(name, variable)
    if bounds_array is not None:
        if not configured_units and " since " in bounds_array.text("units"):
            units = bounds_array.text("units")  # xarray may encode them apart from the times.
        with suppress(ValueError, OverflowError):  # The times are of use without their bounds.
            bounds = np.sort(_decode_array(bounds_array, units, calendar).seconds)
    is_climatology = bool(coordinate.text("climatology"))
    return TimeCoordinate(
        coordinate.axes, times.seconds, times.calendar, bounds, is_climatology, times.corrections
    )


def _decode_array(array: Array, units: str, calendar: str) -> DecodedTimes:
    if array.is_text or array.dtype.kind == "M":
        return from_dates(array.values)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"its values are {array.dtype}")
    return from_numbers(array.values, units, calendar)


def _bounds_array(name: str, variable: Variable) -> Array | None:
    """The bounds that a coordinate names. Tools that drop the attribute leave the usual name."""
    arrays = variable.group.arrays
    coordinate = arrays[name]
    named = coordinate.text("climatology") or coordinate.text("bounds")
    for candidate in (named, f"{name}_bnds", f"{name}_bounds"):
        if candidate in arrays and arrays[candidate].shape == (*coordinate.shape, 2):
            return arrays[candidate]
    return None
