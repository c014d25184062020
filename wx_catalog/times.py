"""Time axes in any CF calendar, kept as whole seconds since 1970."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError

UNITS = "seconds since 1970-01-01"
GREGORIAN = "proleptic_gregorian"
DAY = 86_400
_ISO = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?:\.0+)?)?)?(?:Z|\+00:00)?)?"
)


@dataclass(frozen=True, eq=False)
class TimeAxis:
    seconds: NDArray[np.int64]
    calendar: str = GREGORIAN

    def __len__(self) -> int:
        return len(self.seconds)

    def dates(self, at: Any = slice(None)) -> NDArray[Any]:
        """datetime64 in the real calendar, cftime in a model's."""
        seconds = np.asarray(self.seconds[at])
        if self.calendar == GREGORIAN:
            return seconds.astype("datetime64[s]")
        return np.asarray(cftime.num2date(seconds, UNITS, self.calendar))

    def iso(self, index: int) -> str:
        return self.dates(index).item().isoformat().removesuffix(":00")

    def parse(self, time: Any) -> int:
        """Seconds for ISO text, a datetime, a datetime64 or a cftime date, in this calendar."""
        text = time.isoformat() if hasattr(time, "isoformat") else str(time)
        match = _ISO.fullmatch(text)
        try:
            if match is None:
                raise ValueError("write it in UTC, as in 2023-06-30T18:00")
            numbers = (int(part) for part in match.groups("0"))
            return int(cftime.date2num(cftime.datetime(*numbers, calendar=self.calendar), UNITS))
        except ValueError as error:
            raise WxError(
                f"{text!r} is no time in the {self.calendar} calendar: {error}."
            ) from None

    def span(self, first: int, last: int) -> str:
        return self.iso(first) if first == last else f"{self.iso(first)} to {self.iso(last)}"

    @cached_property
    def stamps(self) -> NDArray[np.int64]:
        """Each time as the number YYYYMMDDhhmmss, which compares alike in every calendar."""
        days, clock = np.divmod(self.seconds, DAY)
        distinct, where = np.unique(days, return_inverse=True)
        day = self._day_stamps(distinct)[where]
        return day * 10**6 + clock // 3600 * 10_000 + clock // 60 % 60 * 100 + clock % 60

    def _day_stamps(self, days: NDArray[np.int64]) -> NDArray[np.int64]:
        if self.calendar != GREGORIAN:
            dates = cftime.num2date(days * DAY, UNITS, self.calendar)
            return np.array([d.year * 10_000 + d.month * 100 + d.day for d in dates], np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        year, month = np.divmod(months.astype(np.int64), 12)
        day = days - months.astype("datetime64[D]").astype(np.int64)
        return (year + 1970) * 10_000 + (month + 1) * 100 + day + 1

    @cached_property
    def months(self) -> NDArray[np.int64]:
        """Calendar months since January of year 0."""
        return self.stamps // 10**10 * 12 + self.stamps // 10**8 % 100 - 1

    @cached_property
    def year_progress(self) -> NDArray[np.float64]:
        """The share of its year that has passed at each time."""
        if self.calendar == GREGORIAN:
            years = self.dates().astype("datetime64[Y]")
            limits = (years, years + np.timedelta64(1, "Y"))
            start, end = (each.astype("datetime64[s]").astype(np.int64) for each in limits)
        else:
            numbers, where = np.unique(self.months // 12, return_inverse=True)
            start, end = (
                np.array([self.parse(f"{year + n:04}-01-01") for year in numbers])[where]
                for n in (0, 1)
            )
        return (self.seconds - start) / (end - start)

    @cached_property
    def step(self) -> tuple[int, str]:
        """The commonest distance between neighbours, in "seconds" or "months"."""
        gaps = np.diff(self.seconds)
        if not gaps.size:
            return 0, "seconds"
        if gaps.min() >= 28 * DAY and (months := np.diff(self.months)).min() > 0:
            return _commonest(months), "months"
        return _commonest(gaps), "seconds"

    @cached_property
    def joined(self) -> NDArray[np.bool_]:
        """For each time but the last, whether the next is exactly one step later."""
        count, unit = self.step
        return np.diff(self.months if unit == "months" else self.seconds) == count

    @property
    def step_hours(self) -> float:
        """A month counts as a twelfth of a year."""
        count, unit = self.step
        return count * 730.5 if unit == "months" else count / 3600

    def after(self, index: int, steps: int) -> "TimeAxis":
        """The times that follow one, whether or not this axis has them."""
        (count, unit), ahead = self.step, np.arange(1, steps + 1)
        if unit == "seconds":
            return TimeAxis(self.seconds[index] + count * ahead, self.calendar)
        months = (divmod(month, 12) for month in self.months[index] + count * np.append(0, ahead))
        firsts = np.array([self.parse(f"{year:04}-{month + 1:02}-01") for year, month in months])
        into_month = min(self.seconds[index] - firsts[0], 28 * DAY - 1)
        return TimeAxis(firsts[1:] + into_month, self.calendar)

    def duration(self, steps: int = 1) -> str:
        count, unit = self.step
        if unit == "months":
            return f"{count * steps} month{'s' * (count * steps != 1)}"
        return f"{count * steps / 3600:g} h"


def _commonest(values: NDArray[np.int64]) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def spans(found: NDArray[np.bool_]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(found, prepend=False, append=False)).reshape(-1, 2)
    return [(first, end - 1) for first, end in edges.tolist()]
