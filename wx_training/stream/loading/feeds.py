"""Where a slab's values come from, and the memory that they are read into."""

from typing import Any, Protocol

import numpy as np

from wx_catalog.times import TimeAxis
from wx_training.stream.derived.forcings import fill_forcings
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.loading.slabs import Frames, Slab
from wx_training.stream.loading.threads import Cursor
from wx_training.stream.reading.buffers import BufferPool
from wx_training.stream.reading.reader import KernelReader


class Feed(Protocol):
    def take(self) -> Any:
        """An empty buffer (frame, channel, lat, lon)."""

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        """Fill some of a buffer's frames. Several threads may do so at once."""


class StoreFeed:
    """Values from the store: normalized, or with `raw` as they are stored."""

    def __init__(
        self, slab: Slab, reader: KernelReader, spare: int, *, raw: bool, pin: bool
    ) -> None:
        dtype = reader.store.layout.dtype if raw else np.float32
        self._reader = reader
        self._selection = reader.select(slab.names, slab.crop.rows, slab.crop.columns, raw=raw)
        self.take = BufferPool(slab.flat_shape, dtype, spare, pin=pin).take

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        self._reader.read(self._selection, frames, out, cursor)


class WarpedFeed(StoreFeed):
    """Logarithms and classes are always worked out on the host: devices round them differently."""

    def __init__(self, slab: Slab, reader: KernelReader, spare: int, *, pin: bool) -> None:
        super().__init__(slab, reader, spare, raw=False, pin=pin)
        channels = enumerate(reader.indices(slab.names))
        each = ((at, reader.normalizer.select([channel])) for at, channel in channels)
        self._warped = [(slice(at, at + 1), how) for at, how in each if not how.is_linear]

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        super().fill(frames, out, cursor)
        for channel, how in self._warped:
            values = out[:, channel]
            values[...] = np.where(np.isnan(values), self._reader.fill, how.forward(values))


class DifferenceFeed(StoreFeed):
    """Each frame's change from the one `stride` steps before, scaled. Classes stay classes."""

    def __init__(
        self, slab: Slab, reader: KernelReader, spare: int, change: Tendency, *, pin: bool
    ) -> None:
        super().__init__(slab, reader, spare, raw=False, pin=pin)
        crop, channels = slab.crop, reader.indices(slab.names)
        self._selection = reader.select(
            slab.names, crop.rows, crop.columns, raw=False, physical=True
        )
        self._change = change.select(channels)

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        earlier = np.empty_like(out)
        super().fill(frames - self._change.stride, earlier, cursor)
        super().fill(frames, out, cursor)
        out[...] = self._change.forward(out, earlier)
        np.copyto(out, self._reader.fill, where=np.isnan(out))


class ForcingFeed:
    def __init__(self, slab: Slab, times: TimeAxis, spare: int, *, pin: bool) -> None:
        self._slab, self._times = slab, times
        self.take = BufferPool(slab.flat_shape, np.float32, spare, pin=pin).take

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        times = TimeAxis(self._times.seconds[frames], self._times.calendar)
        fill_forcings(self._slab.names, times, self._slab.crop.grid, out)
