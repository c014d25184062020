"""The running sums behind scores and maps, which merge over batches in float64."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import TimeAxis

MAPPED_CHANNELS = 12

Indices = NDArray[np.intp]


class RunningMeans:
    """For each lead and channel, the mean of an array over the start times. NaN is left out.

    Attributes:
        counts: (lead, channel, *shape), the number of start times in each mean.
    """

    def __init__(self, leads: int, channels: int, *shape: int) -> None:
        self._sums = np.zeros((leads, channels, *shape))
        self.counts = np.zeros(self._sums.shape, np.int64)

    def add(self, leads: Indices, channels: Indices, values: NDArray[Any]) -> None:
        """Add `values` (forecast, channel, *shape), given the position of each along both."""
        for lead in np.unique(leads):
            of_lead = values[leads == lead].astype(np.float64)
            self._sums[lead, channels] += np.nansum(of_lead, axis=0)
            self.counts[lead, channels] += (~np.isnan(of_lead)).sum(0)

    @property
    def means(self) -> NDArray[np.float64]:
        """(lead, channel, *shape), and NaN where nothing was added."""
        return self._sums / np.where(self.counts, self.counts, np.nan)


class ErrorMaps:
    """The maps of a report at one lead: the first forecast, and the RMSE of all at each point.

    They are of the first `MAPPED_CHANNELS`. An ensemble's are of its mean.
    """

    def __init__(self, channels: int, interior: NDArray[np.bool_], lead_steps: int) -> None:
        self.lead_steps = lead_steps
        self._interior = interior
        shape = (min(channels, MAPPED_CHANNELS), *interior.shape)
        self._squared_errors = RunningMeans(1, *shape)
        self._example = {name: np.full(shape, np.nan) for name in ("forecast", "truth", "error")}
        self._times = [""] * shape[0]

    def add(
        self, channels: Indices, members: Any, truth: Any, rows: Indices, valid: TimeAxis
    ) -> None:
        """Add these `rows` of a batch, which are valid at those times.

        `members` is (forecast, member, channel, lat, lon), and `channels` their ascending places.
        """
        channels = channels[channels < MAPPED_CHANNELS]
        if not len(channels) or not len(rows):
            return
        forecasts = np.asarray(members[:, :, : len(channels)])[rows].mean(1, dtype=np.float64)
        truths = np.asarray(truth[:, : len(channels)])[rows]
        errors = np.where(self._interior, forecasts - truths, np.nan)
        self._squared_errors.add(np.zeros_like(rows), channels, errors**2)
        for position, channel in enumerate(channels):
            has_values = ~np.isnan(errors[:, position]).all((1, 2))
            if self._times[channel] or not has_values.any():
                continue
            first = int(has_values.argmax())
            self._times[channel] = valid.iso(first)
            for name, fields in (("forecast", forecasts), ("truth", truths), ("error", errors)):
                self._example[name][channel] = fields[first, position]

    def arrays(self) -> dict[str, Any]:
        """Return the maps `forecast`, `truth`, `error` and `rmse`, each (channel, lat, lon).

        With them come the `lead` in steps, and each example's valid `time`, if it has one.
        """
        maps = self._example | {"rmse": np.sqrt(self._squared_errors.means[0])}
        in_float32 = {name: values.astype(np.float32) for name, values in maps.items()}
        return {**in_float32, "lead": self.lead_steps, "time": np.array(self._times)}


def json_number(number: float) -> float | None:
    """None for NaN and infinity, which JSON lacks, and an integer for a whole number."""
    if not math.isfinite(number):
        return None
    return int(number) if float(number).is_integer() else float(number)
