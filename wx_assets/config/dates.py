"""Dates as users type them: a year, a month, a day or a time."""

import re
from dataclasses import dataclass

import cftime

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
