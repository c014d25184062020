"""Temporary copies of the compressed members of containers, shared by all threads of a process.

HDF5 reads at scattered places, and a compressed stream can only be read from its start. So each
member is unpacked once, and every shard that needs it reads the copy.

The members of one container share one temporary file, and so do several containers once there are
many. It has no name, so not even a killed process leaves it behind. The copies of containers that
are not open are removed, the least recently used first, when the disk gets full, and all of them
soon after the last read.
"""

import errno
import os
import shutil
import tempfile
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.filesize import decimal

from wx_catalog.errors import WxError

RangeReader = Callable[[int, int], bytes]  # Gives the bytes from a start up to an end.

_MAX_FILES = 128  # Each holds a file descriptor.
_IDLE_SECONDS = 60.0
_FOLDER_FOR_LARGE_FILES = "/var/tmp"  # Many systems keep /tmp in memory.


class _TemporaryFile:
    """A file without a name, to which the members of one or more containers are appended."""

    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self.size = 0
        self.containers = 0  # How many keep their copies in it.
        self._lock = threading.Lock()

    def append(self, blocks: Iterable[bytes]) -> range:
        """Write the blocks at its end, and return where they lie."""
        with self._lock:
            offset = self.file.seek(self.size)  # Over what a damaged member has left.
            for block in blocks:
                unwritten = memoryview(block)
                while unwritten:
                    unwritten = unwritten[self.file.write(unwritten) :]
            self.size = self.file.tell()
            return range(offset, self.size)


class UnpackedMembers:
    """The members of one container that this process has unpacked or verified so far.

    Its methods take a member's content as lazy `blocks`, which are only read the first time.
    """

    def __init__(self) -> None:
        self.size = 0  # Bytes of its copies.
        self.users = 0  # How many tasks have the container open.
        self.temporary: _TemporaryFile | None = None  # Where its copies are.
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
            assert self.temporary is not None
            descriptor = self.temporary.file.fileno()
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

    def _append(self, size: int, blocks: Iterable[bytes]) -> range:
        folder = _temporary_folder()
        _shared.make_room(size, folder)
        if size > shutil.disk_usage(folder).free:
            raise _no_room(size, folder)
        try:
            if self.temporary is None:
                self.temporary = _shared.assign_file(folder)
            span = self.temporary.append(blocks)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _no_room(size, folder) from error
            raise
        self.size += len(span)
        return span


class _SharedContainers:
    """The `UnpackedMembers` of each container, from the least to the most recently opened."""

    def __init__(self) -> None:
        self._containers: OrderedDict[Hashable, UnpackedMembers] = OrderedDict()
        self._files: deque[_TemporaryFile] = deque()
        self._users = 0  # Of all containers.
        self._lock = threading.Lock()
        self._idle_timer: threading.Timer | None = None

    def acquire(self, key: Hashable) -> UnpackedMembers:
        with self._lock:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            unpacked = self._containers.setdefault(key, UnpackedMembers())
            unpacked.users += 1
            self._users += 1
            self._containers.move_to_end(key)
            return unpacked

    def release(self, unpacked: UnpackedMembers) -> None:
        with self._lock:
            unpacked.users -= 1
            self._users -= 1
            if not self._users:
                # A timer, because a worker of a cluster is not told when a build ends.
                self._idle_timer = threading.Timer(_IDLE_SECONDS, self._remove_unused)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def assign_file(self, folder: str) -> _TemporaryFile:
        """A file for one more container: a new one, or when there are many, each in its turn."""
        with self._lock:
            if len(self._files) < _MAX_FILES:
                self._files.append(_TemporaryFile(folder))
            else:
                self._files.rotate(-1)
            self._files[-1].containers += 1
            return self._files[-1]

    def make_room(self, size: int, folder: str) -> None:
        """Remove copies until, with `size` bytes more, they take no more than they leave free."""

        def is_crowded() -> bool:
            taken = sum(temporary.size for temporary in self._files)
            return taken + size > shutil.disk_usage(folder).free - size

        with self._lock:
            if is_crowded():  # Spares a pass over thousands of containers.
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
            if unpacked.temporary is not None:
                self._leave(unpacked.temporary)

    def _leave(self, temporary: _TemporaryFile) -> None:
        temporary.containers -= 1
        if not temporary.containers:
            self._files.remove(temporary)
            temporary.file.close()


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
