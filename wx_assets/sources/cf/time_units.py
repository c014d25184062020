"""Decoding the values of a time coordinate into whole seconds since 1970.

They may be dates, numbers in CF units such as "hours since 2000-01-01", or numbers that spell a
date, such as 20200229.75. Values that give no times raise a ValueError.
"""

import re
import warnings
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.unit_grammar import TimeUnit, parse_time_unit
from wx_catalog.times import GREGORIAN, UNITS

Seconds = NDArray[np.int64]

MIXED_CALENDAR = "standard"  # Julian until 4 October 1582, and Gregorian from the day after.

# The one name that wx uses for each calendar that has several.
_CALENDAR_NAMES = {
    **dict.fromkeys(("", "gregorian"), MIXED_CALENDAR),
    **dict.fromkeys(("365_day", "365_days", "365", "no_leap"), "noleap"),
    **dict.fromkeys(("366_day", "366_days", "366"), "all_leap"),
    **dict.fromkeys(("360_days", "360"), "360_day"),
}
_WITHOUT_YEAR_ZERO = (MIXED_CALENDAR, "julian")
_GREGORIAN_REFORM = int(np.datetime64("1582-10-15", "s").astype(np.int64))
_SPELLED_DATE_UNITS = ("", "day as %Y%m%d.%f")
_ISO_YEAR = re.compile(r"\d{4}(-|$)")
_MAX_SECONDS = 2.5e11  # About 8,000 years from 1970.
_MAX_MONTHS = 12 * 20_000
_MONTH_TOLERANCE = 0.01  # Enough for twelfths of a year that are written with three decimals.
_FAR_AWAY = "some times are missing, or thousands of years away"


class DecodedTimes(NamedTuple):
    """The values of a time coordinate, decoded."""

    seconds: Seconds  # Since 1970.
    calendar: str  # By the name that wx uses for it.
    corrections: tuple[str, ...] = ()  # See `Piece.corrections`.


def from_dates(values: NDArray[Any]) -> DecodedTimes:
    """Decode datetime64, or ISO text. WRF's text has "_" between the date and the time."""
    if values.dtype.kind == "U" and values.size:
        for text in values.ravel().tolist():
            if not _ISO_YEAR.match(text):  # NumPy would also take "7" and "today".
                raise ValueError(f"{text[:40]!r} is no date")
        values = np.char.replace(values, "_", "T")
    dates = np.asarray(values, "datetime64[s]")
    seconds = _whole_seconds(np.where(np.isnat(dates), np.nan, dates.astype(np.int64)))
    check_from_year_one(seconds, GREGORIAN)
    return DecodedTimes(seconds, GREGORIAN)


def from_numbers(values: NDArray[Any], units: str, calendar: str) -> DecodedTimes:
    """Decode numbers by the coordinate's attributes `units` and `calendar`."""
    calendar = _CALENDAR_NAMES.get(calendar.lower(), calendar.lower())
    if not np.isfinite(values).all():
        raise ValueError("some times are missing")
    corrections = []
    if not values.size:
        seconds = values.astype(np.int64)
    elif units in _SPELLED_DATE_UNITS:
        seconds = _from_spelled_dates(values, units, calendar)
    else:
        unit = parse_time_unit(units)
        if unit.is_packed:
            corrections.append(f"the reference time in {units!r} is read in full")
        with np.errstate(over="ignore"):
            counts = values.astype(np.float64) * unit.length
        if unit.counts_months:
            months = _snap_to_whole_months(counts)
            seconds = _from_months(months, unit, calendar)
            if np.abs(months - counts).max() > 1e-7:
                corrections.append("times that round to whole months fall on those months")
        else:
            seconds = _from_seconds(counts, unit, calendar, _resolution(values) * unit.length)

    check_from_year_one(seconds, calendar)
    if calendar == MIXED_CALENDAR:
        if (seconds >= _GREGORIAN_REFORM).all():
            calendar = GREGORIAN
        else:
            corrections.append("dates before October 1582 are Julian, as its calendar says")
    return DecodedTimes(seconds, calendar, tuple(corrections))


def month_starts(months: NDArray[Any], calendar: str, day: int = 1) -> Seconds:
    """The seconds since 1970 at which a day starts, in months counted from January of year 0."""
    distinct, positions = np.unique(months, return_inverse=True)
    starts = []
    for count in distinct.tolist():
        year, month_index = divmod(int(count), 12)
        starts.append(_midnight(year, month_index + 1, day, calendar))
    return np.array(starts, np.int64)[positions].reshape(months.shape)


