"""`RemoteReader`: a `FrameReader` for shards in a bucket or on a web server."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.reader import FrameCallback, FrameReadError
from wx_catalog.frames.shards import DamagedShardError, ShardLayout
from wx_catalog.remote.read_ahead import (
    AskedChunks,
    ReadAhead,
    StreamSteps,
    chunk_numbers,
    joined_ranges,
)
from wx_catalog.remote.shard_files import Bytes, ShardFile, ShardLocator
from wx_catalog.remote.spare_memory import SpareMemory
from wx_catalog.storage.threads import request_threads

_BATCH_BYTES = 64 << 20  # Enough for many requests at once.
BATCH_BYTES_IN_CACHE = 512 << 10  # Fits a core's cache, for copies of chunks that are on their way.


class RemoteReader:
    """Fetches ranges of shards, and verifies each chunk that comes. It keeps nothing on disk."""

    def __init__(self, locate: ShardLocator, layout: ShardLayout) -> None:
        self.layout = layout
        self._locate = locate
        self._start_afresh()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteReader, (self._locate, self.layout)

    @property
    def batch_bytes(self) -> int:
        """How many bytes of stored values are worth asking for in one call."""
        if self.is_reading_ahead and not self.layout.encoder.has_fixed_size:
            return BATCH_BYTES_IN_CACHE
        return _BATCH_BYTES

    @property
    def is_reading_ahead(self) -> bool:
        """Whether some stream has its chunks asked for already."""
        return any(ahead.asked for ahead in self._read_aheads())

    def read_ahead(self, steps: StreamSteps) -> Callable[[int], None]:
        """Return `ReadAhead.reach` for a stream. While that is kept, `read` uses what it gets."""
        ahead = ReadAhead(partial(self._fetch, memory=SpareMemory()), self.layout, steps)
        self._streams[:] = [weakref.ref(each) for each in (*self._read_aheads(), ahead)]
        return ahead.reach

    def shard_file(self, number: int) -> ShardFile:
        """One of the shards, which remembers its signed address and its index."""
        if self._process_id != os.getpid():
            self._start_afresh()
        if number not in self._files:
            self._files.setdefault(number, ShardFile(*self._locate(number), self.layout))
        return self._files[number]

    def read(
        self,
        frames: Sequence[int],
        channels: Sequence[int],
        out: NDArray[Any],
        on_frame: FrameCallback | None = None,
    ) -> None:
        """Fill `out` (frame, channel, lat, lon), as `FrameReader.read` describes."""
        layout = self.layout
        encoded = self.encoded_chunks(frames, channels, on_frame)
        if layout.chunk_channels == 1 or list(channels) == list(range(layout.channels)):
            for chunk, values in zip(encoded, out.reshape(-1, *layout.chunk_shape), strict=True):
                layout.encoder.decode_chunk(chunk, values)
            return
        whole = np.empty(layout.frame_shape, layout.dtype)
        for chunk, values in zip(encoded, out, strict=True):
            layout.encoder.decode_chunk(chunk, whole)
            values[...] = whole[list(channels)]

    def encoded_chunks(
        self, frames: Sequence[int], channels: Sequence[int], on_frame: FrameCallback | None = None
    ) -> Iterator[Bytes]:
        """Yield the verified chunks that hold these channels, frame by frame, as they came."""
        chunks_by_frame = chunk_numbers(self.layout, frames, channels).tolist()
        asked = self._ask_for({chunk for chunks in chunks_by_frame for chunk in chunks})
        for frame, chunks in zip(frames, chunks_by_frame, strict=True):
            if on_frame:
                on_frame(frame)
            for chunk in chunks:
                try:
                    encoded = asked[chunk].result()[chunk]
                except (OSError, DamagedShardError, CancelledError):
                    encoded = self._fetch_again(int(frame), chunk)
                yield encoded

    def _start_afresh(self) -> None:
        """Forget all requests and locks, which a forked process would wait on for ever."""
        self._files: dict[int, ShardFile] = {}
        self._streams: list[weakref.ref[ReadAhead]] = []
        self._process_id = os.getpid()

    def _read_aheads(self) -> list[ReadAhead]:
        if self._process_id != os.getpid():
            self._start_afresh()
        found = [stream() for stream in self._streams]
        return [ahead for ahead in found if ahead is not None]

    def _ask_for(self, chunks: set[int]) -> AskedChunks:
        """The request that brings each chunk: one that is under way, or else a new one."""
        asked = {}
        for ahead in self._read_aheads():
            for chunk in chunks:
                with suppress(KeyError):
                    asked[chunk] = ahead.asked[chunk]
        for span in joined_ranges(self.layout, sorted(chunks - asked.keys())):
            asked.update(dict.fromkeys(span, request_threads().submit(self._fetch, [span])))
        return asked

    def _fetch_again(self, frame: int, chunk: int) -> Bytes:
        """Fetch a chunk whose request failed, perhaps long ago, or for the sake of another."""
        try:
            return self._fetch([range(chunk, chunk + 1)])[chunk]
        except OSError as error:
            raise FrameReadError(frame, error) from error

    def _fetch(self, spans: list[range], memory: SpareMemory | None = None) -> dict[int, Bytes]:
        """Fetch runs of chunks, with one request each. All are sent before any is waited for."""
        wanted = []
        for span in spans:
            shard, first = divmod(span.start, self.layout.chunks_per_shard)
            file = self.shard_file(shard)
            wanted.append((file, first, file.edges(first, len(span))))
        size = sum(edges[-1] - edges[0] for _, _, edges in wanted)
        room = memory.take(size) if memory else np.empty(size, np.uint8)
        receivers = []
        for file, first, edges in wanted:
            size = edges[-1] - edges[0]
            receivers.append(file.ask(first, edges, room[:size]))
            room = room[size:]
        chunks: dict[int, Bytes] = {}
        for span, receive in zip(spans, receivers, strict=True):
            chunks.update(zip(span, receive(), strict=True))
        return chunks
