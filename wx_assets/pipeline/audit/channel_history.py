"""One channel's rows of the table, through time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table.moments import mean_and_deviation
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import WEIGHTINGS, segments

_COPIED = ("hash", "finite", "infinite", "min", "max", "pattern")
_ROW_BYTES = 56

Span = tuple[int, int]  # Frames, both included.


@dataclass(frozen=True)
class ChannelHistory:
    hash: NDArray[np.uint64]
    finite: NDArray[np.uint32]
    infinite: NDArray[np.uint32]
    min: NDArray[np.float32]
    max: NDArray[np.float32]
    pattern: NDArray[np.int8]
    mean: NDArray[np.float64]
    std: NDArray[np.float64]


def channel_histories(store: Store, memory: int) -> Iterator[ChannelHistory]:
    """The table is read once for as many channels as `memory` bytes hold."""
    steps, channels = store.shape[:2]
    count = max(memory // (_ROW_BYTES * steps), 1)
    for first in range(0, channels, count):
        columns: dict[str, NDArray[Any]] = {}
        for frames, whole in segments(store):
            rows = whole[:, first : first + count]
            mean, std = mean_and_deviation(rows["moments"][:, :, WEIGHTINGS.index("none")])
            for name, values in (
                {n: rows[n] for n in _COPIED} | {"mean": mean, "std": std}
            ).items():
                if name not in columns:
                    columns[name] = np.empty(
                        (rows.shape[1], steps, *values.shape[2:]), values.dtype
                    )
                columns[name][:, frames] = values.swapaxes(0, 1)
        for at in range(len(columns["hash"])):
            yield ChannelHistory(**{name: column[at] for name, column in columns.items()})
