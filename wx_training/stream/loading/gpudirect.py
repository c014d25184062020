"""The `gpudirect` reader: stored bytes go straight from the disk into a GPU, through kvikIO."""

import os
import warnings
from contextlib import suppress
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import kvikio
import numpy as np

from wx_catalog.frames.shards import ShardLayout
from wx_training.stream.loading.parts import BatchPart, Buffers
from wx_training.stream.loading.threads import CurrentFrame
from wx_training.stream.reading.access import ALIGNMENT
from wx_training.stream.reading.buffers import use_gpu
from wx_training.stream.reading.kernel import KernelWindows
from wx_training.stream.reading.sweeps import Output, plan_sweeps
from wx_training.stream.sampling.draws import Draw

_FAULTS = OSError, RuntimeError


def set_up_kvikio(threads: int) -> None:
    """Give kvikIO threads, of which it has one by default, and warn if it cannot read directly."""
    if "KVIKIO_NTHREADS" not in os.environ and kvikio.defaults.get("num_threads") < threads:
        kvikio.defaults.set("num_threads", threads)
    if kvikio.defaults.is_compat_mode_preferred():
        warnings.warn(
            '`reader="gpudirect"` reads through the host here, as kvikIO is in compatibility mode. '
            "Install GPUDirect Storage and unset KVIKIO_COMPAT_MODE, or leave `reader` out.",
            stacklevel=2,
        )


class _ChannelRun(NamedTuple):
    """Channels whose wanted rows follow each other on the disk, and so make one read."""

    channels: slice  # In the output.
    start: int  # In bytes, from the start of the frame, before a crop is moved.
    size: int


class GpuDirectFiller:
    """Fills buffers on a GPU with stored values, and is their pool. An item is one frame.

    Only the host can verify a checksum, so a frame that needs it goes through the host's reader.
    So does one whose direct read fails, and that reader then retries it or explains.
    """

    def __init__(self, part: BatchPart) -> None:
        feed = part.array.feed
        rows, self._columns = part.stored_points
        self._part = part
        self._reader = feed.reader
        self._layout = layout = feed.reader.store.layout
        self._gpu: int = part.devices[0].local_hardware_id
        self._runs = _channel_runs(layout, part.channels, int(rows[0]), len(rows))
        self._cut = feed.reader.cut(rows, self._columns)
        one_frame = Output(range(1), part.channels)
        (self._sweep,) = plan_sweeps(layout, [one_frame], feed.normalizer, 0, raw=True)
        self.item_count = prod(part.shape[:2])
        self.item_bytes = sum(run.size for run in self._runs)

    def take(self) -> Any:
        """Return an empty buffer from CuPy's pool, to which it returns when JAX lets go of it."""
        use_gpu(self._gpu)
        return cupy.empty(self._part.buffer_shape, self._layout.dtype)

    def close(self) -> None:
        """Do nothing: the buffers are CuPy's."""

    def fill(self, draw: Draw, buffers: Buffers, items: range, current: CurrentFrame) -> None:
        """Fill these frames of the part's buffer, and wait until the device has them all."""
        use_gpu(self._gpu)
        part = self._part
        frames, origins = part.frames(draw), part.origins(draw)
        current[1] = part.array.feed.number
        for item in items:
            window, time = divmod(item, frames.shape[1])
            current[0] = frame = int(frames[window, time])
            origin, out = origins[window : window + 1], buffers[part][window, time]
            shard = self._reader.trusted_file(frame, part.channels)
            if shard is None or not self._read_directly(shard, frame, origin, out):
                self._read_through_host(frame, origin, out, current)

    def _read_directly(self, shard: Path, frame: int, origin: Any, out: Any) -> bool:
        """Read whole rows of one frame with kvikIO, crop them, and return whether all came."""
        layout = self._layout
        top, left = origin[0].tolist() if len(origin) else (0, 0)
        start = frame % layout.steps * layout.chunks_per_step * layout.chunk_pitch
        start += top * layout.width * layout.dtype.itemsize
        # kvikIO reads only whole pages directly.
        leads = [(start + run.start) % ALIGNMENT for run in self._runs]
        pages = [_aligned(lead + run.size) for lead, run in zip(leads, self._runs, strict=True)]
        whole_runs = 0
        with suppress(*_FAULTS), kvikio.CuFile(shard, "r") as file:
            reads = []
            for run, lead, target in zip(self._runs, leads, pages, strict=True):
                reads.append(file.pread(target, file_offset=start + run.start - lead))
            for run, lead, read in zip(self._runs, leads, reads, strict=True):
                with suppress(*_FAULTS):  # Each must end before the file closes.
                    whole_runs += read.get() >= lead + run.size
        if whole_runs < len(self._runs):
            return False

        columns = (self._columns + left) % layout.width
        is_whole = np.array_equal(columns, np.arange(layout.width))
        for run, lead, source in zip(self._runs, leads, pages, strict=True):
            values = source[lead : lead + run.size].view(layout.dtype)
            rows = values.reshape(-1, out.shape[1], layout.width)
            out[run.channels] = rows if is_whole else rows[..., columns]
        cupy.cuda.get_current_stream().synchronize()
        return True

    def _read_through_host(self, frame: int, origin: Any, out: Any, current: CurrentFrame) -> None:
        on_host = np.empty(out.shape, self._layout.dtype)
        as_bytes = on_host.reshape(1, -1).view(np.uint8)
        window = KernelWindows(np.array([[frame]], np.int64), origin, (as_bytes, as_bytes))
        self._reader.read(self._sweep, self._cut, window, range(len(self._sweep.chunks)), current)
        out.set(on_host)
        cupy.cuda.get_current_stream().synchronize()


def _aligned(size: int) -> Any:
    """Return whole pages of the GPU's memory that hold `size` bytes."""
    size += -size % ALIGNMENT
    memory = cupy.empty(size + ALIGNMENT, np.uint8)
    first = -memory.data.ptr % ALIGNMENT
    return memory[first : first + size]


def _channel_runs(
    layout: ShardLayout, channels: list[int], first_row: int, row_count: int
) -> list[_ChannelRun]:
    row_bytes = layout.dtype.itemsize * layout.width
    field_bytes = row_count * row_bytes
    chunks, channels_in_chunk = np.divmod(channels, layout.chunk_channels)
    rows_in_chunk = channels_in_chunk * layout.height + first_row
    starts = chunks * layout.chunk_pitch + rows_in_chunk * row_bytes
    breaks = np.flatnonzero(np.diff(starts) != field_bytes) + 1
    return [
        _ChannelRun(slice(first, end), int(starts[first]), (end - first) * field_bytes)
        for first, end in pairwise([0, *breaks.tolist(), len(channels)])
    ]
