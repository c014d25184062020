"""Reading frames from a store's shards, in any encoding and from any storage.

A frame is all channels at one time. A shard is a file of consecutive frames, cut into chunks: one
for each frame, or on a large grid for each of its channels.

All of wx reads through `FrameReader`, but for the stream's compiled kernel, which reads local
chunks of a fixed size by itself. To read in another way, such as through a local cache, write a
class that meets `FrameReader` and return it from `open_frame_reader`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.shards import DamagedShardError, ShardLayout, read_chunks
from wx_catalog.storage.location import Location

FrameCallback = Callable[[int], None]

_RUN_BYTES = 1 << 20  # Enough to spread the cost of a call, and still in cache to be verified.
_MAX_RUN_CHUNKS = 512  # Each takes two buffers, and `preadv` takes at most 1024.
_ONLY_CHUNK = [0]  # Of a frame whose channels are all in one.


class FrameReadError(Exception):
    """A frame could not be read, perhaps only for the moment. The frames before it were read."""

    def __init__(self, frame: int, cause: OSError) -> None:
        super().__init__(frame, cause)
        self.frame = frame
        self.cause = cause


class FrameReader(Protocol):
    """Gives the stored values of a store's frames. Any thread may call it."""

    @property
    def batch_bytes(self) -> int:
        """How many bytes of stored values are worth asking for in one call."""

    def read(
        self,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None = None,
    ) -> None:
        """Fill a contiguous `out` (frame, channel, lat, lon) with verified stored values.

        Before each read, `on_frame` is given a frame of the shard concerned, so that a stall can
        name the file. Raises DamagedShardError, or FrameReadError for a temporary fault.
        """


def open_frame_reader(
    folder: Location, layout: ShardLayout, shard_name: Callable[[int], str] | None = None
) -> FrameReader:
    """Return the reader for the shards in `folder`, which by default have Zarr's names."""
    return VerifiedReader(folder, layout, shard_name or layout.shard_name)


@dataclass(slots=True)
class _Run:
    """Chunks that follow each other both in a shard and in the output, and so make one read."""

    frame: int  # That of its first chunk.
    shard: int
    first_chunk: int  # In the shard.
    first_output: int
    count: int = 1
    error: OSError | DamagedShardError | None = None

    def leads_to(self, shard: int, chunk: int) -> bool:
        return shard == self.shard and chunk == self.first_chunk + self.count


@dataclass(frozen=True)
class VerifiedReader:
    """A `FrameReader` that reads from where the shards lie, and checks every chunk's checksum."""

    folder: Location
    layout: ShardLayout
    shard_name: Callable[[int], str]

    @property
    def batch_bytes(self) -> int:
        """How many bytes of stored values are worth asking for in one call."""
        return self.folder.batch_bytes

    def read(
        self,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None = None,
    ) -> None:
        """Fill `out` (frame, channel, lat, lon), as `FrameReader.read` describes."""
        if not out.flags.c_contiguous:
            raise ValueError("Frames are read only into contiguous arrays.")
        if self.layout.chunk_channels == 1:
            self._read_chunks(frames, channels, out, on_frame)
        elif list(channels) == list(range(self.layout.channels)):
            self._read_chunks(frames, _ONLY_CHUNK, out, on_frame)
        else:
            self._read_and_select(frames, list(channels), out, on_frame)

    def _read_and_select(
        self,
        frames: Sequence[int],
        channels: list[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None,
    ) -> None:
        """Take some channels out of chunks that hold all of them, and must be verified whole."""
        frames_at_once = max(self.batch_bytes // self.layout.chunk_bytes, 1)
        for start in range(0, len(frames), frames_at_once):
            span = slice(start, start + frames_at_once)
            whole = np.empty((len(frames[span]), *self.layout.frame_shape), self.layout.dtype)
            self._read_chunks(frames[span], _ONLY_CHUNK, whole, on_frame)
            out[span] = whole[:, channels]

    def _read_chunks(
        self,
        frames: Sequence[int],
        chunks: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None,
    ) -> None:
        """Read these chunks of each frame straight into `out`."""
        outputs = out.reshape(-1, *self.layout.chunk_shape)
        runs = self._plan_runs(frames, chunks)
        first_failed = len(outputs)

        # A run keeps its error, for raising it could leave other threads still writing to `out`.
        def read_run(run: _Run) -> None:
            nonlocal first_failed
            if run.first_output > first_failed:
                return
            if on_frame:
                on_frame(run.frame)
            shard = self.folder / self.shard_name(run.shard)
            target = outputs[run.first_output : run.first_output + run.count]
            try:
                read_chunks(shard, self.layout, run.first_chunk, target)
            except (OSError, DamagedShardError) as error:
                run.error = error
                first_failed = min(first_failed, run.first_output)

        self.folder.run_reads(read_run, runs)
        for run in runs:
            if isinstance(run.error, OSError):
                raise FrameReadError(run.frame, run.error) from run.error
            if run.error:
                raise run.error

    def _plan_runs(self, frames: Sequence[int], chunks: Sequence[int]) -> list[_Run]:
        layout = self.layout
        chunks_per_step = layout.chunks_per_step
        longest = min(_RUN_BYTES // layout.chunk_bytes, _MAX_RUN_CHUNKS)
        runs: list[_Run] = []
        for position, frame in enumerate(frames):
            shard, step = divmod(int(frame), layout.steps)
            for output, chunk in enumerate(chunks, start=position * len(chunks)):
                number = step * chunks_per_step + int(chunk)
                if runs and runs[-1].leads_to(shard, number) and runs[-1].count < longest:
                    runs[-1].count += 1
                else:
                    runs.append(_Run(int(frame), shard, number, output))
        return runs
