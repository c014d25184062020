"""Host memory that is aligned to pages."""

import mmap
from contextlib import suppress

HUGE_PAGE = 2 << 20


def pageable(size: int) -> memoryview:
    """Aligned to a page, which lets JAX on the CPU use the buffer without a copy."""
    # Linux aligns a mapping for huge pages only if its length is a multiple of one.
    length = size + -size % HUGE_PAGE if size > HUGE_PAGE else size
    memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)[:size]
