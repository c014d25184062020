"""The shards of a remote store: fetching some chunks or a whole shard, and checking what comes.

Chunks are given as they are encoded, without their checksums.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.checksum import CRC_BYTES, EXTEND_ADDRESS, crc32c
from wx_catalog.frames.shards import DamagedShardError, ShardLayout
from wx_catalog.storage.direct import RangeFetcher
from wx_catalog.storage.url import Url

Bytes = NDArray[np.uint8]
# From a shard's number to its file, and the size that the store's inventory lists for it.
ShardLocator = Callable[[int], tuple[Url, int]]

_ABSENT = np.iinfo(np.uint64).max  # In an index, for a chunk past the store's last step.
# Among many threads, getting the GIL back costs more than the checksum of a small chunk.
_MAX_BYTES_UNDER_GIL = 512 << 10
_extend_crc_under_gil = ctypes.PYFUNCTYPE(
    ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t
)(EXTEND_ADDRESS)


class ShardFile:
    """One remote shard. Its methods raise DamagedShardError, or OSError if it is out of reach."""

    def __init__(self, url: Url, size: int, layout: ShardLayout) -> None:
        self.url = url
        self.size = size
        self._layout = layout
        self._fetcher = RangeFetcher(url)
        self._edges: NDArray[np.int64] | None = None
        self._reading_index = threading.Lock()

    def edges(self, first: int, count: int) -> list[int]:
        """Where each of some consecutive chunks starts in the file, and where the last one ends."""
        if self._layout.encoder.has_fixed_size:
            pitch = self._layout.chunk_pitch
            return list(range(first * pitch, (first + count + 1) * pitch, pitch))
        edges: list[int] = self._chunk_edges()[first : first + count + 1].tolist()
        if len(edges) <= count:
            raise DamagedShardError(self.url, f"this shard lacks chunk {first + count - 1}")
        return edges

    def ask(self, first: int, edges: list[int], content: Bytes) -> Callable[[], Iterator[Bytes]]:
        """Ask for the chunks between `edges`, and return a function that receives them.

        They come into `content`, which has their size. `first` is the number of the first one.
        """
        try:
            receive = self._fetcher.ask(content.data, edges[0])
        except FileNotFoundError:
            raise DamagedShardError(self.url, "this shard is missing") from None
        return lambda: _verified_chunks(self.url, self._filled(content, receive), edges, first)

    def whole(self) -> Bytes:
        """Fetch all of it. After damage it is fetched once more, as that may be from the way."""
        try:
            return self._checked(self._fetch(0, self.size))
        except DamagedShardError:
            return self._checked(self._fetch(0, self._true_size()))

    def _checked(self, content: Bytes) -> Bytes:
        for _ in chunks_in(self.url, self._layout, content):
            pass
        return content

    def _chunk_edges(self) -> NDArray[np.int64]:
        with self._reading_index:
            if self._edges is None:
                try:
                    self._edges = self._fetch_index(self.size)
                except DamagedShardError:
                    self._edges = self._fetch_index(self._true_size())
            return self._edges

    def _fetch_index(self, size: int) -> NDArray[np.int64]:
        index = self._fetch(max(size - self._layout.index_bytes, 0), size)
        return _edges_in_index(self.url, self._layout, index, size)

    def _true_size(self) -> int:
        """Another machine may have compressed the same values to another size, and pushed them."""
        status = self.url.status()
        if status is None:
            raise DamagedShardError(self.url, "this shard is missing")
        return status.size

    def _fetch(self, start: int, end: int) -> Bytes:
        content = np.empty(end - start, np.uint8)
        return self._filled(content, partial(self._fetcher.read_into, content.data, start))

    def _filled(self, content: Bytes, receive: Callable[[], int]) -> Bytes:
        try:
            count = receive()
        except FileNotFoundError:
            raise DamagedShardError(self.url, "this shard is missing") from None
        if count < len(content):
            raise DamagedShardError(self.url, "this shard is cut short")
        return content


def chunks_in(shard: object, layout: ShardLayout, content: Bytes) -> Iterator[Bytes]:
    """Yield the verified chunks of a whole shard's bytes. `shard` names it in an error."""
    edges = _edges_in_index(shard, layout, content[-layout.index_bytes :], len(content))
    return _verified_chunks(shard, content, edges.tolist(), 0)


def _edges_in_index(
    shard: object, layout: ShardLayout, index: Bytes, size: int
) -> NDArray[np.int64]:
    """Where each chunk of a shard of `size` bytes starts, and where the last one ends."""
    if len(index) < layout.index_bytes or not _has_its_checksum(index):
        raise DamagedShardError(shard, "the index of this shard fails its checksum")
    starts, sizes = np.frombuffer(index[:-CRC_BYTES].tobytes(), "<u8").reshape(-1, 2).T
    edges = np.cumsum([0, *sizes[starts != _ABSENT].tolist()])
    if edges[-1] != size - layout.index_bytes:
        raise DamagedShardError(shard, "this shard has another size than its index says")
    return edges


def _verified_chunks(
    shard: object, content: Bytes, edges: list[int], first: int
) -> Iterator[Bytes]:
    """Cut `content`, which starts at the first edge and with chunk `first`, into chunks."""
    for number, (start, end) in enumerate(pairwise(edges), start=first):
        chunk = content[start - edges[0] : end - edges[0]]
        if not _has_its_checksum(chunk):
            raise DamagedShardError(shard, f"chunk {number} of this shard fails its checksum")
        yield chunk[:-CRC_BYTES]


def _has_its_checksum(content: Bytes) -> bool:
    if len(content) > _MAX_BYTES_UNDER_GIL:
        return crc32c(content[:-CRC_BYTES]) == content[-CRC_BYTES:].tobytes()
    checksum = _extend_crc_under_gil(0, content.ctypes.data, max(len(content) - CRC_BYTES, 0))
    return checksum.to_bytes(CRC_BYTES, "little") == content[-CRC_BYTES:].tobytes()
