"""Decoding the values of a time coordinate into whole seconds since 1970.

They may be dates, numbers in CF units such as "hours since 2000-01-01", or numbers that spell a
date, such as 20200229.75. Values that give no times raise a ValueError.
"""

import re
from typing import Any

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import DAY, UNITS

Seconds = NDArray[np.int64]

# cftime drops an hour that has no minutes after it, so the reference time is parsed here.
_UNITS_SINCE = re.compile(
    r"(?P<unit>\w+) +since +(?P<year>\d{1,4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?)?"
    r"(?:[T _]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)? *"
    r"(?:Z|UTC|GMT)? *(?:(?P<zone_sign>[+-]?)(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
)
_SECONDS_IN_UNIT = {
    "nanosecond": 1e-9,
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    **dict.fromkeys(("second", "sec", "s"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("day", "d"), DAY),
}
_MONTHS_IN_UNIT = {"month": 1, "year": 12}
_MAX_SECONDS = 2.5e11  # About 8,000 years from 1970.


def unit_length(unit: str) -> float | None:
    """The seconds in a unit such as "hours", or None if it is unknown or of no fixed length."""
    unit = unit.lower()
    return _SECONDS_IN_UNIT.get(unit) or _SECONDS_IN_UNIT.get(unit.removesuffix("s"))


def from_dates(values: NDArray[Any]) -> Seconds:
    """Decode datetime64, or ISO text. WRF's text has "_" between the date and the time."""
    if values.dtype.kind == "U":
        values = np.char.replace(values, "_", "T")
    dates = np.asarray(values, "datetime64[s]")
    return _whole_seconds(np.where(np.isnat(dates), np.nan, dates.astype(np.int64)))


def from_numbers(values: NDArray[Any], units: str, calendar: str) -> Seconds:
    """Decode numbers by the coordinate's attributes `units` and `calendar`."""
    if not np.isfinite(values).all():
        raise ValueError("some times are missing")
    if not values.size:
        return values.astype(np.int64)
    since = _UNITS_SINCE.fullmatch(units)
    if since is None:
        return _from_spelled_dates(values, units, calendar)

    year = int(since["year"])
    month = int(since["month"] or 1)
    day = int(since["day"] or 1)
    time_of_day = _utc_time_of_day(since)
    months_in_unit = _MONTHS_IN_UNIT.get(since["unit"].lower().removesuffix("s"))
    if months_in_unit is not None:
        dates = _add_months(year, month, day, values * months_in_unit, calendar)
        return _whole_seconds(dates + time_of_day)

    unit_seconds = unit_length(since["unit"])
    if unit_seconds is None:
        raise ValueError(f"its units are {units!r}")
    reference_time = _midnight(year, month, day, calendar) + time_of_day
    seconds = reference_time + values.astype(np.float64) * unit_seconds
    tolerance = 0.0
    if values.dtype == np.float32:  # It cannot hold an hour exactly as a fraction of a day.
        tolerance = float(np.spacing(np.abs(values).max())) * unit_seconds
    return _whole_seconds(_snap_to_round_times(seconds, tolerance))


def _from_spelled_dates(values: NDArray[Any], units: str, calendar: str) -> Seconds:
    """Decode numbers YYYYMMDD with a fraction of a day, as CDO writes them, to the minute."""
    if units not in ("", "day as %Y%m%d.%f") or values.min() < 10**7:
        raise ValueError(f"its units are {units!r}" if units else "it has no units")
    dates, fraction_of_day = np.divmod(values, 1)
    midnights = []
    for date in map(int, dates.flat):
        midnights.append(_midnight(date // 10**4, date // 100 % 100, date % 100, calendar))
    minutes = np.rint(fraction_of_day * 1440)
    return _whole_seconds(np.reshape(midnights, values.shape) + 60 * minutes)


def _utc_time_of_day(since: re.Match[str]) -> float:
    """The seconds from midnight in UTC on the reference date to the reference time."""
    hour = int(since["hour"] or 0)
    minute = int(since["minute"] or 0)
    second = float(since["second"] or 0)
    zone_offset = 3600 * int(since["zone_hours"] or 0) + 60 * int(since["zone_minutes"] or 0)
    if since["zone_sign"] == "-":
        zone_offset = -zone_offset
    return 3600 * hour + 60 * minute + second - zone_offset


def _add_months(year: int, month: int, day: int, months: NDArray[Any], calendar: str) -> Any:
    """The seconds since 1970 so many calendar months after a date. Fractions are of that month."""
    whole_months, fraction = np.divmod(months, 1)
    later_months = [month + int(count) for count in whole_months.flat]
    starts = np.array([_midnight(year, later, day, calendar) for later in later_months])
    ends = np.array([_midnight(year, later + 1, day, calendar) for later in later_months])
    lengths = ends - starts
    return starts.reshape(fraction.shape) + fraction * lengths.reshape(fraction.shape)


def _snap_to_round_times(seconds: Any, tolerance: float) -> Any:
    """Round to whole hours, quarters or minutes, if that moves no time by over `tolerance`."""
    for interval in (3600, 900, 60):
        rounded = np.rint(seconds / interval) * interval
        if np.abs(rounded - seconds).max() <= tolerance:
            return rounded
    return seconds


def _midnight(year: int, month: int, day: int, calendar: str) -> int:
    """The seconds since 1970 at which a day starts. Months beyond 1 to 12 run into other years."""
    more_years, month_index = divmod(month - 1, 12)
    date = cftime.datetime(year + more_years, month_index + 1, day, calendar=calendar)
    return int(cftime.date2num(date, UNITS, calendar))


def _whole_seconds(seconds: Any) -> Seconds:
    if not (np.abs(seconds) < _MAX_SECONDS).all():
        raise ValueError("some times are missing, or thousands of years away")
    return np.asarray(np.rint(seconds)).astype(np.int64)
