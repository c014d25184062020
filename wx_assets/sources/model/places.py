"""The same few operations on a local path and on a URL."""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

from wx_catalog.hashing import digest
from wx_catalog.storage.client import Entries, FileStatus
from wx_catalog.storage.url import Url, at_once

Place = Path | Url

UNUSABLE = FileStatus(0, 0)  # Of what is there, but is no readable file.
_BLOCK = 1 << 20
_REMOTE_BLOCK = 32 << 20


def status_of(place: Place) -> FileStatus | None:
    """None if nothing is there."""
    if isinstance(place, Url):
        return place.status()
    try:
        found = place.stat()
    except OSError as error:
        is_gone = isinstance(error, FileNotFoundError) and not place.is_symlink()
        return None if is_gone else UNUSABLE
    if not stat.S_ISREG(found.st_mode):
        return UNUSABLE
    return FileStatus(found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def statuses_of(places: list[Any]) -> list[FileStatus | None]:
    is_remote = any(isinstance(place, Url) for place in places[:1])
    return at_once(status_of, places) if is_remote else [*map(status_of, places)]


def joint_status(salt: Any, statuses: Iterable[FileStatus | None]) -> FileStatus:
    each = list(statuses)
    there = [status for status in each if status]
    stamp = digest([salt, [status and status[:3] for status in each]], 32)
    return FileStatus(
        sum(status.size for status in there),
        stamp if all(status.stamp != "" for status in there) else "",
        max((status.changed for status in there), default=0),
    )


def entries_of(folder: Place) -> Entries:
    if isinstance(folder, Url):
        return folder.entries()
    with os.scandir(folder) as entries:
        return {entry.name + "/" * entry.is_dir(): None for entry in entries}


def open_binary(place: Place, status: FileStatus) -> BinaryIO:
    if isinstance(place, Url):
        return RangeFile.open(str(place), status.size, place.read_range)
    if status == UNUSABLE:
        place.stat()
        raise OSError(errno.EINVAL, "not a regular file")
    return place.open("rb")


def hash_of(place: Place, status: FileStatus, advance: Callable[[int], None]) -> str:
    hasher = xxhash.xxh3_128()
    most = _REMOTE_BLOCK if isinstance(place, Url) else _BLOCK // 2
    block = memoryview(bytearray(min(status.size + 1, most)))
    with open_binary(place, status) as file:
        while size := file.readinto(block):  # type: ignore[attr-defined]
            hasher.update(block[:size])
            advance(size)
    return hasher.hexdigest()


def read_exactly(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    if len(content := file.read(size)) != size:
        raise EOFError("it is cut short")
    return content


class RangeFile(io.RawIOBase):
    """A file whose bytes come from a function of a range. Small reads share whole blocks."""

    def __init__(self, name: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self.name, self._size, self._at, self._fetch = name, size, 0, fetch
        self._block = lru_cache(32)(lambda n: fetch(n * _BLOCK, min((n + 1) * _BLOCK, size)))

    @classmethod
    def open(cls, name: str, size: int, fetch: Callable[[int, int], bytes]) -> BinaryIO:
        return io.BufferedReader(cls(name, size, fetch))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = min(offset + (0, self._at, self._size)[whence], sys.maxsize)
        return self._at

    def readinto(self, buffer: Any) -> int:
        out, done = memoryview(buffer).cast("B"), 0
        wanted = max(min(len(out), self._size - self._at), 0)
        for part in self._parts(self._at, self._at + wanted):
            out[done : (done := done + len(part))] = part
        if done != wanted:
            raise EOFError("it is cut short")
        self._at += done
        return done

    def _parts(self, start: int, end: int) -> Iterator[bytes | memoryview]:
        if end - start >= 2 * _BLOCK:
            for at in range(start, end, _REMOTE_BLOCK):
                yield self._fetch(at, min(at + _REMOTE_BLOCK, end))
        elif start < end:
            for at in range(start - start % _BLOCK, end, _BLOCK):
                yield memoryview(self._block(at // _BLOCK))[max(start - at, 0) : end - at]
