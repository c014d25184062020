"""A `Location` on a file system of this machine."""

import errno
import os
import stat
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, TypeVar

from wx_catalog.storage.ranges import read_exactly
from wx_catalog.storage.status import UNUSABLE, Entries, FileStatus

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class LocalPath:
    """A local file or folder."""

    path: Path

    batch_bytes: ClassVar[int] = 512 << 10  # Stays in a core's cache.
    reads_are_cheap: ClassVar[bool] = True
    trusts_stamps: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.name

    @property
    def parent(self) -> "LocalPath":
        """The folder that holds it."""
        return LocalPath(self.path.parent)

    @property
    def address(self) -> Path:
        """The path, for other libraries."""
        return self.path

    @property
    def local_path(self) -> Path:
        """The path, as it is on this machine."""
        return self.path

    def __truediv__(self, name: str) -> "LocalPath":
        return LocalPath(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def status(self) -> FileStatus | None:
        """The file's status: None if nothing is there, and UNUSABLE if it is no regular file."""
        try:
            result = self.path.stat()
        except FileNotFoundError:
            return UNUSABLE if self.path.is_symlink() else None
        except OSError:
            return UNUSABLE
        if not stat.S_ISREG(result.st_mode):
            return UNUSABLE
        return FileStatus(result.st_size, result.st_mtime_ns, result.st_ctime_ns, result.st_ino)

    def is_file(self) -> bool:
        """Whether a regular file is here, or a link to one."""
        return self.path.is_file()

    def entries(self) -> Entries:
        """The folder's listing, without statuses."""
        with os.scandir(self.path) as listing:
            names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in listing]
        return dict.fromkeys(names)

    def file_statuses(self, prefix: str = "") -> None:
        """None, as each file's status takes a call of its own."""

    def read_bytes(self) -> bytes:
        """The whole file."""
        return self.path.read_bytes()

    def read_range(self, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`. Raises EOFError if the file ends first."""
        with self.path.open("rb") as file:
            return read_exactly(file, start, end - start)

    def open(self, status: FileStatus) -> BinaryIO:
        """Open the file, unless its status shows that it is no regular file."""
        if status == UNUSABLE:  # Opening a pipe would wait for ever.
            self.path.stat()  # Raises the system's own reason, if there is one.
            raise OSError(errno.EINVAL, "not a regular file")
        return self.path.open("rb")

    @contextmanager
    def open_positioned(self) -> Iterator["_DescriptorReader"]:
        """Open the file once, for reads that go straight into the caller's buffers."""
        with self.path.open("rb", buffering=0) as file:
            yield _DescriptorReader(file.fileno())

    def run_reads(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call `read` on each item in turn, in this thread."""
        return [read(item) for item in items]

    def read_cached(self, read: Callable[..., Result], *arguments: Hashable) -> Result:
        """Read again each time: it is cheap, and a repair may have replaced the file."""
        return read(self, *arguments)


@dataclass(slots=True)
class _DescriptorReader:
    descriptor: int

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read_into(self, buffers: Sequence[memoryview], start: int) -> int:
        return os.preadv(self.descriptor, buffers, start)
