"""Fetching the chunks of one block of a remote Zarr array, each once for the whole build."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from wx_assets.sources.remote.block_hashes import BlockHashes
from wx_assets.sources.remote.downloads import Downloads
from wx_assets.sources.remote.remote_object import RemoteObject
from wx_assets.sources.remote.spans import Span
from wx_assets.sources.stores.chunk_statuses import ChunkStatuses
from wx_catalog.storage.location import Location
from wx_catalog.storage.ranges import read_exactly
from wx_catalog.storage.threads import request_threads

_LARGE_CHUNK_BYTES = 8 << 20
_LARGE_CHUNKS_AT_ONCE = 6
_INDEX_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class RemoteChunks:
    """The files of an array that a block needs. In a sharded array, each is a shard of chunks."""

    location: Location  # Of the array.
    statuses: ChunkStatuses
    is_sharded: bool
    downloads: Downloads | None = None
    hashes: Mapping[str, BlockHashes] = field(default_factory=dict)  # If there are no stamps.

    def with_hashes(self, advance: Callable[[int], None]) -> "RemoteChunks":
        """A copy that gives only the bytes that the files have now. This reads all of them."""
        keys = [key for key, status in self.statuses.items() if status]
        hashes = request_threads("chunks").map(lambda key: self._at(key).take_hashes(advance), keys)
        return replace(self, hashes=dict(zip(keys, hashes, strict=True)))

    def read(self, key: str, span: Span | None) -> bytes:
        """The whole file of a key that is there, or a part of a shard."""
        chunk = self._at(key)
        if not self.is_sharded:
            return chunk.read_whole()[slice(*span) if span else slice(None)]
        start, end = span or (0, chunk.status.size)
        with chunk.opened() as file:
            file.prefetch([(start, end)])
            return read_exactly(file.as_binary, start, end - start)

    def prefetch(self, stored: Any, indices: Iterable[Sequence[Any]], most_bytes: int) -> None:
        """Fetch the first chunks that some reads of zarr-python's array `stored` will touch.

        Each of `indices` has the positions along every axis. It stops at about `most_bytes`.
        """
        in_file = np.floor_divide(stored.shards or stored.chunks, stored.chunks).tolist()
        wanted: dict[str, set[tuple[int, ...]]] = {}  # By key: where the chunks lie in the file.
        largest = 0
        for chunk in _chunks_touched(indices, stored.chunks):
            outer, inner = zip(*map(divmod, chunk, in_file), strict=True)
            key = stored.metadata.encode_chunk_key(outer)
            status = self.statuses.get(key)
            if status and most_bytes > 0 and inner not in wanted.setdefault(key, set()):
                wanted[key].add(inner)
                most_bytes -= status.size // prod(in_file)
                largest = max(largest, status.size)

        def fetch(key: str) -> None:
            if self.is_sharded:
                self._prefetch_in_shard(key, stored.metadata.codecs[0], in_file, wanted[key])
            else:
                self._at(key).read_whole()

        threads = request_threads("chunks")
        if largest > _LARGE_CHUNK_BYTES and not self.is_sharded:  # Each is held in memory.
            threads = request_threads("large chunks", _LARGE_CHUNKS_AT_ONCE)
        list(threads.map(fetch, wanted))

    def _prefetch_in_shard(
        self, key: str, sharding: Any, shape: list[int], chunks: set[tuple[int, ...]]
    ) -> None:
        with self._at(key).opened() as file:
            if len(chunks) == prod(shape):
                file.prefetch([(0, file.size)])
                return
            table_bytes = _INDEX_ENTRY_BYTES * prod(shape)
            index_bytes = table_bytes + _CHECKSUM_BYTES * (len(sharding.index_codecs) - 1)
            is_at_end = sharding.to_dict()["configuration"]["index_location"] == "end"
            start = max(file.size - index_bytes, 0) if is_at_end else 0
            file.prefetch_headers([(start, start + index_bytes)])
            content = read_exactly(file.as_binary, start, table_bytes)
            table = np.frombuffer(content, "<u8").reshape(*shape, 2)
            entries = [table[chunk].tolist() for chunk in chunks]
            file.prefetch((offset, offset + size) for offset, size in entries)

    def _at(self, key: str) -> RemoteObject:
        status = self.statuses[key]
        assert status is not None
        return RemoteObject(self.location / key, status, self.downloads, self.hashes.get(key))


def _chunks_touched(
    indices: Iterable[Sequence[Any]], chunk_shape: Sequence[int]
) -> Iterable[tuple[int, ...]]:
    for positions in indices:
        axes = zip(positions, chunk_shape, strict=True)
        yield from product(*(np.unique(np.asarray(each) // size).tolist() for each, size in axes))
