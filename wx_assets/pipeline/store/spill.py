"""Sources whose chunks outlast a shard are first decoded into scratch files, each chunk once.

Otherwise each shard would decode all of such a chunk again for the few steps that it needs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, product
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.store.plan import runs
from wx_assets.sources.model.protocol import Box
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write

_TILE_BYTES = 32 << 20


@dataclass(frozen=True)
class Tile:
    """Whole chunks of a supply, as one raw array (time, channel, lat, lon) on the store's grid."""

    source_slice: SourceSlice = field(compare=False)
    box: Box = field(compare=False)
    path: Path

    @property
    def shape(self) -> tuple[int, ...]:
        steps, channels, *area = self.box
        return steps.stop - steps.start, len(channels), *(s.stop - s.start for s in area)

    @property
    def nbytes(self) -> int:
        return 4 * prod(self.shape)

    def write(self) -> int:
        values = np.empty(self.shape, np.float32)
        with self.source_slice.file.opened() as source:
            self.source_slice.read(source, *self.box[:2], values, *self.box[2:])
        with atomic_write(self.path, durable=False) as file:
            file.write(values.data)
        return values.nbytes

    def copy_into(self, steps: slice, channels: list[int], out: NDArray[np.float32]) -> None:
        """Fill its share of `out`, which is for these steps and channels of the supply."""
        own = self.box.steps
        first, end = max(steps.start, own.start), min(steps.stop, own.stop)
        if first >= end:
            return
        frame = prod(self.shape[1:])
        start = 4 * frame * (first - own.start)
        values = np.fromfile(self.path, np.float32, frame * (end - first), offset=start)
        values = values.reshape(end - first, *self.shape[1:])
        into = slice(first - steps.start, end - steps.start)
        for at, channel in enumerate(self.box.channels):
            if channel in channels:
                out[into, channels.index(channel), self.box.rows, self.box.columns] = values[:, at]


def needs_spill(source_slice: SourceSlice, layout: ShardLayout) -> bool:
    length = (source_slice.piece.chunks or (1,))[0]
    return length > layout.steps and np.bincount(source_slice.steps // length).max() > layout.steps


def tiles(
    source_slice: SourceSlice, steps: slice, channels: list[int], scratch: Path
) -> Iterator[Tile]:
    """Those that hold these steps and channels. The same chunks always make the same tiles."""
    length, together, height, width = source_slice.piece.chunks or (1, 1, 1, 1)
    subset = source_slice.subset
    room = max(_TILE_BYTES // (4 * length * together * height * width), 1)
    across = len(np.unique(subset.columns // width))
    height, width = height * max(room // across, 1), width * min(room, across)
    for span, (_, group), rows, columns in product(
        (
            s
            for s in _stretches(source_slice.steps // length)
            if s.start < steps.stop and steps.start < s.stop
        ),
        ((key, list(group)) for key, group in groupby(sorted(channels), lambda c: c // together)),
        _stretches(subset.rows[:: subset.factor] // height),
        _stretches(subset.columns[:: subset.factor] // width),
    ):
        name = digest([source_slice.key, span.start, group, rows.start, columns.start], 32)
        yield Tile(source_slice, Box(span, group, rows, columns), scratch / name)


def _stretches(chunks: NDArray[np.intp]) -> Iterator[slice]:
    """Those that lie in one chunk."""
    return runs(chunks + np.arange(len(chunks)))
