"""Getting a shard's bytes to an address, in each of the ways that `access` names."""

import mmap
import os

from wx_catalog.runtime.compiled import compiled
from wx_catalog.runtime.memory import HUGE_PAGE
from wx_training.stream.reading import native
from wx_training.stream.reading.access import ALIGNMENT, DIRECT

_PAGE = mmap.PAGESIZE
_SHARED, _READABLE = mmap.MAP_SHARED, mmap.PROT_READ
_PREFER_HUGE, _POPULATE = 14, 22  # Linux's advice numbers. The last is from 5.14.
_BUFFERED = os.O_RDONLY | os.O_CLOEXEC
_UNBUFFERED = _BUFFERED | getattr(os, "O_DIRECT", 0)
_FROM_END = os.SEEK_END


@compiled()
def open_shard(folder: int, name: int, access: int) -> int:
    return native.open_at(folder, name, _UNBUFFERED if access == DIRECT else _BUFFERED)


@compiled()
def read(file: int, position: int, size: int, scratch: int, access: int) -> int:
    """The address in `scratch` that now holds these bytes, or 0.

    They lie at the same place in a page as in the file, which direct reads need and copies like.
    """
    lead = position % ALIGNMENT
    start, end = (
        (0, lead + size + -(lead + size) % ALIGNMENT) if access == DIRECT else (lead, lead + size)
    )
    while start < lead + size:
        count = native.read_at(file, scratch + start, end - start, position - lead + start)
        if count <= 0:
            return 0
        start += count
    return scratch + lead


@compiled()
def load_mapped(file: int, position: int, size: int) -> int:
    """The address of these bytes, mapped and all in memory, or 0. Pass it to `unmap` after use.

    Loading them here turns a failed read into a result, where touching them would raise SIGBUS.
    """
    if native.seek(file, 0, _FROM_END) < position + size:
        return 0
    lead, length = _span(position, size)
    base = native.map_file(0, length, _READABLE, _SHARED, file, position - lead)
    if base == -1:
        return 0
    native.advise(base, length, _PREFER_HUGE)
    skipped = lead - lead % _PAGE
    if native.advise(base + skipped, lead + size - skipped, _POPULATE) != 0:
        native.unmap(base, length)
        return 0
    return base + lead


@compiled()
def unmap(address: int, position: int, size: int) -> None:
    if address:
        lead, length = _span(position, size)
        native.unmap(address - lead, length)


@compiled()
def _span(position: int, size: int) -> tuple[int, int]:
    """Whole huge pages around some bytes, each of which takes one page table entry."""
    lead = position % HUGE_PAGE
    return lead, lead + size + -(lead + size) % HUGE_PAGE
