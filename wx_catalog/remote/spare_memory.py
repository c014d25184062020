"""Buffers for replies that are used again, as fresh pages cost more than receiving into them."""

import weakref
from collections import defaultdict, deque

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.memory import pageable

_SMALLEST_BYTES = 64 << 10  # Below this, the allocator does as well.
_MAX_SPARE_BYTES = 256 << 20  # Of each size.


class SpareMemory:
    """Lends arrays of bytes, whose memory comes back once nothing refers to them."""

    def __init__(self) -> None:
        self._by_size: dict[int, deque[memoryview]] = defaultdict(deque)

    def take(self, size: int) -> NDArray[np.uint8]:
        """An array of `size` bytes, with any content."""
        if size < _SMALLEST_BYTES:
            return np.empty(size, np.uint8)
        # Sizes are rounded up by at most a quarter, so that those of compressed chunks match.
        rounded = size + -size % (1 << (size.bit_length() - 3))
        spare = self._by_size[rounded]
        try:
            memory = spare.pop()
        except IndexError:
            memory = pageable(rounded)
        lent = np.frombuffer(memory, np.uint8)
        weakref.finalize(lent, _give_back, spare, memory).atexit = False
        return lent[:size]


def _give_back(spare: deque[memoryview], memory: memoryview) -> None:
    if len(spare) * len(memory) < _MAX_SPARE_BYTES:
        spare.append(memory)
