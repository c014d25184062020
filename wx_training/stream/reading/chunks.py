"""The kernel's view of one chunk: open it, take its values in ascending order, and close it.

Behind these three calls a chunk is mapped, read in pieces, decompressed, or already in memory. Its
checksum is worked out along the way, while its bytes are in the core's cache.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.frames.checksum import CRC_BYTES
from wx_training.stream.reading import decoding, fetch, native
from wx_training.stream.reading.access import (
    DIRECT,
    KEEP,
    KEEP_IF_READ_AGAIN,
    MAPPED,
    Caching,
)
from wx_training.stream.reading.native import address_of, kernel_part

READ_BYTES = 136 << 10  # Stays in the core's cache.
DIRECT_READ_BYTES = 4 << 20  # A disk wants far longer reads than a cache holds.
NEVER, FIRST, ALWAYS = range(3)  # On which reads of a chunk its checksum is verified.

_PAGE = mmap.PAGESIZE

# A chunk that is being read. Its positions are bytes from the chunk's start.
OPEN_CHUNK = np.dtype(
    [
        ("scratch", np.int64),  # The address of its own memory. It never changes.
        ("file", np.int64),  # It stays open for the next chunk. Negative if there is none.
        ("shard", np.int64),  # The number of that file.
        ("access", np.int64),  # How that file is read.
        ("frame", np.int64),
        ("number", np.int64),  # Among its frame's chunks.
        ("start", np.int64),  # In the file.
        ("end", np.int64),  # Of all that is to be read.
        ("address", np.int64),  # Where its start would be, for the bytes that are in memory:
        ("held_from", np.int64),
        ("held_to", np.int64),
        ("must_unmap", np.bool_),
        ("must_decode", np.bool_),
        ("must_verify", np.bool_),
        ("crc", np.uint32),
        ("crc_to", np.int64),  # How far `crc` has come.
    ],
    align=True,
)


class KernelStore(NamedTuple):
    """A store as the kernel sees it, and what the kernel remembers of its reads."""

    shard_paths: NDArray[np.uint8]  # (shard, character), each a C string.
    steps: int  # This and the next two are the `ShardLayout`'s.
    chunk_channels: int
    chunk_bytes: int
    itemsize: int  # Of a stored value: 4 for float32, or 2 for packed int16.
    packing: NDArray[np.float32]  # (scale and offset, frame, channel), or empty for float32.
    verify: int  # NEVER, FIRST or ALWAYS.
    verified: NDArray[np.bool_]  # (frame, chunk)
    extend_crc: int  # The address of the checksum's C function.
    access: int  # One of the ways in `access`.
    caching: Caching
    mappings: NDArray[np.uint8]  # (shard, byte): room to keep the shards mapped in, or empty.
    is_mapped: NDArray[np.bool_]  # (shard,)
    decoder: decoding.Decoder


@kernel_part
def open_chunk(
    chunk: Any, store: KernelStore, frame: int, number: int, wanted: tuple[int, int]
) -> bool:
    """Start on a chunk, of which the values from `wanted[0]` up to `wanted[1]` may be taken."""
    chunk.frame, chunk.number = frame, number
    chunk.must_decode = store.decoder.is_compressed
    chunk.must_verify = False
    if chunk.must_decode:
        return _open_compressed(chunk, store)

    chunk_pitch = store.chunk_bytes + CRC_BYTES
    chunk.start = (frame % store.steps * store.verified.shape[1] + number) * chunk_pitch
    first, chunk.end = store.itemsize * wanted[0], store.itemsize * wanted[1]
    if store.verify == ALWAYS or (store.verify == FIRST and not store.verified[frame, number]):
        chunk.must_verify = True
        chunk.crc = chunk.crc_to = 0
        first, chunk.end = 0, chunk_pitch  # The checksum covers the whole chunk.

    position, size = chunk.start + first, chunk.end - first
    address = _load_if_mapped(chunk, store, position, size) if _is_to_be_kept(chunk, store) else 0
    if address == 0:
        if not _open_best_way(chunk, store, position + size // 2):
            return False
        if len(store.mappings):
            address = _map_and_load(chunk, store, position, size)
        elif chunk.access == MAPPED:
            address = fetch.load_mapped(chunk.file, position, size)
            chunk.must_unmap = address != 0
    chunk.address = address - first
    chunk.held_from = first
    chunk.held_to = chunk.end if address else first
    return True


@kernel_part
def open_delivered(chunk: Any, store: KernelStore, frame: int, address: int) -> None:
    """Start on a chunk whose verified, stored values are at `address`."""
    chunk.frame = frame
    chunk.must_decode = chunk.must_verify = False
    chunk.address = address
    chunk.held_from, chunk.held_to = 0, store.chunk_bytes


@kernel_part
def values_at(chunk: Any, store: KernelStore, first: int, count: int) -> int:
    """Return the address of some stored values, valid until the next call, or 0 on failure."""
    if chunk.must_decode:
        return decoding.decode(store.decoder, first, count, chunk.scratch)
    start, end = store.itemsize * first, store.itemsize * (first + count)
    if chunk.must_verify and not _extend_crc(chunk, store, start):
        return 0
    address = _bytes_at(chunk, start, end)
    if address and chunk.must_verify:
        chunk.crc = native.extend_crc(store.extend_crc, chunk.crc, address, end - start)
        chunk.crc_to = end
    return address


@kernel_part
def finish_chunk(chunk: Any, store: KernelStore) -> bool:
    """Return whether the values that were taken can be trusted."""
    if not chunk.must_verify:
        return True
    if not _extend_crc(chunk, store, store.chunk_bytes):
        return False
    address = _bytes_at(chunk, store.chunk_bytes, store.chunk_bytes + CRC_BYTES)
    if address == 0 or chunk.crc != native.load_crc(address):
        return False
    store.verified[chunk.frame, chunk.number] = True
    return True


@kernel_part
def close_chunk(chunk: Any) -> None:
    """Let go of a chunk, which need not be open. Its file stays open."""
    if chunk.must_unmap:
        first = chunk.held_from
        fetch.unmap(chunk.address + first, chunk.start + first, chunk.end - first)
        chunk.must_unmap = False


@kernel_part
def close_shard(chunk: Any) -> None:
    """Close the file of a chunk, if it has one."""
    if chunk.file >= 0:
        native.close(chunk.file)
    chunk.file = -1


@kernel_part
def _open_compressed(chunk: Any, store: KernelStore) -> bool:
    """Find a chunk by its shard's index, get all of it into memory, and verify it."""
    decoder = store.decoder
    if not _open_shard(chunk, store, store.access if _is_to_be_kept(chunk, store) else DIRECT):
        return False
    start, size = decoding.locate(
        decoder, chunk.file, chunk.frame, chunk.number, chunk.scratch, chunk.access
    )
    if size == 0 or not _open_best_way(chunk, store, start + size // 2):
        return False
    address = _map_and_load(chunk, store, start, size) if len(store.mappings) else 0
    if address == 0:
        room = chunk.scratch + decoder.encoded_at
        address = fetch.read(chunk.file, start, size, room, chunk.access)
    if address == 0 or not decoding.is_intact(decoder, address, size):
        return False
    return decoding.start_decoding(decoder, address, size - CRC_BYTES, chunk.scratch)


@kernel_part
def _is_to_be_kept(chunk: Any, store: KernelStore) -> bool:
    """Return whether this read of a chunk should leave it in the page cache."""
    rule = store.caching.rules[chunk.frame // store.steps]
    was_read = store.caching.was_read[chunk.frame, chunk.number]
    return bool(rule == KEEP or (rule == KEEP_IF_READ_AGAIN and was_read))


@kernel_part
def _open_best_way(chunk: Any, store: KernelStore, middle: int) -> bool:
    """Open a chunk's shard: for direct reads if the chunk is not in memory and is not to be.

    Its ends may have come into memory with its neighbours, so its `middle` tells.
    """
    if not _is_to_be_kept(chunk, store):
        if not _open_shard(chunk, store, DIRECT):
            return False
        store.caching.was_read[chunk.frame, chunk.number] = True
        if not store.caching.can_look:
            return True
        if not fetch.is_in_page_cache(chunk.file, middle, chunk.scratch):
            return True
    return _open_shard(chunk, store, store.access)


@kernel_part
def _open_shard(chunk: Any, store: KernelStore, access: int) -> bool:
    shard = chunk.frame // store.steps
    if chunk.file < 0 or chunk.shard != shard or chunk.access != access:
        close_shard(chunk)
        chunk.shard, chunk.access = shard, access
        chunk.file = fetch.open_shard(address_of(store.shard_paths[shard]), access)
    return bool(chunk.file >= 0)


@kernel_part
def _map_and_load(chunk: Any, store: KernelStore, position: int, size: int) -> int:
    """Do as `_load_if_mapped`, after mapping the open shard, unless that is read directly."""
    if chunk.access == DIRECT:
        return 0
    room = store.mappings[chunk.shard]
    if not store.is_mapped[chunk.shard]:
        store.is_mapped[chunk.shard] = fetch.map_shard(chunk.file, address_of(room), len(room))
    return _load_if_mapped(chunk, store, position, size)


@kernel_part
def _load_if_mapped(chunk: Any, store: KernelStore, position: int, size: int) -> int:
    """Return the address of some bytes in the kept mapping of a chunk's shard, or 0.

    A file that was cut short reads as zeros up to the end of its last page. So the page after the
    bytes must be there too, and a shard's very last bytes are never taken from here.
    """
    shard = chunk.frame // store.steps
    if len(store.mappings) == 0 or not store.is_mapped[shard]:
        return 0
    room = store.mappings[shard]
    address = address_of(room) + position
    fits = position + size + _PAGE <= len(room)
    return address if fits and fetch.load_pages(address, size + _PAGE) else 0


@kernel_part
def _bytes_at(chunk: Any, start: int, end: int) -> int:
    """Return the address of some bytes, after reading them and a few more if that is needed."""
    if start < chunk.held_from or end > chunk.held_to:
        read_bytes = DIRECT_READ_BYTES if chunk.access == DIRECT else READ_BYTES
        read_end = chunk.end
        if read_end - start > read_bytes:  # End where one of the next blocks will.
            read_end = start + max(read_bytes // (end - start), 1) * (end - start)
        position = chunk.start + start
        address = fetch.read(chunk.file, position, read_end - start, chunk.scratch, chunk.access)
        if address == 0:
            return 0
        chunk.address = address - start
        chunk.held_from, chunk.held_to = start, read_end
    return int(chunk.address + start)


@kernel_part
def _extend_crc(chunk: Any, store: KernelStore, end: int) -> bool:
    """Count the bytes up to `end` that nobody has taken in the checksum."""
    while chunk.crc_to < end:
        stop = min(end, chunk.crc_to + READ_BYTES)
        address = _bytes_at(chunk, chunk.crc_to, stop)
        if address == 0:
            return False
        chunk.crc = native.extend_crc(store.extend_crc, chunk.crc, address, stop - chunk.crc_to)
        chunk.crc_to = stop
    return True
