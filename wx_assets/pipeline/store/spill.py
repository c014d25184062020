"""Scratch files for sources whose chunks span more time steps than a shard does.

Each shard would decode all of such a chunk again for the few steps that it needs. So the chunks are
first decoded once and "spilled" to scratch files, called tiles, from which the shards are filled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, product
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.reading import task_memory
from wx_assets.pipeline.inventory.prefetch import PlannedRead, prefetch
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.store.plan import runs
from wx_assets.sources.model.protocol import Box
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write

_TILE_BYTES = 32 << 20  # Small chunks are joined into tiles of up to this size.
_LARGE_CHUNK_BYTES = 4 << 20  # Joining larger ones would cost a copy, and save only requests.


@dataclass(frozen=True)
class Tile:
    """A scratch file that holds whole chunks of a source slice, decoded and on the store's grid.

    The file is one raw float32 array (time, channel, lat, lon). Its path identifies the tile.
    """

    source_slice: SourceSlice = field(compare=False)
    box: Box = field(compare=False)
    path: Path

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of (time, channel, lat, lon)."""
        box = self.box
        return _length(box.steps), len(box.channels), _length(box.rows), _length(box.columns)

    @property
    def nbytes(self) -> int:
        """The size of the file."""
        return 4 * prod(self.shape)

    def write(self) -> int:
        """Decode the chunks into the file, and return the bytes read from local files."""
        box = self.box
        prefetch([PlannedRead(self.source_slice, *box)])
        values: NDArray[np.float32] = np.ndarray(self.shape, np.float32, task_memory(self.nbytes))
        with self.source_slice.file.opened() as source:
            self.source_slice.read(source, box.steps, box.channels, values, box.rows, box.columns)
        with atomic_write(self.path, durable=False) as file:
            file.write(values.data)
        return self.source_slice.counted_bytes(values.nbytes)

    def copy_into(self, steps: slice, channels: list[int], out: NDArray[np.float32]) -> None:
        """Fill this tile's share of `out`, which is for these steps and channels of the source."""
        box = self.box
        start = max(steps.start, box.steps.start)
        stop = min(steps.stop, box.steps.stop)
        if start >= stop:
            return
        values = self._read_steps(start - box.steps.start, stop - start)
        times = slice(start - steps.start, stop - steps.start)
        for position, channel in enumerate(box.channels):
            if channel in channels:
                out[times, channels.index(channel), box.rows, box.columns] = values[:, position]

    def _read_steps(self, first: int, count: int) -> NDArray[np.float32]:
        step_shape = self.shape[1:]
        step_size = prod(step_shape)
        values = np.fromfile(self.path, np.float32, count * step_size, offset=4 * first * step_size)
        return values.reshape(count, *step_shape)


def needs_spill(source_slice: SourceSlice, steps_at_once: int) -> bool:
    """Whether any chunk of the source holds more of the wanted steps than one read takes."""
    chunks = source_slice.piece.chunks
    chunk_steps = chunks[0] if chunks else 1
    if chunk_steps <= steps_at_once:
        return False
    wanted_in_each_chunk = np.bincount(source_slice.steps // chunk_steps)
    return bool(wanted_in_each_chunk.max() > steps_at_once)


def tiles_holding(
    source_slice: SourceSlice, steps: slice, channels: list[int], scratch: Path
) -> Iterator[Tile]:
    """Yield the tiles that hold these steps and channels of a source slice.

    The same chunks always make the same tiles, so that shards can share them.
    """
    chunk_shape = source_slice.piece.chunks or (1, 1, 1, 1)
    chunk_steps, chunk_channels, chunk_rows, chunk_columns = chunk_shape
    subset = source_slice.subset

    # A tile takes as many chunks as fit: first along a row of chunks, then whole rows of them.
    chunk_bytes = 4 * prod(chunk_shape)
    stands_alone = chunk_bytes > _LARGE_CHUNK_BYTES and not source_slice.file.is_remote
    chunks_in_tile = 1 if stands_alone else max(_TILE_BYTES // chunk_bytes, 1)
    chunks_across = len(np.unique(subset.columns // chunk_columns))
    tile_rows = chunk_rows * max(chunks_in_tile // chunks_across, 1)
    tile_columns = chunk_columns * min(chunks_in_tile, chunks_across)

    time_spans = [
        span
        for span in _equal_stretches(source_slice.steps // chunk_steps)
        if span.start < steps.stop and steps.start < span.stop
    ]
    by_chunk = groupby(sorted(channels), lambda channel: channel // chunk_channels)
    channel_groups = [list(group) for _, group in by_chunk]
    row_spans = _equal_stretches(subset.rows[:: subset.factor] // tile_rows)
    column_spans = _equal_stretches(subset.columns[:: subset.factor] // tile_columns)
    for times, group, rows, columns in product(time_spans, channel_groups, row_spans, column_spans):
        name = digest([source_slice.key, times.start, group, rows.start, columns.start], 32)
        yield Tile(source_slice, Box(times, group, rows, columns), scratch / name)


def _equal_stretches(numbers: NDArray[np.intp]) -> Iterator[slice]:
    """Cut `numbers` wherever it changes."""
    return runs(numbers + np.arange(len(numbers)))


def _length(span: slice) -> int:
    return span.stop - span.start
