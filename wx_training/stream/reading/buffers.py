"""The host memory that batches are read into: used again, but never while it can be seen."""

import threading
from collections import deque
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wx_catalog.runtime.memory import pageable
from wx_training.stream.reading.finalizers import when_dropped


class BufferPool:
    """Buffers of one shape, of which up to `spare` are kept for reuse.

    Fresh pages cost up to a third of a read, which is why they are kept.

    A buffer comes back when the last reference to its array goes. Counting batches would not do:
    users keep batches, and JAX aliases a buffer on the CPU, or reads it after `device_put` returns.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, spare: int) -> None:
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._count = prod(shape)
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

    def close(self) -> None:
        """Let go of the spare buffers, and keep none of those that are still in use."""
        spares, self._free = self._free, deque(maxlen=0)
        spares.clear()

    def _allocate(self, size: int) -> memoryview:
        return pageable(size)


class PinnedPool(BufferPool):
    """A pool of page-locked memory, for the GPU that CUDA knows by the number `gpu`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, spare: int, gpu: int) -> None:
        super().__init__(shape, dtype, spare)
        self._gpu = gpu

    def close(self) -> None:
        """Unlock the spare buffers, on a thread of its own, so that the caller's keeps its GPU."""
        thread = threading.Thread(target=self._close_on_gpu)
        thread.start()
        thread.join()

    def _close_on_gpu(self) -> None:
        if self._free:
            use_gpu(self._gpu)
            super().close()

    def _allocate(self, size: int) -> memoryview:
        use_gpu(self._gpu)
        return pinned(size)


def use_gpu(number: int) -> None:
    """Have this thread call CUDA on one GPU from now on.

    A thread starts on GPU 0, and so would `with Device(...)` end, which takes memory on that one.
    """
    import cupy

    cupy.cuda.Device(number).use()


def pinned(size: int) -> memoryview:
    """Return page-locked memory, which a GPU copies from at the full rate of its bus.

    It is not from CuPy's pool, which would round its size up to a power of two and never free it.
    """
    import cupy

    memory = cupy.cuda.PinnedMemory(size, cupy.cuda.runtime.hostAllocPortable)
    return memoryview(cupy.cuda.PinnedMemoryPointer(memory, 0))
