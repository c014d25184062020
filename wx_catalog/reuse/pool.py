"""The pool, which holds each shard and table segment once, however many versions share it.

A file in `pool/` is named by a hash of its content, and a store only links to it. So a version that
appends a month to forty years takes the space of that month.
"""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.inventory import POOL
from wx_catalog.storage.atomic import atomic_write, temporary_beside

# The ways in which a file system refuses a hard link.
_NO_HARD_LINK = {errno.EPERM, errno.EMLINK, errno.EXDEV, errno.ENOTSUP, errno.ENOSYS}
_BYTES_PER_WRITE = 8 << 20
_BUFFERS_PER_WRITE = 1000  # `writev` takes at most 1,024.


class Pool:
    """One dataset's files that are named by their content."""

    def __init__(self, folder: DatasetFolder) -> None:
        self.root = folder.path / POOL
        self.scratch = folder.path / "scratch"  # Emptied by each build that makes shards.

    def path(self, name: str) -> Path:
        """Where the file of this name is, or would be."""
        return self.root / name[:2] / name

    def size(self, name: str) -> int | None:
        """A file's size in bytes, or None if the pool does not hold it."""
        try:
            return self.path(name).stat().st_size
        except FileNotFoundError:
            return None

    def put(self, name: str, content: Iterable[memoryview]) -> int:
        """Write a file from consecutive buffers, all or nothing, and return its size in bytes."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        temporary = temporary_beside(self.scratch / name)
        with atomic_write(self.path(name), temporary=temporary) as file:
            return _write_in_batches(file.fileno(), content)

    def link(self, name: str, place: Path) -> None:
        """Make `place` a link to a file of the pool, and never a copy.

        Where hard links are refused it is a symbolic link, and relative, so that the catalog can
        be moved.
        """
        target = self.path(name)
        try:
            place.hardlink_to(target)
        except OSError as error:
            if error.errno not in _NO_HARD_LINK:
                raise
            place.symlink_to(os.path.relpath(target.resolve(), place.parent.resolve()))


def _write_in_batches(descriptor: int, content: Iterable[memoryview]) -> int:
    """Write many buffers in few system calls, and return their total size."""
    batch: list[memoryview] = []
    batch_start = 0
    size = 0
    for buffer in content:
        batch.append(buffer)
        size += len(buffer)
        if size - batch_start >= _BYTES_PER_WRITE or len(batch) == _BUFFERS_PER_WRITE:
            _write_and_empty(descriptor, batch)
            _start_flushing(descriptor, batch_start, size - batch_start)
            batch_start = size
    _write_and_empty(descriptor, batch)
    return size


def _write_and_empty(descriptor: int, buffers: list[memoryview]) -> None:
    """Write all of `buffers`, which one `writev` need not, and leave the list empty."""
    while buffers:
        written = os.writev(descriptor, buffers)
        while buffers and written >= len(buffers[0]):
            written -= len(buffers.pop(0))
        if written:
            buffers[0] = buffers[0][written:]


def _start_flushing(descriptor: int, start: int, size: int) -> None:
    """Have a range of bytes written to the disk in the background.

    Linux starts to write dirty pages out on this advice, and keeps them cached.
    """
    with suppress(AttributeError, OSError):
        os.posix_fadvise(descriptor, start, size, os.POSIX_FADV_DONTNEED)
