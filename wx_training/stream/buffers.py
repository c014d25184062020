"""Host buffers that are used again, but never while anything can still see them."""

import mmap
import weakref
from collections import deque
from contextlib import suppress
from math import prod

import numpy as np
from numpy.typing import NDArray


class BufferPool:
    """Fresh pages cost up to a third of a read, so keep up to `spare` buffers of one shape.

    A buffer comes back when the last reference to its array goes. Counting batches would not do:
    users keep batches, and JAX aliases a buffer on the CPU, or reads it after `device_put` returns.
    """

    def __init__(self, shape: tuple[int, ...], spare: int) -> None:
        self._shape = shape
        self._count = prod(shape)
        self._free: deque[mmap.mmap] = deque(maxlen=spare)

    def take(self) -> NDArray[np.float32]:
        try:
            memory = self._free.pop()
        except IndexError:
            memory = _allocate(4 * self._count)
        # NumPy makes this array the base of every view, so it outlives them all.
        lease = np.frombuffer(memory, np.float32, self._count)
        weakref.finalize(lease, self._free.append, memory).atexit = False
        return lease.reshape(self._shape)


def _allocate(size: int) -> mmap.mmap:
    """Aligned to a page, which lets JAX on the CPU use the buffer without a copy."""
    memory = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
