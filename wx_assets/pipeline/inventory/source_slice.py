"""`SourceSlice`: the unit in which a build plans and reads its source files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.formulas.units import Conversion
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.sources.model.protocol import Box, Piece, Source
from wx_assets.sources.model.selection import ChannelNames
from wx_assets.sources.model.spatial_subset import Fields, SpatialSubset
from wx_assets.sources.remote.remote_file import READ_AHEAD_BYTES
from wx_catalog.hashing import array_digest, digest
from wx_catalog.times import TimeAxis

READ_BYTES = 16 << 20  # A decoder makes several copies of what it is asked for, so ask for little.
_ALL = slice(None)


class UnitChange(NamedTuple):
    """What `convert` does to one channel of a file."""

    conversion: Conversion
    units: str  # Afterwards.


@dataclass(frozen=True, eq=False)
class SourceSlice:
    """Some or all times of one piece of one file, under the dataset's names and on its grid.

    The `steps` that its methods take count its own times from 0, and their `channels` are indices
    into `names.channels`. It holds no open file, so it can be sent to another process.
    """

    file: SourceFile
    piece: Piece
    names: ChannelNames
    subset: SpatialSubset
    times: TimeAxis  # Valid times. Empty for a static field.
    steps: NDArray[np.intp]  # The index of each time in the file.
    converted: Mapping[int, UnitChange] = field(default_factory=dict)  # By channel.

    @cached_property
    def key(self) -> str:
        """A cache key for its values. It leaves out the times, which a file's name may give."""
        address = digest([self.address, array_digest(self.steps)])
        if self.piece.corrections:  # What an earlier release read under the plain key may be wrong.
            address = digest([address, self.piece.corrections])
        if self.converted:
            address = digest(
                [address, [self._conversion_of(channel) for channel in self.converted]]
            )
        return f"{self.file.hash} {self.file.reading} {address} {self.subset.key}"

    def field_key(self, channel: int) -> str:
        """Like `key`, for one channel at any of the file's steps."""
        address = [self.address, self.piece.corrections]
        file = [self.file.hash, self.file.reading]
        return digest([file, address, self.subset.key, self._conversion_of(channel)])

    def _conversion_of(self, channel: int) -> list[float]:
        if channel not in self.converted:
            return [channel]
        conversion = self.converted[channel].conversion
        return [channel, conversion.scale, conversion.offset]

    @property
    def field_bytes(self) -> int:
        """The size of one channel at one time as float32, before coarsening."""
        return 4 * len(self.subset.rows) * len(self.subset.columns)

    @property
    def address(self) -> Any:
        """What its file's reader knows the piece by."""
        return self.piece.address or self.piece.name

    @property
    def chunk_bytes(self) -> int:
        """The size of one of the file's chunks as float32, or 0 if it has none."""
        return 4 * prod(self.piece.chunks or (0,))

    def counted_bytes(self, decoded_bytes: int) -> int:
        """What a read adds to `source_bytes_read`. Remote files count as they are fetched."""
        return 0 if self.file.is_remote else decoded_bytes

    def channel_index(self, name: str) -> int:
        """Where it has the channel that the dataset calls `name`."""
        return self.names.channels.index(name)

    def units_of(self, channel: int) -> str:
        """A channel's units: those of `convert`, else of its source's `units`, else the file's."""
        if channel in self.converted:
            return self.converted[channel].units
        configured = self.file.options.units or {}
        for name in (self.names.channels[channel], self.names.variable, self.piece.name):
            if name in configured:
                return configured[name]
        return self.piece.units[channel]

    def precision_of(self, channel: int) -> float:
        """How far apart a channel's possible values are by packing and conversion, or 0."""
        if channel not in self.converted:
            return self.piece.precision
        conversion = self.converted[channel].conversion
        rounding = 2 * float(np.spacing(np.float32(abs(conversion.offset))))
        return self.piece.precision * abs(conversion.scale) + rounding

    def at_times(self, indices: NDArray[np.intp]) -> "SourceSlice":
        """The slice that has only the times at these indices, in that order."""
        if np.array_equal(indices, np.arange(len(self.steps))):
            return self
        times = replace(self.times, seconds=self.times.seconds[indices])
        return replace(self, times=times, steps=self.steps[indices])

    def batches(self, steps: slice, channel_count: int) -> Iterator[slice]:
        """Cut `steps` into runs that are each one read of the file.

        A run has a single stride in the file, and as many whole chunks as fit in `READ_BYTES`.
        """
        file_steps = self.steps[steps]
        chunk_length = self.piece.chunks[0] if self.piece.chunks else 1
        file_chunks = file_steps // chunk_length
        chunk_numbers = np.cumsum(np.diff(file_chunks, prepend=file_chunks[0]) != 0)  # From 0.
        most_steps_in_chunk = int(np.bincount(chunk_numbers).max())
        bytes_per_chunk = most_steps_in_chunk * channel_count * self.field_bytes
        chunks_per_read = READ_BYTES // bytes_per_chunk
        if self.file.is_remote and not self.file.content.contents:  # Zarr fetches as it decodes.
            fetched_per_chunk = channel_count * self._bytes_around_field(most_steps_in_chunk)
            chunks_per_read = min(chunks_per_read, READ_AHEAD_BYTES // fetched_per_chunk)
        chunks_per_read = max(chunks_per_read, 1)

        strides = np.diff(file_steps)
        ends_run = (np.diff(chunk_numbers // chunks_per_read) != 0) | (strides <= 0)
        ends_run[1:] |= (strides[1:] != strides[:-1]) & (strides[:-1] > 0)
        edges = steps.start + np.concatenate([[0], np.flatnonzero(ends_run) + 1, [len(file_steps)]])
        return (slice(start, stop) for start, stop in pairwise(edges.tolist()))

    def read(
        self,
        source: Source,
        steps: slice,
        channels: Sequence[int],
        out: Fields,
        rows: slice = _ALL,
        columns: slice = _ALL,
    ) -> None:
        """Fill `out` (time, channel, lat, lon) from `source`, which is this slice's file, opened.

        `rows` and `columns` are those of the dataset's grid.
        """
        chunks = self.piece.chunks
        chunk_area = chunks[2:] if chunks else None
        chunks_span_channels = chunks is not None and chunks[1] > 1
        frame_is_small = len(channels) * self.field_bytes <= READ_BYTES
        channels_per_read = len(channels) if frame_is_small or chunks_span_channels else 1
        for batch in self.batches(steps, len(channels)):
            file_steps = _as_slice(self.steps[batch].tolist())
            out_steps = slice(batch.start - steps.start, batch.stop - steps.start)
            for first in range(0, len(channels), channels_per_read):
                group = slice(first, first + channels_per_read)
                read_box = partial(self._read_box, source, file_steps, channels[group])
                self.subset.read(read_box, out[out_steps, group], chunk_area, rows, columns)
        for position, channel in enumerate(channels):
            if channel in self.converted:
                self.converted[channel].conversion.apply(out[:, position])

    def boxes(
        self, steps: slice, channels: Sequence[int], rows: slice, columns: slice
    ) -> Iterator[Box]:
        """The parts of the file that `read` asks for, with the same arguments."""
        chunk_area = self.piece.chunks[2:] if self.piece.chunks else None
        rectangles = self.subset.rectangles(chunk_area, rows, columns)
        for batch in self.batches(steps, len(channels)):
            file_steps = _as_slice(self.steps[batch].tolist())
            for file_rows, file_columns in rectangles:
                yield Box(file_steps, channels, file_rows, file_columns)

    def read_fields(self, source: Source, steps: slice, channels: Sequence[int]) -> Fields:
        """Like `read`, but returns a new array (time, channel, lat, lon) of the whole grid."""
        shape = (steps.stop - steps.start, len(channels), *self.subset.grid.shape)
        out = np.empty(shape, np.float32)
        self.read(source, steps, channels, out)
        return out

    def _bytes_around_field(self, steps: int) -> int:
        """About what is fetched for some steps of one channel: its whole chunks, or whole rows."""
        if self.piece.chunks is None:
            return 4 * steps * len(self.subset.rows) * self.piece.lon.shape[-1]
        _, _, height, width = self.piece.chunks
        down = -(-len(self.subset.rows) // height)
        across = -(-len(self.subset.columns) // width)
        return down * across * self.chunk_bytes

    def _read_box(
        self,
        source: Source,
        file_steps: slice,
        channels: Sequence[int],
        rows: slice,
        columns: slice,
        out: Fields,
    ) -> None:
        source.read(self.address, Box(file_steps, channels, rows, columns), out)


class FieldInSource(NamedTuple):
    """One field of a source slice."""

    source_slice: SourceSlice
    channel: int
    step: int


def _as_slice(evenly_spaced: list[int]) -> slice:
    stride = evenly_spaced[1] - evenly_spaced[0] if len(evenly_spaced) > 1 else 1
    return slice(evenly_spaced[0], evenly_spaced[-1] + 1, stride)
