"""How sure a difference between two models' scores is, by a paired block bootstrap.

Forecasts from neighbouring start times meet the same weather, so they are drawn in blocks of days.
Both models get the same draws, so the luck that they share cancels.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.times import DAY

CONFIDENCE = 0.95
FEWEST_BLOCKS = 8
_SHORTEST_BLOCK = 7 * DAY
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 100

Floats = NDArray[np.float64]


class PairedMeans(NamedTuple):
    """Two models' means over the start times that both have, and the interval of their ratio."""

    reference: Floats
    other: Floats
    low: Floats  # Of other / reference. NaN if the start times are too few.
    high: Floats
    starts: NDArray[np.int64]  # How many there are.


def block_length(starts: NDArray[np.int64], longest_lead_hours: float) -> int:
    """Return how many of these start times make a block: a week, or twice the longest lead."""
    spacing = float(np.median(np.diff(starts))) if len(starts) > 1 else math.inf
    return max(math.ceil(max(_SHORTEST_BLOCK, 2 * 3600 * longest_lead_hours) / spacing), 1)


def paired_means(reference: Floats, other: Floats, block: int) -> PairedMeans:
    """Compare two arrays (start, ...) of a score. A start that is NaN in either is left out.

    Blocks start anywhere and wrap around the end, so that every start time is as likely.
    """
    count, *shape = reference.shape
    is_in_both = ~np.isnan(reference + other)
    pair = np.where(is_in_both, [reference, other], 0).reshape(2, count, -1).astype(np.float64)
    starts = is_in_both.sum(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = pair.sum(1).reshape(2, *shape) / starts
        limits = np.full((2, *shape), np.nan)
        if count >= FEWEST_BLOCKS * block:
            random = np.random.default_rng(0)
            ratios = []
            for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
                sums = _times_drawn(random, count, block) @ pair
                ratios.append(sums[1] / sums[0])
            tail = (1 - CONFIDENCE) / 2
            limits = np.quantile(np.concatenate(ratios), [tail, 1 - tail], axis=0).reshape(
                2, *shape
            )
    return PairedMeans(means[0], means[1], limits[0], limits[1], starts)


def _times_drawn(random: np.random.Generator, count: int, block: int) -> Floats:
    """(resample, start): how often each resample holds each start time."""
    firsts = random.integers(count, size=(_RESAMPLES_AT_ONCE, math.ceil(count / block), 1))
    drawn = ((firsts + np.arange(block)) % count).reshape(_RESAMPLES_AT_ONCE, -1)[:, :count]
    return np.stack([np.bincount(row, minlength=count) for row in drawn]).astype(np.float64)
