"""Fetching the chunks of a stream's coming batches, long before they are read.

A request takes tens of milliseconds, in which a stream could use many batches. As their order is
known, hundreds of requests can be under way at once, and chunks that lie side by side share one.
A chunk is known here by its number in the whole store, counted through frames and then channels.
"""

import resource
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.shards import ShardLayout
from wx_catalog.remote.shard_files import Bytes
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.storage.threads import request_threads

# From a step to the frames that its batch reads, with the channels that it takes of each lot.
BatchNeeds = Callable[[int], Sequence[tuple[NDArray[np.int64], Sequence[int]]]]
FetchChunks = Callable[[list[range]], dict[int, Bytes]]
AskedChunks = dict[int, Future[dict[int, Bytes]]]  # For each chunk, the fetch that brings it.

_MAX_IN_FLIGHT = 256
_MAX_THREADS = 128
_MAX_REQUEST_BYTES = 8 << 20  # Longer ranges gain nothing, and leave connections idle.
# Waking a thread costs as much as a small reply, so one sends several such requests together.
_MAX_REQUESTS_TOGETHER = 16
_MAX_BYTES_TOGETHER = 4 << 20
# Beyond the batches under way, it stops at the first of these three limits.
_MAX_BYTES_AHEAD = 256 << 20
_MAX_REQUESTS_AHEAD = 256
_MAX_BATCHES_AHEAD = 128


class _AskedBatch(NamedTuple):
    """The chunks of one batch, and how much had been asked for before it."""

    step: int
    chunks: list[int]
    bytes_before: int
    requests_before: int


class StreamSteps(NamedTuple):
    """The batches that a stream will read."""

    needs: BatchNeeds
    first: int
    stop: int | None  # None if there is no end.
    batches_ahead: int  # Those that it has under way, beside the one that it waits for.
    is_busy: Callable[[], bool] = lambda: False  # Whether to look no further ahead for now.


class ReadAhead:
    """The chunks that are asked for on behalf of one stream. Dropping it ends the requests."""

    def __init__(self, fetch: FetchChunks, layout: ShardLayout, steps: StreamSteps) -> None:
        self.asked: AskedChunks = {}
        self._fetch = fetch
        self._layout = layout
        self._steps = steps
        self._next_step = steps.first
        self._batches: deque[_AskedBatch] = deque()
        self._last_use: dict[int, int] = {}
        self._bytes = 0
        self._requests = 0
        self._max_bytes = min(_MAX_BYTES_AHEAD, usable_memory() // 32)
        self._max_batch_bytes = usable_memory() // 4 // (steps.batches_ahead + 2)
        self._threads = request_threads("read ahead", _thread_count(layout))
        self._lock = threading.Lock()

    def reach(self, step: int) -> None:
        """Note that this step's batch is about to be read: drop old chunks, and ask for more."""
        with self._lock:
            while self._batches and self._batches[0].step < step - self._steps.batches_ahead:
                self._drop(self._batches.popleft())
            while self._next_step != self._steps.stop and self._is_due(step):
                self._ask(self._next_step)
                self._next_step += 1

    def _is_due(self, step: int) -> bool:
        """Whether the next batch should be asked for, now that `step` is being read."""
        lead = self._next_step - step
        if lead <= 0:
            return True
        # The lead grows with use, so that a look at one batch fetches little more.
        if lead > min(4 * (step - self._steps.first), _MAX_BATCHES_AHEAD):
            return False
        if lead == 1:
            return True
        if self._steps.is_busy():
            return False
        first_ahead = self._batches[max(1 - lead, -len(self._batches))]
        has_memory = self._bytes - first_ahead.bytes_before < self._max_bytes
        return has_memory and self._requests - first_ahead.requests_before < _MAX_REQUESTS_AHEAD

    def _ask(self, step: int) -> None:
        chunks: set[int] = set()
        for frames, channels in self._steps.needs(step):
            chunks.update(chunk_numbers(self._layout, frames, channels).ravel().tolist())
        if len(chunks) * self._layout.chunk_bytes > self._max_batch_bytes:
            chunks.clear()  # It is fetched piece by piece as it is read.
        self._batches.append(_AskedBatch(step, list(chunks), self._bytes, self._requests))
        self._last_use.update(dict.fromkeys(chunks, step))
        new_chunks = sorted(chunk for chunk in chunks if chunk not in self.asked)
        for spans in _sent_together(self._layout, joined_ranges(self._layout, new_chunks)):
            fetch = self._threads.submit(_fetch_if_wanted, weakref.ref(self), self._fetch, spans)
            self.asked.update(dict.fromkeys(chain(*spans), fetch))
            self._requests += len(spans)
        self._bytes += len(new_chunks) * self._layout.chunk_bytes

    def _drop(self, batch: _AskedBatch) -> None:
        for chunk in batch.chunks:
            if self._last_use[chunk] == batch.step:
                del self._last_use[chunk]
                del self.asked[chunk]


def chunk_numbers(
    layout: ShardLayout, frames: Sequence[int] | NDArray[np.int64], channels: Sequence[int]
) -> NDArray[np.int64]:
    """The chunks (frame, chunk) that hold these channels: one for each, or one for all."""
    in_frame = channels if layout.chunk_channels == 1 else [0]
    firsts = np.asarray(frames, np.int64).reshape(-1, 1) * layout.chunks_per_step
    return firsts + np.asarray(in_frame, np.int64)


def joined_ranges(layout: ShardLayout, chunks: list[int]) -> Iterator[range]:
    """Join ascending chunks into the runs that one request each can fetch."""
    if not chunks:
        return
    longest = max(_MAX_REQUEST_BYTES // layout.chunk_bytes, 1)
    per_shard = layout.chunks_per_shard
    start = stop = chunks[0]
    for chunk in chunks:
        if stop > start and (chunk != stop or chunk % per_shard == 0 or stop - start == longest):
            yield range(start, stop)
            start = chunk
        stop = chunk + 1
    yield range(start, stop)


def _thread_count(layout: ShardLayout) -> int:
    """How many threads keep to the limit on requests in flight, each of which has a socket open."""
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    in_flight = _MAX_IN_FLIGHT if open_files < 0 else min(_MAX_IN_FLIGHT, open_files // 4)
    per_thread = min(max(_MAX_BYTES_TOGETHER // layout.chunk_bytes, 1), _MAX_REQUESTS_TOGETHER)
    return min(max(in_flight // per_thread, 1), _MAX_THREADS)


def _sent_together(layout: ShardLayout, spans: Iterator[range]) -> Iterator[list[range]]:
    """Divide requests into the groups that one thread each sends. A large one goes alone."""
    group: list[range] = []
    for span in spans:
        size = sum(map(len, [*group, span])) * layout.chunk_bytes
        if group and (size > _MAX_BYTES_TOGETHER or len(group) == _MAX_REQUESTS_TOGETHER):
            yield group
            group = []
        group.append(span)
    if group:
        yield group


def _fetch_if_wanted(
    owner: weakref.ref[ReadAhead], fetch: FetchChunks, spans: list[range]
) -> dict[int, Bytes]:
    if owner() is None:
        raise CancelledError
    return fetch(spans)
