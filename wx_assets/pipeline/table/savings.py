"""Telling from a sample of fields how much space an encoding would save."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table.tabulate import tabulate
from wx_catalog.frames.shards import ShardLayout, shard_bytes


def shrink_factor(frames: Iterable[NDArray[np.float32]], encoding: str = "compact") -> float:
    """Return how many times smaller than float32 some frames are in an encoding.

    Each is (channel, lat, lon) or (channel, point), with the values that the store would hold.
    """
    plain_bytes = encoded_bytes = 0
    for frame in frames:
        values = np.array(frame, np.float32).reshape(1, len(frame), 1, -1)
        layout = ShardLayout.choose(*values.shape[1:], encoding)
        rows, stored = tabulate(values, np.ones((1, 1)), layout)
        plain_bytes += values.nbytes
        encoded_bytes += sum(map(len, shard_bytes(layout, stored, rows))) - layout.index_bytes
    return plain_bytes / encoded_bytes if encoded_bytes else 1.0
