"""How many bytes a second this machine copies, reads from a disk or a server, or feeds its GPU.

No stream can be faster than the one of these that it depends on, so benchmarks show it alongside.
"""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

from wx_catalog.errors import WxError
from wx_catalog.runtime.memory import pageable
from wx_catalog.storage.direct import RangeFetcher
from wx_catalog.storage.location import Location
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url
from wx_training.stream.reading import buffers

_COPY_BYTES = 256 << 20  # For each thread: far more than any cache holds.
_MEMORY_COPIES = 8
_GPU_COPIES = 16
_DISK_THREADS = 8
_DISK_BLOCK_BYTES = 4 << 20
_FETCH_THREADS = 16
_FETCH_BYTES = 64 << 20


def memcpy_rate(threads: int) -> float:
    """Measure how fast this many threads together copy memory."""
    shape = (2, threads, _COPY_BYTES)
    memory = np.frombuffer(pageable(prod(shape)), np.uint8).reshape(shape)
    memory[:] = 1  # Touch every page before the clock starts.
    sources, targets = memory

    def copy(thread: int) -> int:
        for _ in range(_MEMORY_COPIES):
            np.copyto(targets[thread], sources[thread])
        return _MEMORY_COPIES * _COPY_BYTES

    return _rate(copy, threads)


def pinned_copy_rate() -> float:
    """Measure how fast pinned host memory is copied to the GPU."""
    import jax

    source = np.frombuffer(buffers.pinned(_COPY_BYTES), np.float32)
    jax.device_put(source).block_until_ready()  # The first copy also starts the device.

    def copy(thread: int) -> int:
        for _ in range(_GPU_COPIES):
            jax.device_put(source).block_until_ready()
        return _GPU_COPIES * _COPY_BYTES

    return _rate(copy, threads=1)


def disk_rate(paths: Sequence[Path]) -> float:
    """Measure how fast whole files come from the disk, by the better of direct and cached reads."""
    rates = []
    for flag in {0, getattr(os, "O_DIRECT", 0)}:
        evict(paths)
        with suppress(OSError):  # Some file systems refuse direct reads.
            rates.append(read_rate(paths, flag))
    return max(rates)


def read_rate(paths: Sequence[Path], flag: int = 0) -> float:
    """Measure how fast several threads read whole files, opened with a further `flag`."""

    def read(thread: int) -> int:
        block = pageable(_DISK_BLOCK_BYTES)
        return sum(_read_through(path, flag, block) for path in paths[thread::_DISK_THREADS])

    return _rate(read, _DISK_THREADS)


def request_rate(shards: Sequence[Location]) -> float:
    """Measure how fast several threads fetch some whole remote files."""
    urls = [shard for shard in shards if isinstance(shard, Url)][:_FETCH_THREADS]
    sizes = [status.size if status else 0 for status in request_threads().map(Url.status, urls)]

    def fetch(thread: int) -> int:
        size = min(sizes[thread], _FETCH_BYTES)
        return RangeFetcher(urls[thread]).read_into(pageable(size), 0)

    return _rate(fetch, len(urls))


def evict(paths: Iterable[Path]) -> None:
    """Drop files from this machine's page cache."""
    if not hasattr(os, "posix_fadvise"):
        raise WxError("This system cannot drop files from its cache, so only warm reads are timed.")
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_through(path: Path, flag: int, block: memoryview) -> int:
    """Read a file to its end, one block at a time, and return its size."""
    total = 0
    with os.fdopen(os.open(path, os.O_RDONLY | flag), "rb", buffering=0) as file:
        while True:
            size = file.readinto(block)
            total += size
            if size < len(block):
                return total


def _rate(work: Callable[[int], int], threads: int) -> float:
    """Time `work` on each thread. It takes the thread's number, and returns the bytes it moved."""
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        total = sum(pool.map(work, range(threads)))
        return total / (time.perf_counter() - started)
