"""Host memory that is aligned to pages."""

import mmap
from contextlib import suppress

HUGE_PAGE = 2 << 20  # Bytes.


def pageable(size: int) -> memoryview:
    """Allocate `size` bytes of ordinary (not pinned) memory, in huge pages where possible.

    It starts on a page boundary, which lets JAX on the CPU use the buffer without a copy.
    """
    length = size
    if size > HUGE_PAGE:
        # Linux aligns a mapping for huge pages only if its length is a multiple of one.
        length += -size % HUGE_PAGE
    memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)[:size]
