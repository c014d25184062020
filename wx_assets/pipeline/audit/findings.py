"""The faults in a store. Each test is relative to the channel itself, so none needs its units."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory, channel_histories
from wx_assets.pipeline.audit.jumps import jumps
from wx_assets.pipeline.execution.revisions import AUDIT
from wx_catalog.artifacts.store import Store
from wx_catalog.reuse.cache import Cache
from wx_catalog.times import DAY, TimeAxis, spans

Mask = NDArray[np.bool_]


class Finding(NamedTuple):
    check: str
    first: int  # Frames, both included.
    last: int
    what: str  # Follows the channel's name.
    channel: int


def find_faults(store: Store, cache: Cache, memory: int) -> list[Finding]:
    key = [AUDIT, store.artifact.version]
    if (stored := cache.get_json("audits", key)) is None:
        cache.put_json("audits", key, stored := list(_search(store, memory)))
    return [Finding(*each) for each in stored]


def _search(store: Store, memory: int) -> Iterator[Finding]:
    points, last = prod(store.grid.shape), len(store.times) - 1
    frame_repeats = _earlier_twin(store.hashes, np.ones(last + 1, bool)) >= 0
    for channel, series in enumerate(channel_histories(store, memory)):
        infinite = series.infinite > 0
        blank = ~infinite & (series.finite == 0)
        masks = {("blank", "is blank"): blank, ("infinite", "holds infinities"): infinite}
        present = ~(blank | infinite)
        flat = present & (series.min == series.max) & (points > 1)
        if present.sum() > 1 and not np.ptp(series.hash[present]):
            yield Finding("constant", 0, last, "never changes", channel)
        elif present.any():
            holed = _holed(points - series.finite.astype(np.int64), present)
            masks["partly_blank", "is partly blank"] = holed
            masks["jumps", "has one value everywhere"] = _flattened(
                series, flat, present, store.times
            )
            varied = present & ~flat & ~holed
            for first, end, twin in _repeats(series.hash, varied, frame_repeats):
                varied[first : end + 1] = False
                what = f"repeats the field of {store.times.iso(twin)}"
                yield Finding("repeated", first, end, what, channel)
            for what, (first, end) in jumps(series, varied, store.times):
                yield Finding("jumps", first, end, what, channel)
        for (check, what), mask in masks.items():
            yield from (Finding(check, *span, what, channel) for span in spans(mask))


def _holed(missing: NDArray[np.int64], present: Mask) -> Mask:
    """Far more missing points than usual, all at once. Sea ice grows a mask, but slowly."""
    low, high = np.quantile(missing[present], [0.25, 0.75], method="lower")
    excess = np.where(present, missing - high, 0)
    holed = excess > 3 * (high - low)
    for first, last in spans(holed):
        holed[first : last + 1] = 2 * excess[[first, last]].max() >= excess[first : last + 1].max()
    return holed


def _flattened(series: ChannelHistory, flat: Mask, present: Mask, times: TimeAxis) -> Mask:
    """Fields of one value, unless the channel rests there: a dry day, a night, full cloud."""
    varied = present & ~flat
    if not (flat.any() and varied.any()):
        return np.zeros_like(flat)
    floor, ceiling = np.quantile(series.min[varied], 0.1), np.quantile(series.max[varied], 0.9)
    slack = 0.05 * np.quantile(series.max[varied] - series.min[varied], 0.75)
    resting = (np.abs(series.min - floor) <= slack) | (np.abs(series.min - ceiling) <= slack / 1000)
    brief = np.zeros_like(flat)
    for first, last in spans(flat):
        brief[first : last + 1] = times.seconds[last] - times.seconds[first] < DAY
    near = np.isin(times.seconds + DAY, times.seconds[brief]) | np.isin(
        times.seconds - DAY, times.seconds[brief]
    )
    nightly = brief & near & (series.min <= floor + slack) & (10 * flat.sum() >= present.sum())
    return flat & ~resting & ~nightly


def _repeats(
    hashes: NDArray[np.uint64], varied: Mask, frame_repeats: Mask
) -> Iterator[tuple[int, int, int]]:
    """A channel that often repeats, as a daily sea temperature does, counts only if all do."""
    twins = _earlier_twin(hashes, varied)
    repeated = twins >= 0
    if 3 * repeated.sum() > varied.sum():
        repeated &= frame_repeats
    return ((first, last, int(twins[first])) for first, last in spans(repeated))


def _earlier_twin(hashes: NDArray[np.uint64], among: Mask) -> NDArray[np.int64]:
    """The first frame with the same hash, or -1 if that is the frame itself."""
    twins, frames = np.full(len(hashes), -1), np.flatnonzero(among)
    if not np.diff(np.sort(hashes[frames])).all():
        _, firsts, group = np.unique(hashes[frames], return_index=True, return_inverse=True)
        twins[frames] = np.where(frames[firsts][group] == frames, -1, frames[firsts][group])
    return twins
