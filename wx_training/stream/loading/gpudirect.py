"""The `gpudirect` reader: stored bytes go straight from the disk into a GPU, through kvikIO."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import kvikio
import numpy as np

from wx_catalog.frames.shards import ShardLayout
from wx_training.stream.loading.parts import BatchPart
from wx_training.stream.loading.prefetch import CurrentFrame
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.windows import Frames

_FAULTS = OSError, RuntimeError


class _ChannelRun(NamedTuple):
    """Channels whose wanted rows follow each other on the disk, and so make one read."""

    channels: slice  # In the output.
    start: int  # In bytes, from the start of the frame.


class GpuDirectFiller:
    """Fills buffers on a GPU with stored values. It takes whole rows, which the device crops.

    Only the host can verify a checksum, so a frame that needs it goes through the host's reader.
    So does one whose direct read fails, and that reader then retries it or explains.
    """

    def __init__(self, part: BatchPart, reader: KernelReader) -> None:
        layout = reader.store.layout
        rows = part.crop.rows
        self._reader = reader
        self._layout = layout
        self._device: int = part.devices[0].local_hardware_id
        self._selection = reader.select(part.names, rows, np.arange(layout.width), raw=True)
        self._shape = (*part.flat_shape[:-1], layout.width)
        self._runs = _channel_runs(layout, reader.indices(part.names), int(rows[0]), len(rows))

    def take(self) -> Any:
        """Return an empty buffer from CuPy's pool, to which it returns when JAX lets go of it."""
        with cupy.cuda.Device(self._device):
            return cupy.empty(self._shape, self._layout.dtype)

    def fill(self, frames: Frames, out: Any, current_frame: CurrentFrame) -> None:
        """Fill `out` (frame, channel, lat, lon), and wait until the device has it all."""
        with cupy.cuda.Device(self._device):
            for position, frame in enumerate(frames.tolist()):
                current_frame[0] = frame
                shard = self._reader.trusted_file(self._selection, frame)
                if shard is None or not self._read_directly(shard, frame, out[position]):
                    self._read_through_host(frame, out[position], current_frame)
            cupy.cuda.get_current_stream().synchronize()

    def _read_directly(self, shard: Path, frame: int, out: Any) -> bool:
        """Read one frame with kvikIO, and return whether all of it came."""
        layout = self._layout
        start = frame % layout.steps * layout.chunks_per_step * layout.chunk_pitch
        bytes_read = 0
        with suppress(*_FAULTS), kvikio.CuFile(shard, "r") as file:
            reads = [
                file.pread(out[run.channels], file_offset=start + run.start) for run in self._runs
            ]
            for read in reads:  # Each must end before the file closes, even after a failure.
                with suppress(*_FAULTS):
                    bytes_read += read.get()
        return bytes_read == out.nbytes

    def _read_through_host(self, frame: int, out: Any, current_frame: CurrentFrame) -> None:
        on_host = np.empty((1, *self._shape[1:]), self._layout.dtype)
        self._reader.read(self._selection, np.array([frame], np.int64), on_host, current_frame)
        out.set(on_host[0])


def _channel_runs(
    layout: ShardLayout, channels: list[int], first_row: int, row_count: int
) -> list[_ChannelRun]:
    row_bytes = layout.dtype.itemsize * layout.width
    chunks, channels_in_chunk = np.divmod(channels, layout.chunk_channels)
    rows_in_chunk = channels_in_chunk * layout.height + first_row
    starts = chunks * layout.chunk_pitch + rows_in_chunk * row_bytes
    breaks = np.flatnonzero(np.diff(starts) != row_count * row_bytes) + 1
    limits = [0, *breaks.tolist(), len(channels)]
    return [_ChannelRun(slice(first, end), int(starts[first])) for first, end in pairwise(limits)]
