"""Moments of the change over a stride, read from the store and cached by calendar month."""

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.moments import MOMENTS_SHAPE, field_moments, merge
from wx_assets.build.workers import run_tasks
from wx_assets.catalog.cache import Cache
from wx_training.artifacts.index import EventIndex
from wx_training.artifacts.manifest import array_digest
from wx_training.artifacts.store import Store
from wx_training.progress import progress

ALGORITHM = 1
_PIECE_BYTES = 16 << 20


def difference_moments(
    store: Store, index: EventIndex, hashes: NDArray[np.uint64], stride: int, cache: Cache
) -> NDArray[np.float64]:
    """Moments (channel, weighting, 3) over the training pairs that no gap or split divides."""
    shape = (len(store.channels), *MOMENTS_SHAPE)
    starts = index.window_starts("train", stride)
    if not len(starts):
        return np.zeros(shape)

    def of_month(firsts: NDArray[np.int64]) -> NDArray[np.float64]:
        pairs = array_digest(hashes[firsts], hashes[firsts + stride])
        key = [ALGORITHM, store.artifact.identity["grid"], store.layout.encoding, pairs]
        if (stored := cache.get(key)) is None:
            cache.put(key, stored := _measure(store, firsts, stride).tobytes())
        advance(len(firsts))
        return np.frombuffer(stored).reshape(shape)

    months = np.split(starts, np.flatnonzero(np.diff(store.times.months[starts])) + 1)
    with progress(f"Differences at stride {stride}", len(starts)) as advance:
        return merge(np.stack(run_tasks(of_month, months)))


def _measure(store: Store, firsts: NDArray[np.int64], stride: int) -> NDArray[np.float64]:
    """A chunk's channels at a time, and few enough frames to bound the memory."""
    layout, weights = store.layout, store.grid.row_weights
    count = max(_PIECE_BYTES // layout.chunk_pitch, 1)
    moments = np.empty((len(firsts), layout.channels, *MOMENTS_SHAPE))
    for channel in range(0, layout.channels, layout.chunk_channels):
        channels = range(channel, channel + layout.chunk_channels)
        for at in range(0, len(firsts), count):
            earlier = firsts[at : at + count]
            needed = np.union1d(earlier, earlier + stride)
            values = store.read(needed.tolist(), channels)
            for row, first in enumerate(earlier, at):
                before, after = np.searchsorted(needed, [first, first + stride])
                change = np.subtract(values[after], values[before], dtype=np.float64)
                moments[row, channel : channels.stop] = field_moments(change, weights)
    return merge(moments)
