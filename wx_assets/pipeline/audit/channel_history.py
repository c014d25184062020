"""Reading the store's table a channel at a time, so that the audit need not read any field."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table.moments import mean_and_deviation
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import WEIGHTINGS, segments

_COPIED_COLUMNS = ("hash", "finite", "infinite", "min", "max", "pattern")
_BYTES_PER_STEP = 56  # Of a `ChannelHistory`.


@dataclass(frozen=True)
class ChannelHistory:
    """What the table records about each field of one channel. Each array has time first."""

    hash: NDArray[np.uint64]
    finite: NDArray[np.uint32]  # This and the next are counts of points.
    infinite: NDArray[np.uint32]
    min: NDArray[np.float32]
    max: NDArray[np.float32]
    pattern: NDArray[np.int8]  # (time, 4, 4): how far each block's mean lies from the field's.
    mean: NDArray[np.float64]  # This and the next are not weighted by area.
    std: NDArray[np.float64]


def channel_histories(store: Store, memory: int) -> Iterator[ChannelHistory]:
    """Yield the history of each channel in turn.

    The table is read once for as many channels as `memory` bytes hold.
    """
    count = max(memory // (_BYTES_PER_STEP * len(store.times)), 1)
    for first in range(0, len(store.channels), count):
        yield from _read_histories(store, slice(first, first + count))


def _read_histories(store: Store, channels: slice) -> Iterator[ChannelHistory]:
    columns: dict[str, NDArray[Any]] = {}  # Each is (channel, time, ...).
    for frames, rows in segments(store):
        for name, values in _columns_of(rows[:, channels]).items():
            _, count, *cell_shape = values.shape
            if name not in columns:
                columns[name] = np.empty((count, len(store.times), *cell_shape), values.dtype)
            columns[name][:, frames] = values.swapaxes(0, 1)
    for channel in range(len(columns["hash"])):
        yield ChannelHistory(**{name: column[channel] for name, column in columns.items()})


def _columns_of(rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """The arrays of a `ChannelHistory` for rows (time, channel) of the table."""
    mean, std = mean_and_deviation(rows["moments"][:, :, WEIGHTINGS.index("none")])
    return {name: rows[name] for name in _COPIED_COLUMNS} | {"mean": mean, "std": std}
