"""Some or all times of one piece of one file, on the dataset's grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.sources.model.protocol import Box, Piece, Source
from wx_assets.sources.model.selection import ChannelNames
from wx_assets.sources.model.spatial_subset import Fields, SpatialSubset
from wx_catalog.hashing import array_digest, digest
from wx_catalog.times import TimeAxis

READ_BYTES = 16 << 20  # A decoder makes several copies of what it is asked for, so ask for little.
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class SourceSlice:
    file: SourceFile
    piece: Piece
    names: ChannelNames
    subset: SpatialSubset
    times: TimeAxis  # Empty for a static field.
    steps: NDArray[np.intp]  # What the source calls each time.

    @cached_property
    def key(self) -> str:
        """All that decides its values, though not its times: those may come from a file's name."""
        address = digest([self.piece.address or self.piece.name, array_digest(self.steps)])
        return f"{self.file.hash} {self.file.reading} {address} {self.subset.key}"

    @property
    def field_bytes(self) -> int:
        """Before coarsening."""
        return 4 * len(self.subset.rows) * len(self.subset.columns)

    @property
    def chunk_bytes(self) -> int:
        return 4 * prod(self.piece.chunks or (0,))

    def unit(self, at: int) -> str:
        given = self.file.options.units or {}
        names = self.names.channels[at], self.names.variable, self.piece.name
        return next((given[name] for name in names if name in given), self.piece.units[at])

    def taking(self, places: NDArray[np.intp]) -> "SourceSlice":
        if np.array_equal(places, np.arange(len(self.steps))):
            return self
        times = replace(self.times, seconds=self.times.seconds[places])
        return replace(self, times=times, steps=self.steps[places])

    def batches(self, steps: slice, channels: int) -> Iterator[slice]:
        """`steps` in stretches of whole chunks, each with one stride and small enough to read."""
        own, length = self.steps[steps], (self.piece.chunks or (1,))[0]
        chunk_of = np.cumsum(np.diff(own // length, prepend=own[0] // length) != 0)
        chunk_bytes = int(np.bincount(chunk_of).max()) * channels * self.field_bytes
        strides = np.diff(own)
        ends = (np.diff(chunk_of // max(READ_BYTES // chunk_bytes, 1)) != 0) | (strides <= 0)
        ends[1:] |= (strides[1:] != strides[:-1]) & (strides[:-1] > 0)
        limits = steps.start + np.concatenate([[0], np.flatnonzero(ends) + 1, [len(own)]])
        return (slice(*pair) for pair in pairwise(limits.tolist()))

    def read(
        self,
        source: Source,
        steps: slice,
        channels: Sequence[int],
        out: Fields,
        rows: slice = _ALL,
        columns: slice = _ALL,
    ) -> None:
        chunks = self.piece.chunks
        is_small = len(channels) * self.field_bytes <= READ_BYTES
        wide = len(channels) if is_small or (chunks and chunks[1] > 1) else 1
        for batch in self.batches(steps, len(channels)):
            own = self.steps[batch].tolist()
            span = slice(own[0], own[-1] + 1, own[1] - own[0] if own[1:] else 1)
            for at in range(0, len(channels), wide):
                read = partial(self._read_box, source, span, channels[at : at + wide])
                into = out[batch.start - steps.start : batch.stop - steps.start, at : at + wide]
                self.subset.read(read, into, chunks and chunks[2:], rows, columns)

    def fields(self, source: Source, steps: slice, channels: Sequence[int]) -> Fields:
        out = np.empty((steps.stop - steps.start, len(channels), *self.subset.grid.shape), "f4")
        self.read(source, steps, channels, out)
        return out

    def _read_box(
        self, source: Source, steps: slice, channels: Sequence[int], y: slice, x: slice, out: Fields
    ) -> None:
        source.read(self.piece.address or self.piece.name, Box(steps, channels, y, x), out)
