"""The host memory that batches are read into: used again, but never while it can be seen."""

from collections import deque
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wx_catalog.runtime.memory import pageable
from wx_training.stream.reading.finalizers import when_dropped


class BufferPool:
    """Buffers of one shape, of which up to `spare` are kept for reuse. `pin` is for a GPU.

    Fresh pages cost up to a third of a read, which is why they are kept.

    A buffer comes back when the last reference to its array goes. Counting batches would not do:
    users keep batches, and JAX aliases a buffer on the CPU, or reads it after `device_put` returns.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, spare: int, *, pin: bool) -> None:
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._count = prod(shape)
        self._allocate = pinned if pin else pageable
        self._free: deque[memoryview] = deque(maxlen=spare)

    def take(self) -> NDArray[Any]:
        """Return an array to fill. It may still hold an earlier batch."""
        try:
            memory = self._free.pop()
        except IndexError:
            memory = self._allocate(max(self._dtype.itemsize * self._count, 1))
        # NumPy makes this array the base of every view, so it outlives them all.
        lease = np.frombuffer(memory, self._dtype, self._count)
        when_dropped(lease, self._free.append, memory)
        return lease.reshape(self._shape)


def pinned(size: int) -> memoryview:
    """Return page-locked memory, which a GPU copies from at the full rate of its bus."""
    import cupyx

    return memoryview(cupyx.empty_pinned(size, np.uint8))
