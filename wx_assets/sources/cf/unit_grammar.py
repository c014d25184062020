"""Parsing a CF time unit such as "hours since 2000-01-01 12:00 -6", by the grammar of UDUNITS.

A unit is understood whole, or raises a ValueError. cftime is not asked, because it passes over
what it cannot parse, such as an hour that has no minutes after it.
"""

import re
from typing import NamedTuple

from wx_catalog.times import DAY

_MAX_LENGTH = 200
_UNITS_SINCE = re.compile(
    r"(?:(?P<factor>\d+(?:\.\d*)?) ?)?(?:calendar[ _])?(?P<unit>[a-z_]+)"
    r"(?: (?:since|after|from|ref) | ?@ ?)(?P<reference>.+)",
    re.IGNORECASE | re.ASCII,
)
_DATE = r"(?P<year>[+-]?\d{1,4})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?)?"
_PACKED_DATE = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)?"
_CLOCK = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?"
_PACKED_CLOCK = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d(?:\.\d*)?)?"
# An offset needs its sign or a space, so that it cannot take digits from the date or the clock.
_ZONE = (
    r"(?: ?(?:Z|UTC|GMT))?"
    r"(?:(?P<zone_sign> ?[+-]| )(?P<zone_hours>\d\d?)(?::?(?P<zone_minutes>\d\d))?)?"
)


class _Form(NamedTuple):
    """One way to write the reference time."""

    pattern: re.Pattern[str]
    has_packed_date: bool
    has_packed_clock: bool


def _form(date: str, clock: str) -> _Form:
    # Digits after a date and a space are its clock, and never a time zone.
    pattern = rf"{date}(?:[T _]+{clock}|(?! \d)){_ZONE}"
    compiled = re.compile(pattern, re.IGNORECASE | re.ASCII)
    return _Form(compiled, date == _PACKED_DATE, clock == _PACKED_CLOCK)


_FORMS = [
    _form(_DATE, _CLOCK),
    _form(_DATE, _PACKED_CLOCK),
    _form(_PACKED_DATE, _CLOCK),
    _form(_PACKED_DATE, _PACKED_CLOCK),
]
_SECONDS_IN_SYMBOL = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}  # In these, case matters.
_SECONDS_IN_LETTER = {"s": 1, "h": 3600, "d": DAY}
_SECONDS_IN_WORD = {  # These have a plural.
    **dict.fromkeys(("nanosecond", "nanosec", "nsec"), 1e-9),
    **dict.fromkeys(("microsecond", "microsec", "usec"), 1e-6),
    **dict.fromkeys(("millisecond", "millisec", "msec"), 1e-3),
    **dict.fromkeys(("second", "sec"), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr"), 3600),
    "day": DAY,
    "week": 7 * DAY,
    "common_year": 365 * DAY,
}
# UDUNITS gives these a fixed length, but those who write them mean the calendar's.
_MONTHS_IN_WORD = {"month": 1, "mon": 1, "year": 12, "yr": 12}


class TimeUnit(NamedTuple):
    """What a time coordinate counts, and from when."""

    length: float  # In months if `counts_months`, or else in seconds.
    counts_months: bool
    date: tuple[int, int, int]  # The year, month and day of the reference time.
    time_of_day: float  # The seconds from midnight in UTC on that date.
    is_packed: bool  # Whether the date, or a time past the hour, is written without separators.


def unit_length(unit: str) -> float | None:
    """The seconds in a unit such as "hours", or None if it is unknown or of no fixed length."""
    return (
        _SECONDS_IN_SYMBOL.get(unit)
        or _SECONDS_IN_LETTER.get(unit.lower())
        or _SECONDS_IN_WORD.get(unit.lower().removesuffix("s"))
    )


def parse_time_unit(units: str) -> TimeUnit:
    """Parse the attribute `units` of a time coordinate. Its day is not held against a calendar."""
    refusal = ValueError(f"its units are {units[:_MAX_LENGTH]!r}")
    since = _UNITS_SINCE.fullmatch(" ".join(units.split())) if len(units) <= _MAX_LENGTH else None
    if since is None:
        raise refusal
    months = _MONTHS_IN_WORD.get(since["unit"].lower().removesuffix("s"))
    length = float(since["factor"] or 1) * (months or unit_length(since["unit"]) or 0)
    for form in _FORMS:
        reference = form.pattern.fullmatch(since["reference"])
        if reference is not None:
            break
    if reference is None or not length:
        raise refusal

    date = int(reference["year"]), int(reference["month"] or 1), int(reference["day"] or 1)
    clock = _clock_seconds(reference)
    zone = _zone_seconds(reference)
    if clock is None or zone is None:
        raise refusal
    is_packed = form.has_packed_date or (form.has_packed_clock and clock % 3600 != 0)
    return TimeUnit(length, months is not None, date, clock - zone, is_packed)


def _clock_seconds(reference: re.Match[str]) -> float | None:
    """The seconds since local midnight, or None if no clock shows that time."""
    minute = int(reference["minute"] or 0)
    second = float(reference["second"] or 0)
    seconds = 3600 * int(reference["hour"] or 0) + 60 * minute + second
    return seconds if minute < 60 and second < 61 and seconds <= DAY else None


def _zone_seconds(reference: re.Match[str]) -> int | None:
    """How far the time zone is ahead of UTC, or None if there is no such zone."""
    hours = int(reference["zone_hours"] or 0)
    minutes = int(reference["zone_minutes"] or 0)
    if hours > 14 or minutes >= 60:
        return None
    sign = -1 if "-" in (reference["zone_sign"] or "") else 1
    return sign * (3600 * hours + 60 * minutes)
