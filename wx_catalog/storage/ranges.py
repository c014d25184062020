"""Between ranges of bytes and file objects: each can be read through the other."""

import io
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, BinaryIO

BLOCK_BYTES = 1 << 20
_CACHED_BLOCKS = 32
_MAX_FETCHED_BYTES = 32 << 20

Fetch = Callable[[int, int], bytes]  # Gives the bytes from a start up to an end.


def read_exactly(file: BinaryIO, start: int, size: int) -> bytes:
    """Read `size` bytes from position `start`, or raise EOFError."""
    file.seek(start)
    content = file.read(size)
    if len(content) != size:
        raise EOFError("it is cut short")
    return content


class SeekableFile(io.RawIOBase):
    """A read-only file of a known size. A subclass supplies `readinto`."""

    def __init__(self, name: str, size: int) -> None:
        self.name = name
        self.size = size
        self._position = 0

    def readable(self) -> bool:
        """True: it can be read."""
        return True

    def seekable(self) -> bool:
        """True: it can be read at any position."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position, which fetches nothing."""
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        self._position = min(origins[whence] + offset, sys.maxsize)
        return self._position


class RangeFile(SeekableFile):
    """A seekable file whose bytes come from a function that fetches a range.

    Small reads, such as those of a header, share whole blocks that are fetched once.
    """

    def __init__(self, name: str, size: int, fetch: Fetch) -> None:
        def fetch_block(number: int) -> bytes:
            start = number * BLOCK_BYTES
            return fetch(start, min(start + BLOCK_BYTES, size))

        super().__init__(name, size)
        self._fetch = fetch
        self._fetch_block = lru_cache(_CACHED_BLOCKS)(fetch_block)

    @classmethod
    def open(cls, name: str, size: int, fetch: Fetch) -> BinaryIO:
        """Make such a file with a buffer, as the built-in `open` gives."""
        return io.BufferedReader(cls(name, size, fetch))

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, as far as the file goes. Raises EOFError if a fetch falls short."""
        out = memoryview(buffer).cast("B")
        wanted = max(min(len(out), self.size - self._position), 0)
        filled = 0
        for part in self._parts(self._position, self._position + wanted):
            out[filled : filled + len(part)] = part
            filled += len(part)
        if filled != wanted:
            raise EOFError("it is cut short")
        self._position += filled
        return filled

    def _parts(self, start: int, end: int) -> Iterator[bytes | memoryview]:
        if end - start >= 2 * BLOCK_BYTES:
            for first in range(start, end, _MAX_FETCHED_BYTES):
                yield self._fetch(first, min(first + _MAX_FETCHED_BYTES, end))
        elif start < end:
            for first in range(start - start % BLOCK_BYTES, end, BLOCK_BYTES):
                block = memoryview(self._fetch_block(first // BLOCK_BYTES))
                yield block[max(start - first, 0) : end - first]
