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
    READ_AROUND,
    Caching,
)
from wx_training.stream.reading.native import address_of, kernel_part

READ_BYTES = 136 << 10  # Stays in the core's cache.
DIRECT_READ_BYTES = 4 << 20  # A disk wants far longer reads than a cache holds.
NEVER, FIRST, ALWAYS = range(3)  # On which reads of a chunk its checksum is verified.

_PAGE = mmap.PAGESIZE
_READABLE = mmap.PROT_READ
_SHARED_IN_PLACE = mmap.MAP_SHARED | 0x10  # With MAP_FIXED.
_PREFER_HUGE = 14  # Linux's MADV_HUGEPAGE.
_POPULATE = 22  # Linux's MADV_POPULATE_READ, from 5.14.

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

    shard_names: NDArray[np.uint8]  # (shard, character), each a C string.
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
    chunk: Any, folder: int, store: KernelStore, frame: int, number: int, wanted: tuple[int, int]
) -> bool:
    """Start on a chunk, of which the values from `wanted[0]` up to `wanted[1]` may be taken."""
    chunk.frame, chunk.number = frame, number
    chunk.must_decode = store.decoder.is_compressed
    chunk.must_verify = False
    if not _open_best_way(chunk, folder, store, wanted):
        return False
    if chunk.must_decode:
        return decoding.load_chunk(
            store.decoder, chunk.file, frame, number, chunk.scratch, chunk.access
        )

    chunk_pitch = store.chunk_bytes + CRC_BYTES
    chunk.start = _start_in_shard(chunk, store)
    first, chunk.end = store.itemsize * wanted[0], store.itemsize * wanted[1]
    if store.verify == ALWAYS or (store.verify == FIRST and not store.verified[frame, number]):
        chunk.must_verify = True
        chunk.crc = chunk.crc_to = 0
        first, chunk.end = 0, chunk_pitch  # The checksum covers the whole chunk.

    address = 0
    if len(store.mappings) and chunk.access in (MAPPED, READ_AROUND):
        address = _load_kept(chunk, store, chunk.start + first, chunk.end - first)
    elif chunk.access == MAPPED:
        address = fetch.load_mapped(chunk.file, chunk.start + first, chunk.end - first)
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
def _open_best_way(chunk: Any, folder: int, store: KernelStore, wanted: tuple[int, int]) -> bool:
    """Open a chunk's shard: for direct reads if the chunk is not in memory and is not to be."""
    caching, shard = store.caching, chunk.frame // store.steps
    rule = caching.rules[shard]
    if rule == KEEP or (rule == KEEP_IF_READ_AGAIN and caching.was_read[chunk.frame, chunk.number]):
        return _open_shard(chunk, folder, store, shard, store.access)
    if not _open_shard(chunk, folder, store, shard, DIRECT):
        return False
    if rule == KEEP_IF_READ_AGAIN:
        caching.was_read[chunk.frame, chunk.number] = True
    if not caching.can_look:
        return True

    # Its ends may have come into memory with its neighbours, so look at its middle.
    if chunk.must_decode:
        start, size = decoding.locate(
            store.decoder, chunk.file, chunk.frame, chunk.number, chunk.scratch, DIRECT
        )
        middle = start + size // 2
    else:
        middle = _start_in_shard(chunk, store) + store.itemsize * (wanted[0] + wanted[1]) // 2
    if fetch.is_in_page_cache(chunk.file, middle, chunk.scratch):
        return _open_shard(chunk, folder, store, shard, store.access)
    return True


@kernel_part
def _open_shard(chunk: Any, folder: int, store: KernelStore, shard: int, access: int) -> bool:
    if chunk.file < 0 or chunk.shard != shard or chunk.access != access:
        close_shard(chunk)
        chunk.shard, chunk.access = shard, access
        chunk.file = fetch.open_shard(folder, address_of(store.shard_names[shard]), chunk.access)
    return bool(chunk.file >= 0)


@kernel_part
def _start_in_shard(chunk: Any, store: KernelStore) -> int:
    """Return where a chunk of a fixed size starts."""
    chunks_before = chunk.frame % store.steps * store.verified.shape[1] + chunk.number
    return int(chunks_before * (store.chunk_bytes + CRC_BYTES))


@kernel_part
def _load_kept(chunk: Any, store: KernelStore, position: int, size: int) -> int:
    """Do as `fetch.load_mapped`, but in a mapping of the whole shard that is kept.

    Two threads may map a shard at once, as the second mapping takes the first one's place.
    """
    if fetch.file_size(chunk.file) < position + size:
        return 0
    room = store.mappings[chunk.shard]
    base = address_of(room)
    if not store.is_mapped[chunk.shard]:
        if native.map_file(base, len(room), _READABLE, _SHARED_IN_PLACE, chunk.file, 0) != base:
            return 0
        native.advise(base, len(room), _PREFER_HUGE)
        store.is_mapped[chunk.shard] = True
    lead = position % _PAGE
    if native.advise(base + position - lead, lead + size, _POPULATE) != 0:
        return 0
    return int(base + position)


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
