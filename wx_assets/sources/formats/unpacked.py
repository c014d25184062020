"""Temporary copies of the compressed members of containers, shared by all threads of a process.

HDF5 reads at scattered places, and a compressed stream can only be read from its start. So each
member is unpacked once, and every shard that needs it reads the copy.

The members of one container share one temporary file. It has no name, so not even a killed process
leaves it behind. The files of containers that are not open are removed, the least recently used
first, when there are too many or the disk gets full, and all of them soon after the last read.
"""

import errno
import os
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from rich.filesize import decimal

from wx_catalog.errors import WxError

RangeReader = Callable[[int, int], bytes]  # Gives the bytes from a start up to an end.

_MAX_CONTAINERS = 128  # Each holds a file descriptor.
_IDLE_SECONDS = 60.0
_FOLDER_FOR_LARGE_FILES = "/var/tmp"  # Many systems keep /tmp in memory.


class UnpackedMembers:
    """The members of one container that this process has unpacked or verified so far.

    Its methods take a member's content as lazy `blocks`, which are only read the first time.
    """

    def __init__(self) -> None:
        self.size = 0  # Bytes in the temporary file.
        self.users = 0  # How many tasks have the container open.
        self._file: BinaryIO | None = None
        self._spans: dict[Hashable, range] = {}  # Where each member lies in the file.
        self.listings: dict[Hashable, Any] = {}  # Of tars, which take long to list.
        self._verified: set[int] = set()
        self._lock = threading.Lock()

    def unpack_once(self, member: Hashable, size: int, blocks: Iterable[bytes]) -> RangeReader:
        """Copy a member to the temporary file, and return a reader of the copy.

        `size` is the room to make for it, which is a guess where the format does not tell.
        """
        with self._lock:
            if member not in self._spans:
                self._spans[member] = self._append(size, blocks)
            assert self._file is not None
            descriptor = self._file.fileno()
            offset = self._spans[member].start
        return lambda start, end: os.pread(descriptor, end - start, offset + start)

    def size_of(self, member: Hashable) -> int:
        """The length of a member that has been unpacked."""
        return len(self._spans[member])

    def verify_once(self, number: int, blocks: Iterable[bytes]) -> None:
        """Read through a member that needs no copy, so that `blocks` raises if it is damaged."""
        with self._lock:
            if number not in self._verified:
                for _ in blocks:
                    pass
                self._verified.add(number)

    def close(self) -> None:
        """Remove the temporary file."""
        if self._file is not None:
            self._file.close()

    def _append(self, size: int, blocks: Iterable[bytes]) -> range:
        folder = _temporary_folder()
        _shared.make_room(size, folder)
        if size > shutil.disk_usage(folder).free:
            raise _no_room(size, folder)
        offset = self.size
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
            self._file.seek(offset)  # Over what a damaged member has left.
            for block in blocks:
                unwritten = memoryview(block)
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _no_room(size, folder) from error
            raise
        self.size = self._file.tell()
        return range(offset, self.size)


class _SharedContainers:
    """The `UnpackedMembers` of each container, from the least to the most recently opened."""

    def __init__(self) -> None:
        self._containers: OrderedDict[Hashable, UnpackedMembers] = OrderedDict()
        self._lock = threading.Lock()
        self._idle_timer: threading.Timer | None = None

    def acquire(self, key: Hashable) -> UnpackedMembers:
        with self._lock:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            unpacked = self._containers.setdefault(key, UnpackedMembers())
            unpacked.users += 1
            self._containers.move_to_end(key)
            self._remove_unused_while(lambda: len(self._containers) > _MAX_CONTAINERS)
            return unpacked

    def release(self, unpacked: UnpackedMembers) -> None:
        with self._lock:
            unpacked.users -= 1
            if not any(container.users for container in self._containers.values()):
                # A timer, because a worker of a cluster is not told when a build ends.
                self._idle_timer = threading.Timer(_IDLE_SECONDS, self._remove_unused)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def make_room(self, size: int, folder: str) -> None:
        """Remove copies until, with `size` bytes more, they take no more than they leave free."""

        def is_crowded() -> bool:
            taken = sum(container.size for container in self._containers.values())
            return taken + size > shutil.disk_usage(folder).free - size

        with self._lock:
            self._remove_unused_while(is_crowded)

    def _remove_unused(self) -> None:
        with self._lock:
            self._remove_unused_while(lambda: True)

    def _remove_unused_while(self, condition: Callable[[], bool]) -> None:
        for key, unpacked in list(self._containers.items()):
            if unpacked.users:
                continue
            if not condition():
                return
            del self._containers[key]
            unpacked.close()


_shared = _SharedContainers()


@contextmanager
def unpacked_members(key: Hashable) -> Iterator[UnpackedMembers]:
    """What is unpacked of a container, kept for the whole block. `key` must change if it does."""
    unpacked = _shared.acquire(key)
    try:
        yield unpacked
    finally:
        _shared.release(unpacked)


def _temporary_folder() -> str:
    if "TMPDIR" not in os.environ and os.access(_FOLDER_FOR_LARGE_FILES, os.W_OK):
        return _FOLDER_FOR_LARGE_FILES
    return tempfile.gettempdir()


def _no_room(size: int, folder: str) -> WxError:
    return WxError(
        f"needs {decimal(size)} in {folder} to be unpacked, which has no room for it. "
        "Free some space, or name another folder in the environment variable TMPDIR"
    )
