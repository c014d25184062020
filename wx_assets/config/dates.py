"""Dates, ranges and durations as users type them."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import cftime
from pydantic import BeforeValidator

DateRange = tuple[str | None, str | None]

_DATE = re.compile(
    r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?(?:Z|\+00:00)?)?)?)?"
)
_LIMITS = [(0, 9999), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59)]


@dataclass(frozen=True)
class Period:
    """All the time that a date covers: 2023 is the whole year, 2023-06-30 the whole day."""

    fields: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> "Period":
        match = _DATE.fullmatch(text.strip())
        fields = tuple(int(part) for part in match.groups() if part) if match else ()
        in_range = (low <= n <= high for n, (low, high) in zip(fields, _LIMITS, strict=False))
        if not fields or not all(in_range):
            raise ValueError(
                f"{text!r} is not a date. Write 2023, 2023-06, 2023-06-30 or 2023-06-30T18:00 (UTC)"
            )
        return cls(fields)

    @property
    def first(self) -> int:
        """The lowest of the stamps (see `TimeAxis.stamps`) in this period."""
        return self._stamp(0)

    @property
    def last(self) -> int:
        return self._stamp(99)

    def exists_in(self, calendar: str) -> bool:
        try:
            cftime.datetime(*(*self.fields, 1, 1)[:3], calendar=calendar)
        except ValueError:
            return False
        return True

    def _stamp(self, filler: int) -> int:
        return int("".join(f"{field:02}" for field in (*self.fields, *[filler] * 5)[:6]))


def stamp_limits(first: str | None, last: str | None) -> tuple[int, int]:
    """The inclusive limits of a range, either end of which may be open."""
    return (
        -(10**15) if first is None else Period.parse(first).first,
        10**15 if last is None else Period.parse(last).last,
    )


def show_range(pair: DateRange) -> str:
    return f"[{pair[0] or 'null'}, {pair[1] or 'null'}]"


def as_range(pair: Any) -> DateRange:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ValueError(f"expected [first, last] or a list of such pairs, not {pair!r}")
    first, last = (None if end is None else str(end) for end in pair)
    low, high = stamp_limits(first, last)
    if low > high:
        raise ValueError(f"the range starts at {first}, after its end at {last}")
    return first, last


def _as_dates(given: Any) -> list[DateRange]:
    items = given if isinstance(given, list) else [given]
    if None in items:
        raise ValueError("a range goes in brackets of its own, as in [[2023-06, null]]")
    return [as_range(item if isinstance(item, list | tuple) else [item, item]) for item in items]


def seconds_in(duration: str) -> int:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *(h|hours?|d|days?)", duration.strip())
    if match is None:
        raise ValueError(f"{duration!r} is not a duration. Write it with its unit: 36h or 7d")
    return round(float(match[1]) * (3600 if match[2][0] == "h" else 86_400))


def _as_duration(given: Any) -> str:
    seconds_in(str(given))
    return str(given)


Dates = Annotated[list[DateRange], BeforeValidator(_as_dates)]  # Each a date, or [first, last].
Duration = Annotated[str, BeforeValidator(_as_duration)]
