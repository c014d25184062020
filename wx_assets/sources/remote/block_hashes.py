"""Noticing that a remote file without an ETag or a modification time has changed.

Nothing but its bytes shows that such a file was replaced. So each block's hash is noted while the
file is fingerprinted, and each block that is fetched again is compared with it.
"""

from collections.abc import Callable
from typing import BinaryIO, NamedTuple

import xxhash

BLOCK_BYTES = 1 << 20

_HASHED_AT_ONCE = 8 * BLOCK_BYTES


class BlockHashes(NamedTuple):
    """The hashes of one state of a file."""

    whole: str  # As `content_hash` gives it.
    blocks: list[int]

    @classmethod
    def of(cls, file: BinaryIO, size: int, advance: Callable[[int], None]) -> "BlockHashes":
        """Read the whole file. `advance` is told the size of each part that is read."""
        hasher = xxhash.xxh3_128()
        blocks = []
        while content := file.read(min(_HASHED_AT_ONCE, size)):
            hasher.update(content)
            blocks += _block_hashes(content)
            advance(len(content))
        return cls(hasher.hexdigest(), blocks)

    def match(self, start: int, content: bytes | bytearray) -> bool:
        """Whether these are the file's bytes from `start` on. They must be whole blocks."""
        found = _block_hashes(content)
        first = start // BLOCK_BYTES
        return found == self.blocks[first : first + len(found)]


def _block_hashes(content: bytes | bytearray) -> list[int]:
    view = memoryview(content)
    starts = range(0, len(view), BLOCK_BYTES)
    return [xxhash.xxh3_64_intdigest(view[start : start + BLOCK_BYTES]) for start in starts]
