"""What is no fault at stations, though it would be one on a grid.

Stations come and go, and with them a field's mean and spread. Their readings are rounded, so a few
of them can agree by chance, with each other or with an earlier time. And their list has no top or
bottom to turn over. So a finding stands there only on further evidence.
"""

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory
from wx_assets.pipeline.audit.habits import Mask
from wx_assets.pipeline.audit.jumps import Span

_MANY_STATIONS = 30  # So many agree only by a fault.
_COPIED_STEPS = 8  # Fewer stations can repeat by chance, but not for so long a stretch.
_SWAPPED_STATIONS = 4  # So many may leave as others return, which no count shows.


def has_many(history: ChannelHistory) -> Mask:
    """Mark the times at which enough stations report for a single field to be judged."""
    return history.finite >= _MANY_STATIONS


def lacks_most(history: ChannelHistory, present: Mask) -> Mask:
    """Mark the times at which over half of the usual stations are silent, and more than two."""
    usual = np.quantile(history.finite[present], 0.25, method="higher").astype(np.int64)
    return usual - history.finite > max(usual / 2, 2)


def is_copy(history: ChannelHistory, repeats: Span, original: int) -> bool:
    """Whether repeated fields are no chance: they have many stations, or copy a long stretch."""
    if has_many(history)[repeats.first]:
        return True
    copy = history.hash[repeats.first : repeats.first + _COPIED_STEPS]
    earlier = history.hash[original : original + _COPIED_STEPS]
    is_lively = len(np.unique(copy)) > _COPIED_STEPS // 2
    return repeats.length >= _COPIED_STEPS and is_lively and np.array_equal(copy, earlier)


def is_other_units(history: ChannelHistory, ordinary: Mask, jump: Span) -> bool:
    """Whether a jump is more than a change in who reports, such as the loss of a mountain top.

    It is if the mean moves further than the stations that came or went could move it, or if the
    values lie beyond those of other times.
    """
    inside = np.zeros_like(ordinary)
    inside[jump.first : jump.last + 1] = True
    outside = ordinary & ~inside
    inside &= ordinary
    frames = np.flatnonzero(ordinary)
    edges = np.flatnonzero(np.diff(inside[frames]))
    if any(_moves_most_stations(history, frames[edge : edge + 2]) for edge in edges):
        return True
    # The rarest of the other fields are left out, as they may have the same fault.
    lowest = np.quantile(history.min[outside], 0.1)
    highest = np.quantile(history.max[outside], 0.9)
    margin = (highest - lowest) / 2
    is_beyond = (history.min[inside] > highest + margin) | (history.max[inside] < lowest - margin)
    return bool(is_beyond.mean() > 0.5)


def _moves_most_stations(history: ChannelHistory, pair: NDArray[np.intp]) -> bool:
    fewer, more = np.sort(history.finite[pair]).tolist()
    changed_share = (more - fewer + _SWAPPED_STATIONS) / fewer
    widest_range = np.max(history.max[pair] - history.min[pair])
    shift = np.ptp(history.mean[pair])
    return bool(changed_share < 0.5 and shift > changed_share * widest_range)
