"""Reading stored bytes straight into a GPU's memory, through kvikIO."""

from contextlib import suppress
from typing import Any

import cupy
import kvikio
import numpy as np

from wx_training.stream.loading.slabs import Frames, Slab
from wx_training.stream.loading.threads import Cursor
from wx_training.stream.reading.reader import KernelReader


class DirectFeed:
    """Takes whole rows; the device drops the columns that are not wanted.

    Only the host can verify a checksum, so a frame that needs it goes through the host's reader.
    So does one whose direct read fails, and that reader then retries it or explains.
    """

    def __init__(self, slab: Slab, reader: KernelReader) -> None:
        layout, rows = reader.store.layout, slab.crop.rows
        self._reader, self._layout = reader, layout
        self._device: int = slab.holders[0].local_hardware_id
        self._selection = reader.select(slab.names, rows, np.arange(layout.width), raw=True)
        self._shape = (*slab.flat_shape[:-1], layout.width)
        row_bytes = layout.dtype.itemsize * layout.width
        chunks, within = np.divmod(reader.indices(slab.names), layout.chunk_channels)
        starts = chunks * layout.chunk_pitch + (within * layout.height + rows[0]) * row_bytes
        firsts = np.flatnonzero(np.diff(starts, prepend=-1) != len(rows) * row_bytes).tolist()
        # Channels that follow each other on the disk make one read: its channels, and its start.
        self._reads = [
            (slice(first, end), int(starts[first]))
            for first, end in zip(firsts, [*firsts[1:], len(starts)], strict=True)
        ]

    def take(self) -> Any:
        """From CuPy's own pool, to which it returns when JAX lets go of it."""
        with cupy.cuda.Device(self._device):
            return cupy.empty(self._shape, self._layout.dtype)

    def fill(self, frames: Frames, out: Any, cursor: Cursor) -> None:
        with cupy.cuda.Device(self._device):
            for place, frame in enumerate(frames.tolist()):
                cursor[0] = frame
                trusted = self._reader.is_verified(self._selection, frame)
                if not (trusted and self._read_directly(frame, out[place])):
                    on_host = np.empty((1, *self._shape[1:]), self._layout.dtype)
                    self._reader.read(self._selection, frames[place : place + 1], on_host, cursor)
                    out[place].set(on_host[0])
            cupy.cuda.get_current_stream().synchronize()

    def _read_directly(self, frame: int, out: Any) -> bool:
        layout, sizes = self._layout, []
        base = frame % layout.steps * layout.chunks_per_step * layout.chunk_pitch
        with suppress(*_FAULTS), kvikio.CuFile(self._reader.store.shard_path(frame), "r") as file:
            reads = [file.pread(out[span], file_offset=base + at) for span, at in self._reads]
            for read in reads:  # Each must end before the file closes, even after a failure.
                with suppress(*_FAULTS):
                    sizes.append(read.get())
        return sum(sizes) == out.nbytes


_FAULTS = OSError, RuntimeError
