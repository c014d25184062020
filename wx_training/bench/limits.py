"""How fast this machine copies memory, reads its disk and feeds its GPU, in bytes a second."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from wx_catalog.errors import WxError
from wx_catalog.runtime.memory import pageable
from wx_training.stream.reading import buffers

_COPY_BYTES = 256 << 20  # For each thread: far more than any cache holds.
_DISK_THREADS = 8
_DISK_BLOCK = 4 << 20


def _rate(work: Callable[[int], int], threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        started = time.perf_counter()
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - started)


def memcpy_rate(threads: int) -> float:
    shape = (2, threads, _COPY_BYTES)
    sources, targets = np.frombuffer(pageable(int(np.prod(shape))), np.uint8).reshape(shape)
    sources[:], targets[:] = 1, 1

    def copy(thread: int) -> int:
        for _ in range(8):
            np.copyto(targets[thread], sources[thread])
        return 8 * _COPY_BYTES

    return _rate(copy, threads)


def pinned_copy_rate() -> float:
    import jax

    source = np.frombuffer(buffers.pinned(_COPY_BYTES), np.float32)
    jax.device_put(source).block_until_ready()
    return _rate(
        lambda _: sum(jax.device_put(source).block_until_ready().nbytes for _ in range(16)), 1
    )


def evict(paths: Iterable[Path]) -> None:
    """Drop files from this machine's page cache."""
    if not hasattr(os, "posix_fadvise"):
        raise WxError("This system cannot drop files from its cache, so only warm reads are timed.")
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def disk_rate(paths: Sequence[Path]) -> float:
    """The better of direct and buffered reads of whole files, from several threads."""
    rates = []
    for flag in {0, getattr(os, "O_DIRECT", 0)}:
        evict(paths)
        with suppress(OSError):  # Some file systems refuse direct reads.
            rates.append(read_rate(paths, flag))
    return max(rates)


def read_rate(paths: Sequence[Path], flag: int = 0) -> float:
    def read(thread: int) -> int:
        block, total = pageable(_DISK_BLOCK), 0
        for path in paths[thread::_DISK_THREADS]:
            with os.fdopen(os.open(path, os.O_RDONLY | flag), "rb", buffering=0) as file:
                while (size := file.readinto(block)) == _DISK_BLOCK:
                    total += size
                total += size
        return total

    return _rate(read, _DISK_THREADS)
