"""The pool, which holds each shard and table segment once, however many versions share it.

A file in `pool/` is named by a hash of its content, and a store only links to it. So a version that
appends a month to forty years takes the space of that month.
"""

import errno
import fcntl
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.inventory import POOL
from wx_catalog.runtime.memory import pageable
from wx_catalog.storage.atomic import sync, temporary_beside
from wx_catalog.storage.mounts import mount_under

# The ways in which a file system refuses a hard link.
_NO_HARD_LINK = {errno.EPERM, errno.EMLINK, errno.EXDEV, errno.ENOTSUP, errno.ENOSYS}
_BYTES_PER_WRITE = 8 << 20
_BLOCK_BYTES = 4096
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
            # A store has many thousands of files, and making a Path takes longer than `stat`.
            return os.stat(f"{self.root}/{name[:2]}/{name}").st_size  # noqa: PTH116
        except FileNotFoundError:
            return None

    def put(self, name: str, content: Iterable[memoryview]) -> int:
        """Write a file from consecutive buffers, all or nothing, and return its size in bytes."""
        staged, size = self.stage(content)
        self.commit(staged, name)
        sync(self.path(name).parent)
        return size

    def stage(self, content: Iterable[memoryview], *, direct: bool = False) -> tuple[Path, int]:
        """Write consecutive buffers to a file for `commit`, and return its path and its size.

        With `direct` they bypass the page cache, which `takes_direct_writes` must allow.
        """
        self.scratch.mkdir(parents=True, exist_ok=True)
        staged = temporary_beside(self.scratch / "shard")
        write = _write_directly if direct else _write_in_batches
        try:
            with staged.open("xb", buffering=0) as file:
                return staged, write(file.fileno(), content)
        except BaseException:
            staged.unlink(missing_ok=True)
            raise

    def commit(self, staged: Path, name: str) -> None:
        """Flush a staged file to the disk, and then give it its name. `sync` makes that last."""
        sync(staged)
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.replace(path)

    def sync(self, names: Iterable[str]) -> None:
        """Flush the names of these committed files to the disk."""
        for prefix in {name[:2] for name in names}:
            sync(self.root / prefix)
        sync(self.root)

    def takes_direct_writes(self) -> bool:
        """Whether the pool is on a disk of this machine that can bypass the page cache."""
        mount = mount_under(self.root)
        if mount is None or not mount.is_local_disk:
            return False
        self.scratch.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryFile(dir=self.scratch) as file:
                _write_directly(file.fileno(), [memoryview(b"trial")])
        except OSError:
            return False
        return True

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


def _write_directly(descriptor: int, content: Iterable[memoryview]) -> int:
    """Write buffers past the page cache, whose filling takes more CPU than all else in a build.

    Such writes must be whole blocks from aligned memory. Returns the total size.
    """
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT)
    aligned = pageable(_BYTES_PER_WRITE)
    room = np.frombuffer(aligned, np.uint8)  # NumPy copies without holding Python's lock.
    size = 0
    for buffer in content:
        rest = np.frombuffer(buffer, np.uint8)
        while len(rest):
            start = size % len(room)
            count = min(len(rest), len(room) - start)
            room[start : start + count] = rest[:count]
            rest = rest[count:]
            size += count
            if start + count == len(room):
                _write_and_empty(descriptor, [aligned])
    left = size % len(room)
    if left:
        _write_and_empty(descriptor, [aligned[: left + -left % _BLOCK_BYTES]])
    os.ftruncate(descriptor, size)
    return size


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
