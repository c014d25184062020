"""Dates, ranges of dates and durations, as users type them in `wx.yaml`.

Dates stay text, because the calendar is only known once the files are read. They are compared
with a dataset's times as stamps, the numbers YYYYMMDDhhmmss of `TimeAxis.stamps`.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import cftime
from pydantic import BeforeValidator

DateRange = tuple[str | None, str | None]  # First and last, both included. None is an open end.

_DATE = re.compile(
    r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?(?:Z|\+00:00)?)?)?)?"
)
# The lowest and the highest year, month, day, hour, minute and second.
_LOWEST = (0, 1, 1, 0, 0, 0)
_HIGHEST = (9999, 12, 31, 23, 59, 59)
_BEYOND_ALL_STAMPS = 10**15
_DURATION = re.compile(r"(?P<number>\d{1,6}(?:\.\d+)?) *(?P<unit>h|hours?|d|days?)")


@dataclass(frozen=True)
class Period:
    """All the time that a date covers: 2023 is the whole year, 2023-06-30 the whole day."""

    fields: tuple[int, ...]  # Year, month, day, hour, minute and second, as far as they are typed.

    @classmethod
    def parse(cls, text: str) -> "Period":
        """Read a date such as 2023-06. Raises ValueError if it is malformed or out of range."""
        match = _DATE.fullmatch(text.strip())
        if match:
            fields = tuple(int(field) for field in match.groups() if field)
            limits = zip(_LOWEST, fields, _HIGHEST, strict=False)
            if all(lowest <= field <= highest for lowest, field, highest in limits):
                return cls(fields)
        raise ValueError(
            f"{text!r} is not a date. Write 2023, 2023-06, 2023-06-30 or 2023-06-30T18:00 (UTC)"
        )

    @property
    def start(self) -> tuple[int, ...]:
        """All six fields, from year to second, of the period's first moment."""
        return self.fields + _LOWEST[len(self.fields) :]

    @property
    def first(self) -> int:
        """The lower bound of its times as YYYYMMDDhhmmss: 2023 gives 20230000000000."""
        return self._stamp(filler=0)

    @property
    def last(self) -> int:
        """The upper bound of its times as YYYYMMDDhhmmss: 2023 gives 20239999999999."""
        return self._stamp(filler=99)

    def exists_in(self, calendar: str) -> bool:
        """Whether a CF calendar has this day. 30 February is only in `360_day`."""
        year, month, day = self.start[:3]
        try:
            cftime.datetime(year, month, day, calendar=calendar)
        except ValueError:
            return False
        return True

    def _stamp(self, filler: int) -> int:
        fields = self.fields + (filler,) * (6 - len(self.fields))
        return int("".join(f"{field:02}" for field in fields))


def stamp_limits(first: str | None, last: str | None) -> tuple[int, int]:
    """The lowest and the highest stamp in a range of dates, either end of which may be open."""
    lowest = -_BEYOND_ALL_STAMPS if first is None else Period.parse(first).first
    highest = _BEYOND_ALL_STAMPS if last is None else Period.parse(last).last
    return lowest, highest


def show_range(date_range: DateRange) -> str:
    """A range as it is written in `wx.yaml`, for messages."""
    first, last = date_range
    return f"[{first or 'null'}, {last or 'null'}]"


def as_range(value: Any) -> DateRange:
    """Check a `[first, last]` from YAML, and give its dates as text. Raises ValueError."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError(f"expected [first, last] or a list of such pairs, not {value!r}")
    first, last = (None if end is None else str(end) for end in value)
    lowest, highest = stamp_limits(first, last)
    if lowest > highest:
        raise ValueError(f"the range starts at {first}, after its end at {last}")
    return first, last


def date_or_range(value: Any) -> DateRange:
    """Like `as_range`, but a single date is taken too, as all the time that it covers."""
    if isinstance(value, list | tuple):
        return as_range(value)
    return as_range([value, value])


def seconds_in(duration: str) -> int:
    """The length of a duration such as 36h or 7d. Raises ValueError for other text."""
    match = _DURATION.fullmatch(duration.strip())
    if match is None:
        raise ValueError(f"{duration!r} is not a duration. Write it with its unit: 36h or 7d")
    unit_seconds = 3600 if match["unit"].startswith("h") else 86_400
    return round(float(match["number"]) * unit_seconds)


def _as_dates(value: Any) -> list[DateRange]:
    entries = value if isinstance(value, list) else [value]
    if None in entries:
        raise ValueError("a range goes in brackets of its own, as in [[2023-06, null]]")
    return [date_or_range(entry) for entry in entries]


def _as_duration(value: Any) -> str:
    duration = str(value)
    seconds_in(duration)  # Only to refuse what is no duration.
    return duration


Dates = Annotated[list[DateRange], BeforeValidator(_as_dates)]  # Each a date, or [first, last].
Duration = Annotated[str, BeforeValidator(_as_duration)]