def _from_spelled_dates(values: NDArray[Any], units: str, calendar: str) -> Seconds:
    """Decode numbers YYYYMMDD with a fraction of a day, as CDO writes them, to the minute."""
    if float(values.min()) < 10**7 or float(values.max()) >= 10**8:
        raise ValueError(f"its units are {units!r}" if units else "it has no units")
    if values.dtype == np.float32:
        raise ValueError("float32 cannot hold the eight digits of a date")
    dates, fraction_of_day = np.divmod(values, 1)
    midnights = []
    for date in map(int, dates.flat):
        midnights.append(_midnight(date // 10**4, date // 100 % 100, date % 100, calendar))
    minutes = np.rint(fraction_of_day * 1440)
    return _whole_seconds(np.reshape(midnights, values.shape) + 60 * minutes)


def _snap_to_whole_months(months: NDArray[np.float64]) -> NDArray[np.float64]:
    """A twelfth of a year, written as 0.0833, would otherwise fall on 31 January."""
    if not (np.abs(months) < _MAX_MONTHS).all():
        raise ValueError(_FAR_AWAY)
    rounded = np.rint(months)
    return rounded if np.abs(rounded - months).max() <= _MONTH_TOLERANCE else months


def _from_months(months: NDArray[np.float64], unit: TimeUnit, calendar: str) -> Seconds:
    """The times so many calendar months after the reference time. Fractions are of that month."""
    year, month, day = unit.date
    _midnight(year, month, day, calendar)  # Only to refuse what is no date.
    whole_months, fraction = np.divmod(months + (12 * year + month - 1), 1)
    starts = month_starts(whole_months, calendar, day)
    ends = month_starts(whole_months + (fraction > 0), calendar, day)
    return _whole_seconds(starts + fraction * (ends - starts) + unit.time_of_day)


def _resolution(values: NDArray[Any]) -> float:
    """The distance between neighbouring numbers at the largest of short floats, or else 0."""
    if values.dtype.kind != "f" or values.dtype.itemsize > 4:
        return 0.0
    with np.errstate(over="ignore"):
        return float(np.spacing(np.abs(values).max()))


def _from_seconds(elapsed: Any, unit: TimeUnit, calendar: str, tolerance: float) -> Seconds:
    """The times so many seconds after the reference time, each known to within `tolerance`."""
    seconds = _midnight(*unit.date, calendar) + unit.time_of_day + elapsed
    if not (np.abs(seconds) < _MAX_SECONDS).all():
        raise ValueError(_FAR_AWAY)
    rounded = _whole_seconds(_snap_to_round_times(seconds, tolerance))
    are_sure_hours = tolerance <= 3600 and not (rounded % 3600).any()
    if tolerance and rounded.ndim == 1 and not are_sure_hours:
        distinct_gaps = np.unique(np.diff(rounded))
        if (np.diff(distinct_gaps) <= 2 * tolerance).any():
            raise ValueError(f"as float32 they are only good to {tolerance:.0f} s, and are uneven")
    return rounded


def _snap_to_round_times(seconds: Any, tolerance: float) -> Any:
    """Round to whole hours, quarters or minutes, if that moves no time by over `tolerance`.

    float32 cannot hold an hour exactly as a fraction of a day.
    """
    for interval in (3600, 900, 60):
        rounded = np.rint(seconds / interval) * interval
        if np.abs(rounded - seconds).max() <= tolerance:
            return rounded
    return seconds


def _midnight(year: int, month: int, day: int, calendar: str) -> int:
    """The seconds since 1970 at which a day starts."""
    if year == 0 and calendar in _WITHOUT_YEAR_ZERO:
        raise ValueError(f"the {calendar} calendar has no year 0")
    try:
        if year > 0:
            return _ask_cftime(year, month, day, calendar)
        with warnings.catch_warnings(action="ignore", category=cftime.CFWarning):
            return _ask_cftime(year, month, day, calendar)
    except ValueError:
        raise ValueError(
            f"wx knows no {year:04}-{month:02}-{day:02} in the calendar {calendar[:40]!r}"
        ) from None


def _ask_cftime(year: int, month: int, day: int, calendar: str) -> int:
    date = cftime.datetime(year, month, day, calendar=calendar)
    return int(cftime.date2num(date, UNITS, calendar))


def check_from_year_one(seconds: Seconds, calendar: str) -> None:
    """Raise a ValueError for times before year 1, which wx shows only in a model's calendar."""
    if calendar not in (GREGORIAN, *_WITHOUT_YEAR_ZERO) or (seconds >= _GREGORIAN_REFORM).all():
        return
    if seconds.min() < _midnight(1, 1, 1, calendar):
        raise ValueError("some times lie before year 1")


def _whole_seconds(seconds: Any) -> Seconds:
    if not (np.abs(seconds) < _MAX_SECONDS).all():
        raise ValueError(_FAR_AWAY)
    return np.asarray(np.rint(seconds)).astype(np.int64)
