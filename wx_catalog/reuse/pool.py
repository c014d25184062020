"""Files named by their content, which every version that holds them links to."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.storage.atomic import atomic_write, temporary_beside

_NO_HARD_LINK = {errno.EPERM, errno.EMLINK, errno.EXDEV, errno.ENOTSUP, errno.ENOSYS}
_WRITE_BYTES = 8 << 20
_MOST_BUFFERS = 1000  # `writev` takes 1,024.


class Pool:
    def __init__(self, folder: DatasetFolder) -> None:
        self.root = folder.path / "pool"
        self.scratch = folder.path / "scratch"  # Emptied by each build that makes shards.

    def path(self, name: str) -> Path:
        return self.root / name[:2] / name

    def size(self, name: str) -> int | None:
        try:
            return self.path(name).stat().st_size
        except FileNotFoundError:
            return None

    def put(self, name: str, content: Iterable[memoryview]) -> int:
        """Returns the file's size."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        with atomic_write(self.path(name), temporary=temporary_beside(self.scratch / name)) as file:
            waiting, done, total = [], 0, 0
            for buffer in content:
                waiting.append(buffer)
                total += len(buffer)
                if total - done >= _WRITE_BYTES or len(waiting) == _MOST_BUFFERS:
                    _write_all(file.fileno(), waiting)
                    _start_flushing(file.fileno(), done, total - done)
                    done = total
            _write_all(file.fileno(), waiting)
        return total

    def link(self, name: str, place: Path) -> None:
        """A hard link, else a relative symbolic one, so that the catalog can move. Never a copy."""
        try:
            place.hardlink_to(self.path(name))
        except OSError as error:
            if error.errno not in _NO_HARD_LINK:
                raise
            place.symlink_to(os.path.relpath(self.path(name).resolve(), place.parent.resolve()))


def _write_all(file: int, buffers: list[memoryview]) -> None:
    """Empties `buffers`."""
    while buffers:
        written = os.writev(file, buffers)
        while buffers and written >= len(buffers[0]):
            written -= len(buffers.pop(0))
        if written:
            buffers[0] = buffers[0][written:]


def _start_flushing(file: int, start: int, size: int) -> None:
    """Linux starts to write dirty pages out on this advice, and keeps them cached."""
    with suppress(AttributeError, OSError):
        os.posix_fadvise(file, start, size, os.POSIX_FADV_DONTNEED)
