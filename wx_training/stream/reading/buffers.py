"""Host buffers that are used again, but never while anything can still see them."""

import weakref
from collections import deque
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wx_catalog.runtime.memory import pageable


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


def pinned(size: int) -> memoryview:
    """Memory that a GPU copies from at the full rate of its bus."""
    import cupyx

    return memoryview(cupyx.empty_pinned(size, np.uint8))
