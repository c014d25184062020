"""Turning a time coordinate's numbers or text into seconds since 1970."""

import re
from typing import Any

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import DAY, UNITS

Seconds = NDArray[np.int64]

# cftime drops an hour that has no minutes after it, so the origin is parsed here.
_SINCE = re.compile(
    r"(?P<unit>\w+) +since +(\d{1,4})(?:-(\d\d?)(?:-(\d\d?))?)?"
    r"(?:[T _]+(\d\d?)(?::(\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)? *"
    r"(?:Z|UTC|GMT)? *(?:(?P<sign>[+-]?)(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_LENGTHS = {
    **{"nanosecond": 1e-9, "microsecond": 1e-6, "millisecond": 1e-3},
    **dict.fromkeys(("second", "sec", "s"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("day", "d"), DAY),
}
_LATEST = 2.5e11


def unit_length(unit: str) -> float | None:
    return _LENGTHS.get(unit.lower(), _LENGTHS.get(unit.lower().removesuffix("s")))


def from_dates(values: NDArray[Any]) -> Seconds:
    """Raises ValueError, as does `from_numbers`."""
    dates = np.asarray(
        np.char.replace(values, "_", "T") if values.dtype.kind == "U" else values, "M8[s]"
    )
    return _checked(np.where(np.isnat(dates), np.nan, dates.astype(np.int64)))


def from_numbers(values: NDArray[Any], units: str, calendar: str) -> Seconds:
    if not np.isfinite(values).all():
        raise ValueError("some times are missing")
    if not values.size:
        return values.astype(np.int64)
    if not (match := _SINCE.fullmatch(units)):
        if units not in ("", "day as %Y%m%d.%f") or values.min() < 10**7:
            raise ValueError(f"its units are {units!r}" if units else "it has no units")
        days, share = np.divmod(values, 1)
        starts = [
            _seconds(n // 10**4, n // 100 % 100, n % 100, calendar) for n in map(int, days.flat)
        ]
        return _checked(np.reshape(starts, values.shape) + 60 * np.rint(share * 1440))
    year, month, day, hour, minute = (int(n or at < 3) for at, n in enumerate(match.groups()[1:6]))
    zone = (int(match["hours"] or 0) * 60 + int(match["minutes"] or 0)) * (
        -60 if match["sign"] == "-" else 60
    )
    clock = 3600 * hour + 60 * minute + float(match["second"] or 0) - zone
    if (
        months := {"month": 1, "year": 12}.get(match["unit"].lower().removesuffix("s"))
    ) is not None:
        whole, share = np.divmod(values * months, 1)
        first, following = (
            np.reshape(
                [_seconds(year, month + int(n) + more, day, calendar) for n in whole.flat],
                whole.shape,
            )
            for more in (0, 1)
        )
        return _checked(first + share * (following - first) + clock)
    if (length := unit_length(match["unit"])) is None:
        raise ValueError(f"its units are {units!r}")
    seconds = _seconds(year, month, day, calendar) + clock + values.astype(np.float64) * length
    error = float(np.spacing(np.abs(values).max())) * length if values.dtype == np.float32 else 0
    for round_time in (3600, 900, 60):  # float32 cannot hold an hour exactly as a share of a day.
        if np.abs((rounded := np.rint(seconds / round_time) * round_time) - seconds).max() <= error:
            return _checked(rounded)
    return _checked(seconds)


def _seconds(year: int, month: int, day: int, calendar: str) -> int:
    date = cftime.datetime(year + (month - 1) // 12, (month - 1) % 12 + 1, day, calendar=calendar)
    return int(cftime.date2num(date, UNITS, calendar))


def _checked(seconds: Any) -> Seconds:
    if not (np.abs(seconds) < _LATEST).all():
        raise ValueError("some times are missing, or thousands of years away")
    return np.asarray(np.rint(seconds)).astype(np.int64)
