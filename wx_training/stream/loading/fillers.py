"""Filling one part of a batch with values: stored fields, their tendencies, or forcings.

There is a filler for each way to get values. Each also supplies the buffers that it fills, from a
pool that keeps up to `spare_buffers` for reuse, in pinned memory if `pin` is set.
"""

from typing import Any, Protocol

import numpy as np

from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.times import TimeAxis
from wx_training.stream.derived.forcings import fill_forcings
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.loading.parts import BatchPart
from wx_training.stream.loading.prefetch import CurrentFrame
from wx_training.stream.reading.buffers import BufferPool
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.windows import Frames


class Filler(Protocol):
    """The source of the values of one `BatchPart`, in every batch."""

    def take(self) -> Any:
        """An empty buffer for the part, (frame, channel, lat, lon)."""

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame, /) -> None:
        """Fill some rows of a buffer with these frames. Several threads may do so at once."""


class StoreFiller:
    """Reads values from the store: normalized, or with `raw` as they are stored."""

    def __init__(
        self, part: BatchPart, reader: KernelReader, spare_buffers: int, *, raw: bool, pin: bool
    ) -> None:
        dtype = reader.store.layout.dtype if raw else np.float32
        self._reader = reader
        self._selection = reader.select(part.names, part.crop.rows, part.crop.columns, raw=raw)
        self.take = BufferPool(part.flat_shape, dtype, spare_buffers, pin=pin).take

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame) -> None:
        """Read the frames into `out`."""
        self._reader.read(self._selection, frames, out, current_frame)


class TransformFiller(StoreFiller):
    """Reads and normalizes a part that has log or categorical channels.

    The reader leaves those channels in physical units. They are always normalized on the host,
    because devices round them differently.
    """

    def __init__(
        self, part: BatchPart, reader: KernelReader, spare_buffers: int, *, pin: bool
    ) -> None:
        super().__init__(part, reader, spare_buffers, raw=False, pin=pin)
        self._nonlinear: dict[int, Normalizer] = {}  # By position on the part's channel axis.
        for position, channel in enumerate(reader.indices(part.names)):
            normalizer = reader.normalizer.select([channel])
            if not normalizer.is_linear:
                self._nonlinear[position] = normalizer

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame) -> None:
        """Read the frames into `out`, and normalize the channels that the reader left."""
        super().fill(frames, out, current_frame)
        for position, normalizer in self._nonlinear.items():
            values = out[:, position : position + 1]
            values[...] = np.where(np.isnan(values), self._reader.fill, normalizer.forward(values))


class TendencyFiller:
    """Computes each frame's scaled change from the one `stride` steps before."""

    def __init__(
        self,
        part: BatchPart,
        reader: KernelReader,
        spare_buffers: int,
        tendency: Tendency,
        *,
        pin: bool,
    ) -> None:
        self._reader = reader
        self._selection = reader.select(
            part.names, part.crop.rows, part.crop.columns, raw=False, physical=True
        )
        self._tendency = tendency.select(reader.indices(part.names))
        self.take = BufferPool(part.flat_shape, np.float32, spare_buffers, pin=pin).take

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame) -> None:
        """Read both ends of each change in physical units, and leave the change in `out`."""
        earlier = np.empty_like(out)
        self._reader.read(self._selection, frames - self._tendency.stride, earlier, current_frame)
        self._reader.read(self._selection, frames, out, current_frame)
        out[...] = self._tendency.forward(out, earlier)
        np.copyto(out, self._reader.fill, where=np.isnan(out))


class ForcingFiller:
    """Computes forcings from the frames' times, and reads nothing."""

    def __init__(self, part: BatchPart, times: TimeAxis, spare_buffers: int, *, pin: bool) -> None:
        self._part = part
        self._times = times
        self.take = BufferPool(part.flat_shape, np.float32, spare_buffers, pin=pin).take

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame) -> None:
        """Compute the forcings of the frames into `out`."""
        times = TimeAxis(self._times.seconds[frames], self._times.calendar)
        fill_forcings(self._part.names, times, self._part.crop.grid, out)
