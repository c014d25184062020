"""Host buffers that are used again, but never while anything can still see them."""

import mmap
import weakref
from collections import deque
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

HUGE_PAGE = 2 << 20


class BufferPool:
    """Fresh pages cost up to a third of a read, so keep up to `spare` buffers of one shape.

    A buffer comes back when the last reference to its array goes. Counting batches would not do:
    users keep batches, and JAX aliases a buffer on the CPU, or reads it after `device_put` returns.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, spare: int, *, pin: bool) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._count = prod(shape)
        self._allocate = pinned if pin else pageable
        self._free: deque[memoryview] = deque(maxlen=spare)

    def take(self) -> NDArray[Any]:
        try:
            memory = self._free.pop()
        except IndexError:
            memory = self._allocate(max(self._dtype.itemsize * self._count, 1))
        # NumPy makes this array the base of every view, so it outlives them all.
        lease = np.frombuffer(memory, self._dtype, self._count)
        weakref.finalize(lease, self._free.append, memory).atexit = False
        return lease.reshape(self._shape)


def pageable(size: int) -> memoryview:
    """Aligned to a page, which lets JAX on the CPU use the buffer without a copy."""
    # Linux aligns a mapping for huge pages only if its length is a multiple of one.
    length = size + -size % HUGE_PAGE if size > HUGE_PAGE else size
    memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)[:size]


def pinned(size: int) -> memoryview:
    """Memory that a GPU copies from at the full rate of its bus."""
    import cupyx

    return memoryview(cupyx.empty_pinned(size, np.uint8))
