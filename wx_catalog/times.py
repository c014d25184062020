"""The time axis of a dataset, in any CF calendar, kept as whole seconds since 1970."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError

UNITS = "seconds since 1970-01-01"
GREGORIAN = "proleptic_gregorian"
DAY = 86_400  # Seconds.

_SHORTEST_MONTH = 28 * DAY
_HOURS_IN_MEAN_MONTH = 730.5
_ISO_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)"
    r"(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(?P<fraction>\.\d+)?)?)?"
    r" ?(?:Z|UTC|(?P<zone>[+-](?:[01]\d|2[0-3])(?::?[0-5]\d){0,2}))?)?"
)


class TimeSpacing(NamedTuple):
    """The distance from one time to the next."""

    length: int
    unit: str  # "seconds", or "months" for monthly data, whose steps differ in seconds.


@dataclass(frozen=True, eq=False)
class TimeAxis:
    """A list of times in UTC, and the calendar in which they count. It may have gaps."""

    seconds: NDArray[np.int64]  # Since 1970-01-01 of that calendar.
    calendar: str = GREGORIAN

    def __len__(self) -> int:
        return len(self.seconds)

    def dates(self, index: Any = slice(None)) -> NDArray[Any]:
        """The times at any NumPy index: datetime64 in the real calendar, cftime in a model's."""
        seconds = np.asarray(self.seconds[index])
        if self.calendar == GREGORIAN:
            return seconds.astype("datetime64[s]")
        return np.asarray(cftime.num2date(seconds, UNITS, self.calendar))

    def iso(self, index: int) -> str:
        """One time as text, such as 2023-06-30T18:00. Seconds are shown unless they are 0."""
        return self.dates(index).item().isoformat().removesuffix(":00")

    def span(self, first: int, last: int) -> str:
        """The times from one index to another as text: "A to B", or "A" if they are the same."""
        if first == last:
            return self.iso(first)
        return f"{self.iso(first)} to {self.iso(last)}"

    def parse(self, time: Any) -> int:
        """The seconds since 1970 of ISO text, a datetime, a datetime64 or a cftime date.

        The date is read in this axis's calendar, and in UTC unless it names its zone. It need not
        be on the axis. It may be the only entry of an array.
        """
        if np.size(time) != 1:
            raise WxError(f"Expected one time, not {np.size(time)}. Pass them one by one.")
        (only,) = np.ravel(time)
        return self._parse_text(_as_text(only), exact=True)

    def parse_all(self, times: Any) -> NDArray[np.int64]:
        """As `parse`, for an array or nested lists of any shape. Parts of a second are dropped."""
        try:
            array = np.asarray(list(times) if isinstance(times, Iterator) else times)
        except ValueError:
            raise WxError("The lists of times differ in length. Pass one flat list.") from None
        seconds = [self._parse_text(_as_text(time), exact=False) for time in array.ravel()]
        return np.array(seconds, np.int64).reshape(array.shape)

    def _parse_text(self, text: str, *, exact: bool) -> int:
        match = _ISO_TIME.fullmatch(text.strip())
        if match is None:
            raise WxError(f"{text!r} is no time that wx can read. Write it as in 2023-06-30T18:00.")
        if exact and float(match["fraction"] or 0):
            raise WxError(f"{text!r} has a part of a second, which no step has. Round it.")
        fields = [int(field) for field in match.groups("0")[:6]]
        try:
            date = cftime.datetime(*fields, calendar=self.calendar)
            seconds = int(cftime.date2num(date, UNITS))
        except ValueError as error:
            raise WxError(
                f"{text!r} is no time in the {self.calendar} calendar: {error}."
            ) from None
        return seconds - _seconds_ahead_of_utc(match["zone"] or "+00")

    @cached_property
    def stamps(self) -> NDArray[np.int64]:
        """Each time as the number YYYYMMDDhhmmss, which compares alike in every calendar."""
        days, second_of_day = np.divmod(self.seconds, DAY)
        distinct_days, day_index = np.unique(days, return_inverse=True)
        date = self._date_stamps(distinct_days)[day_index]
        hour = second_of_day // 3600
        minute = second_of_day // 60 % 60
        second = second_of_day % 60
        return date * 10**6 + hour * 10_000 + minute * 100 + second

    def _date_stamps(self, days: NDArray[np.int64]) -> NDArray[np.int64]:
        """Days since 1970 as the numbers YYYYMMDD."""
        if self.calendar != GREGORIAN:
            dates = cftime.num2date(days * DAY, UNITS, self.calendar)
            stamps = [date.year * 10_000 + date.month * 100 + date.day for date in dates]
            return np.array(stamps, np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        year, month = np.divmod(months.astype(np.int64), 12)
        day = days - months.astype("datetime64[D]").astype(np.int64)
        return (year + 1970) * 10_000 + (month + 1) * 100 + day + 1

    @cached_property
    def months(self) -> NDArray[np.int64]:
        """For each time, the number of calendar months since January of year 0."""
        year = self.stamps // 10**10
        month = self.stamps // 10**8 % 100
        return year * 12 + month - 1

    @cached_property
    def year_progress(self) -> NDArray[np.float64]:
        """For each time, the fraction of its year that has passed."""
        if self.calendar == GREGORIAN:
            years = self.dates().astype("datetime64[Y]")
            start = years.astype("datetime64[s]").astype(np.int64)
            end = (years + np.timedelta64(1, "Y")).astype("datetime64[s]").astype(np.int64)
        else:
            distinct_years, year_index = np.unique(self.months // 12, return_inverse=True)
            start = self._month_starts(12 * distinct_years)[year_index]
            end = self._month_starts(12 * (distinct_years + 1))[year_index]
        return (self.seconds - start) / (end - start)

    @cached_property
    def step(self) -> TimeSpacing:
        """The commonest distance between neighbouring times. It is 0 if there are under two."""
        gaps = np.diff(self.seconds)
        if not gaps.size:
            return TimeSpacing(0, "seconds")
        if gaps.min() >= _SHORTEST_MONTH:
            month_gaps = np.diff(self.months)
            if month_gaps.min() > 0:
                return TimeSpacing(_commonest(month_gaps), "months")
        return TimeSpacing(_commonest(gaps), "seconds")

    @property
    def step_hours(self) -> float:
        """The step in hours. A month counts as a twelfth of a year."""
        if self.step.unit == "months":
            return self.step.length * _HOURS_IN_MEAN_MONTH
        return self.step.length / 3600

    @cached_property
    def joined(self) -> NDArray[np.bool_]:
        """For each time but the last, whether the next is exactly one step later."""
        return self.joined_by(self.step)

    def joined_by(self, step: TimeSpacing) -> NDArray[np.bool_]:
        """As `joined`, for a step that need not be this axis's own."""
        return np.diff(self.months if step.unit == "months" else self.seconds) == step.length

    def after(self, index: int, steps: int) -> "TimeAxis":
        """The next `steps` times after the one at `index`, whether or not this axis has them."""
        offsets = self.step.length * np.arange(steps + 1)
        if self.step.unit == "seconds":
            return TimeAxis(self.seconds[index] + offsets[1:], self.calendar)
        month_starts = self._month_starts(self.months[index] + offsets)
        into_month = min(self.seconds[index] - month_starts[0], _SHORTEST_MONTH - 1)
        return TimeAxis(month_starts[1:] + into_month, self.calendar)

    def duration(self, steps: int = 1) -> str:
        """The length of so many steps as text, such as "6 h" or "3 months"."""
        length = self.step.length * steps
        if self.step.unit == "seconds":
            return f"{length / 3600:g} h"
        return "1 month" if length == 1 else f"{length} months"

    def _month_starts(self, months: NDArray[np.int64]) -> NDArray[np.int64]:
        """The seconds since 1970 at which months begin that count from January of year 0."""
        first_days = [f"{month // 12:04}-{month % 12 + 1:02}-01" for month in months]
        return np.array([self.parse(day) for day in first_days])


def spans(mask: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """The first and the last index of each unbroken run of true entries."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(start, stop - 1) for start, stop in edges.tolist()]


def _as_text(time: Any) -> str:
    if isinstance(time, np.datetime64):  # Its own unit may be as long as a month or a year.
        return str(time.astype(np.promote_types(time.dtype, "datetime64[D]")))
    if isinstance(time, bytes):
        return time.decode(errors="replace")
    return time.isoformat() if hasattr(time, "isoformat") else str(time)


def _seconds_ahead_of_utc(zone: str) -> int:
    """The seconds in an offset such as "+05:30"."""
    digits = zone[1:].replace(":", "").ljust(6, "0")
    seconds = 3600 * int(digits[:2]) + 60 * int(digits[2:4]) + int(digits[4:])
    return -seconds if zone.startswith("-") else seconds


def _commonest(values: NDArray[np.int64]) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
