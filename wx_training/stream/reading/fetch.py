"""The kernel's file operations: getting a shard's bytes into memory, by reading or by mapping.

Files are descriptors and addresses are integers. A failure is a result, and no exception.
"""

import mmap
import os

from numba import types

from wx_catalog.runtime.memory import HUGE_PAGE
from wx_training.stream.reading import native
from wx_training.stream.reading.access import ALIGNMENT, DIRECT
from wx_training.stream.reading.addresses import load_uint8
from wx_training.stream.reading.native import kernel_part

_PAGE = mmap.PAGESIZE
_SHARED = mmap.MAP_SHARED
_READABLE = mmap.PROT_READ
_PREFER_HUGE = 14  # Linux's MADV_HUGEPAGE.
_POPULATE = 22  # Linux's MADV_POPULATE_READ, from 5.14.
_SHARED_IN_PLACE = _SHARED | 0x10  # With MAP_FIXED.
_BUFFERED = os.O_RDONLY | os.O_CLOEXEC
_UNBUFFERED = _BUFFERED | getattr(os, "O_DIRECT", 0)
_FROM_END = os.SEEK_END
_pages_in_memory = types.ExternalFunction("mincore", types.intc(types.intp, types.intp, types.intp))


@kernel_part
def open_shard(path: int, access: int) -> int:
    """Open the file whose absolute path is the C string at `path`. Negative on failure."""
    return native.open_at(-1, path, _UNBUFFERED if access == DIRECT else _BUFFERED)


@kernel_part
def file_size(file: int) -> int:
    """Return the size of an open file. Negative on failure."""
    return native.seek(file, 0, _FROM_END)


@kernel_part
def is_in_page_cache(file: int, position: int, scratch: int) -> bool:
    """Return whether a byte of a file is in memory. It starts no read, and touches no page."""
    page = native.map_file(0, _PAGE, _READABLE, _SHARED, file, position - position % _PAGE)
    if page == -1:
        return False
    is_known = _pages_in_memory(page, _PAGE, scratch) == 0
    native.unmap(page, _PAGE)
    return is_known and load_uint8(scratch) & 1 == 1


@kernel_part
def read(file: int, position: int, size: int, scratch: int, access: int) -> int:
    """Read `size` bytes from `position`. Return their address in `scratch`, or 0 on failure.

    They lie at the same place in a page as in the file, which direct reads need and copies like.
    """
    lead = position % ALIGNMENT
    start, end = lead, lead + size  # In `scratch`.
    if access == DIRECT:
        start, end = 0, _round_up(end, ALIGNMENT)
    while start < lead + size:
        count = native.read_at(file, scratch + start, end - start, position - lead + start)
        if count <= 0:
            return 0
        start += count
    return scratch + lead


@kernel_part
def load_mapped(file: int, position: int, size: int) -> int:
    """Map these bytes and load them all. Return their address, for `unmap`, or 0 on failure.

    Loading them here turns a failed read into a result, where touching them would raise SIGBUS.
    """
    if file_size(file) < position + size:
        return 0
    lead, length = _huge_pages_around(position, size)
    base = native.map_file(0, length, _READABLE, _SHARED, file, position - lead)
    if base == -1:
        return 0
    native.advise(base, length, _PREFER_HUGE)
    if not load_pages(base + lead, size):
        native.unmap(base, length)
        return 0
    return base + lead


@kernel_part
def map_shard(file: int, room: int, size: int) -> bool:
    """Map a file over the reserved addresses from `room`. Return whether that succeeded.

    Two threads may do so at once, as the second mapping takes the first one's place.
    """
    if native.map_file(room, size, _READABLE, _SHARED_IN_PLACE, file, 0) != room:
        return False
    native.advise(room, size, _PREFER_HUGE)
    return True


@kernel_part
def load_pages(address: int, size: int) -> bool:
    """Load the pages of some mapped bytes. False if one is past the file's end, or fails."""
    lead = address % _PAGE
    return bool(native.advise(address - lead, lead + size, _POPULATE) == 0)


@kernel_part
def unmap(address: int, position: int, size: int) -> None:
    """Undo `load_mapped`, unless that failed."""
    if address:
        lead, length = _huge_pages_around(position, size)
        native.unmap(address - lead, length)


@kernel_part
def _huge_pages_around(position: int, size: int) -> tuple[int, int]:
    """Return how far into its huge page `position` lies, and the length of all pages touched.

    A whole huge page takes just one page table entry.
    """
    lead = position % HUGE_PAGE
    return lead, _round_up(lead + size, HUGE_PAGE)


@kernel_part
def _round_up(size: int, unit: int) -> int:
    return size + -size % unit
