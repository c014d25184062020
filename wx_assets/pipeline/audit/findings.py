"""Finding the faults in a store: blank, infinite, constant, repeated or zeroed fields, and jumps.

The checks read only the store's table. Each compares a channel with itself at other times, so none
needs to know what the channel is or which units it has. `ranges.py` has the check that does,
and `stations.py` the further evidence that is asked of stations.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit import stations
from wx_assets.pipeline.audit.channel_history import ChannelHistory, channel_histories
from wx_assets.pipeline.audit.habits import Habits, Mask
from wx_assets.pipeline.audit.jumps import Span, find_jumps
from wx_assets.pipeline.audit.repeats import find_repeats, repeated_frames
from wx_assets.pipeline.execution.revisions import AUDIT
from wx_catalog.artifacts.store import Store
from wx_catalog.grids.grid import PointGrid
from wx_catalog.reuse.cache import Cache
from wx_catalog.times import DAY, TimeAxis, spans

_MIN_VARIED = 6  # Fewer fields do not show which values a channel comes near.


class Finding(NamedTuple):
    """One fault of one channel, over consecutive frames. The cache holds its fields in order."""

    check: str  # One of `CHECKS`.
    first: int  # Frames, both included.
    last: int
    description: str  # Follows the channel's name in a sentence, as "is blank" does.
    channel: int


@dataclass(frozen=True)
class Findings:
    """What a store's values show, whatever their names and units. It iterates over the faults."""

    faults: list[Finding]
    extremes: list[list[float]]  # Of each channel, the lowest and highest value. Empty if blank.

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.faults)


def find_faults(store: Store, cache: Cache, memory: int) -> Findings:
    """Run the checks on every channel, within `memory` bytes. Each store is searched only once."""
    key = [AUDIT, store.artifact.version]
    cached = cache.get_json("audits", key)
    if cached is not None:
        return Findings([Finding(*fields) for fields in cached["faults"]], cached["extremes"])
    whole_frame_repeats = repeated_frames(store.hashes)
    faults: list[Finding] = []
    extremes = []
    for channel, history in enumerate(channel_histories(store, memory)):
        faults += _channel_faults(store, channel, history, whole_frame_repeats)
        extremes.append(_extremes(history))
    cache.put_json("audits", key, {"faults": faults, "extremes": extremes})
    return Findings(faults, extremes)


def _extremes(history: ChannelHistory) -> list[float]:
    values = np.append(history.min, history.max)
    finite = values[np.isfinite(values)]
    return [float(finite.min()), float(finite.max())] if len(finite) else []


def _channel_faults(
    store: Store, channel: int, history: ChannelHistory, whole_frame_repeats: Mask
) -> Iterator[Finding]:
    times = store.times
    points = prod(store.grid.shape)
    are_stations = isinstance(store.grid, PointGrid) and store.grid.are_stations
    infinite = history.infinite > 0
    blank = ~infinite & (history.finite == 0)
    present = ~(blank | infinite)
    flagged = [("blank", "is blank", blank), ("infinite", "holds infinities", infinite)]

    if present.sum() > 1 and np.ptp(history.hash[present]) == 0:
        yield Finding("constant", 0, len(times) - 1, "never changes", channel)
    elif present.any():
        partly_blank = _partly_blank(points - history.finite.astype(np.int64), present)
        if are_stations:
            partly_blank &= stations.lacks_most(history, present)
        uniform = present & (history.min == history.max) & (points > 1)
        varied = present & ~uniform
        flagged.append(("partly_blank", "is partly blank", partly_blank))
        if varied.any():
            habits = Habits(history, varied, degrees=float(np.ptp(store.grid.lat)))
            wrongly_uniform = _wrongly_uniform(history, uniform, present, habits, times)
            if are_stations:
                wrongly_uniform = wrongly_uniform & stations.has_many(history)
            flagged.append(("jumps", "has one value everywhere", wrongly_uniform))

            # Each further check leaves out the fields that an earlier one has explained.
            ordinary = varied & ~partly_blank
            repeats = find_repeats(history, ordinary, habits, points, whole_frame_repeats)
            for first, last, original in repeats:
                if not are_stations or stations.is_copy(history, Span(first, last), original):
                    ordinary[first : last + 1] = False
                    description = f"repeats the field of {times.iso(original)}"
                    yield Finding("repeated", first, last, description, channel)
            jumps = find_jumps(history, ordinary, habits, times, can_flip=not are_stations)
            for description, span in jumps:
                if not are_stations or stations.is_other_units(history, ordinary, span):
                    yield Finding("jumps", span.first, span.last, description, channel)

    for check, description, mask in flagged:
        for first, last in spans(mask):
            yield Finding(check, first, last, description, channel)


def _partly_blank(missing_points: NDArray[np.int64], present: Mask) -> Mask:
    """Mark fields that lack far more points than usual, all at once.

    Sea ice also grows a mask, but slowly. So a run of such fields counts only if it starts or ends
    with at least half of its greatest excess.
    """
    lower, upper = np.quantile(missing_points[present], [0.25, 0.75], method="lower")
    excess = np.where(present, missing_points - upper, 0)
    partly_blank = excess > 3 * (upper - lower)
    for first, last in spans(partly_blank):
        run = slice(first, last + 1)
        is_sudden = 2 * max(excess[first], excess[last]) >= excess[run].max()
        partly_blank[run] = is_sudden
    return partly_blank


def _wrongly_uniform(
    history: ChannelHistory, uniform: Mask, present: Mask, habits: Habits, times: TimeAxis
) -> Mask:
    """Mark fields of one value, unless the channel rests there: a dry day, a night, full cloud."""
    varied = present & ~uniform
    if not uniform.any():
        return uniform
    floor = np.quantile(history.min[varied], 0.1)
    ceiling = np.quantile(history.max[varied], 0.9)
    slack = 0.05 * habits.usual_range
    at_floor = np.abs(history.min - floor) <= slack
    at_ceiling = np.abs(history.min - ceiling) <= slack / 1000

    # The night of a solar channel may lie well below its floor, which comes from the day's fields.
    is_often_uniform = 10 * uniform.sum() >= present.sum()
    nightly = _recurs_daily(uniform, times) & (history.min <= floor + slack) & is_often_uniform
    is_wrong = uniform & ~at_floor & ~at_ceiling & ~nightly
    if habits.only_grows:  # A running total starts from zero.
        is_wrong[: varied.argmax()] = False

    is_seldom_varied = varied.sum() < max(_MIN_VARIED, uniform.sum())
    for value in np.unique(history.min[is_wrong]).tolist():
        if habits.comes_to_rest_at(value) or (is_seldom_varied and habits.is_near(value)):
            is_wrong &= history.min != value
    return is_wrong


def _recurs_daily(mask: Mask, times: TimeAxis) -> Mask:
    """Keep the frames in runs of less than a day that have such a run a day before or after."""
    seconds = times.seconds
    brief = np.zeros_like(mask)
    for first, last in spans(mask):
        brief[first : last + 1] = seconds[last] - seconds[first] < DAY
    on_next_day = np.isin(seconds + DAY, seconds[brief])
    on_day_before = np.isin(seconds - DAY, seconds[brief])
    return brief & (on_next_day | on_day_before)
