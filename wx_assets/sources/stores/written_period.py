"""The period that a store says it holds, where its time axis runs on beyond its values.

ARCO-ERA5's axis runs from 1900 to 2050. Its attributes give the first day with values, the last
day of final ERA5, and the last day of preliminary ERA5T.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import DAY

OUTSIDE_WRITTEN_PERIOD = "steps outside `valid_time_start` and `valid_time_stop` are left out"

_DATE_LENGTH = len("2000-01-01")


class WrittenPeriod(NamedTuple):
    """Its first and last second since 1970, each infinite if there is no limit."""

    first: float = -np.inf
    last: float = np.inf
    last_final: float = np.inf  # Later values are preliminary.

    @classmethod
    def stated_in(cls, attrs: Mapping[str, Any]) -> Self:
        """The period in a store's attributes. It has no limits if they give none."""
        first = _seconds(attrs.get("valid_time_start"), is_end=False)
        last_final = _seconds(attrs.get("valid_time_stop"), is_end=True)
        last_preliminary = _seconds(attrs.get("valid_time_stop_era5t"), is_end=True)
        if last_final < last_preliminary < np.inf or last_final == np.inf:
            return cls(first, last_preliminary, last_final)
        return cls(first, last_final)

    def confirmed(self, times: NDArray[np.int64], is_written: Callable[[int], bool]) -> Self:
        """The period without a limit that a variable's first or last step shows to be untrue.

        A store that was cut from another, and then extended, still has the attributes of that one.
        """
        period = self
        if times.min() < self.first and is_written(int(times.argmin())):
            period = period._replace(first=-np.inf)
        if times.max() > self.last and is_written(int(times.argmax())):
            period = period._replace(last=np.inf, last_final=np.inf)
        return period

    def holds(self, times: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these times lie in it."""
        return (self.first <= times) & (times <= self.last)


def _seconds(value: Any, *, is_end: bool) -> float:
    """An ISO date as seconds since 1970, or no limit if it is none. A last day counts whole."""
    text = str(value).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.inf if is_end else -np.inf
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds + DAY - 1 if is_end and len(text) <= _DATE_LENGTH else seconds
