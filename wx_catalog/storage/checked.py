"""Reading a remote file without an ETag or a modification time, and failing if it changes.

Nothing but its bytes shows that such a file was replaced. So each block's hash is noted while the
file is fingerprinted, and each block that is read later is compared with it.
"""

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import xxhash

from wx_catalog.storage.location import Location
from wx_catalog.storage.ranges import BLOCK_BYTES, RangeFile
from wx_catalog.storage.status import FileStatus

_HASHED_AT_ONCE = 32 * BLOCK_BYTES


class BlockHashes(NamedTuple):
    """The hashes of one state of a file."""

    whole: str  # As `content_hash` gives it.
    blocks: list[int]

    @classmethod
    def of(
        cls, location: Location, status: FileStatus, advance: Callable[[int], None]
    ) -> "BlockHashes":
        """Read the whole file. `advance` is told the size of each part that is read."""
        hasher = xxhash.xxh3_128()
        blocks = []
        with location.open(status) as file:
            while content := file.read(min(_HASHED_AT_ONCE, status.size)):
                hasher.update(content)
                blocks += _block_hashes(content)
                advance(len(content))
        return cls(hasher.hexdigest(), blocks)


class CheckedReader:
    """Reads a file, and checks each block against the hash that it had before."""

    def __init__(self, location: Location, size: int, hashes: BlockHashes) -> None:
        self.saw_change = False  # Kept here, as a library may swallow the error of a read.
        self._location = location
        self._size = size
        self._hashes = hashes

    def open(self) -> BinaryIO:
        """Open it as a seekable file. Reading a block that has changed raises OSError."""
        return RangeFile.open(str(self._location), self._size, self._fetch)

    def _fetch(self, start: int, end: int) -> bytes:
        first = start // BLOCK_BYTES
        stop = -(-end // BLOCK_BYTES)
        offset = first * BLOCK_BYTES
        content = self._location.read_range(offset, min(stop * BLOCK_BYTES, self._size))
        if _block_hashes(content) != self._hashes.blocks[first:stop]:
            self.saw_change = True
            raise OSError("it has changed")
        return content[start - offset : end - offset]


def _block_hashes(content: bytes) -> list[int]:
    view = memoryview(content)
    starts = range(0, len(view), BLOCK_BYTES)
    return [xxhash.xxh3_64_intdigest(view[start : start + BLOCK_BYTES]) for start in starts]
