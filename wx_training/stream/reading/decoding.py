"""Compressed chunks for the kernel: finding one by its shard's index, verifying and decoding it.

`lz4` and `compact` are both Blosc buffers: blocks of values, each kept as four planes, which hold
the first, second, third and fourth byte of every value. `start_decoding` gives a chunk to a
thread's scratch memory. `decode` then gives any of its values, and decompresses a block only when
it gets there, so that the planes are still in the core's cache. No bytes can make it leave its
scratch.

Memory is passed as integer addresses. A failure is a result, and no exception.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from wx_catalog.artifacts.store import Store
from wx_catalog.frames import compact
from wx_catalog.frames.checksum import CRC_BYTES, EXTEND_ADDRESS
from wx_catalog.frames.compact import FIRST_CODE, LATTICE_BYTES, MIN_SPLIT_VALUES
from wx_catalog.frames.encodings import CompactEncoding
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.runtime.compiled import compiled
from wx_training.stream.reading import addresses, fetch, lanes, lz4_blocks, native
from wx_training.stream.reading.access import ALIGNMENT
from wx_training.stream.reading.addresses import (
    int64_array,
    load_float64,
    load_int64,
    load_uint8,
    load_uint32,
)
from wx_training.stream.reading.lanes import Lanes, where
from wx_training.stream.reading.lz4_blocks import SLACK, decompress
from wx_training.stream.reading.native import kernel_part

_PARTS = (addresses, compact, fetch, lanes, lz4_blocks, native)
_PLANES = 4
_JOINED = SLACK // _PLANES  # Values that are put together at once, whether or not all are wanted.
_HEADER_BYTES = compact.BLOSC_HEADER.size
_EXPECTED_FLAGS = compact.BLOSC_SHUFFLED | compact.BLOSC_LZ4
_UNCOMPRESSED = 0x02  # Blosc's flag for values that follow the header as they are.
_UNSPLIT = 0x10  # And for blocks whose planes are compressed together.

# A scratch starts with these words. The last is the first of four: the address of each plane.
_CHUNK, _CHUNK_BYTES, _FLAGS, _BLOCK_VALUES, _BLOCK, _PLANE = range(6)
_WORDS = _PLANE + _PLANES


class Decoder(NamedTuple):
    """A store's chunks as compiled code sees them, and where those found so far lie."""

    is_compressed: bool  # If not, the rest means nothing.
    has_lattices: bool
    steps: int  # This and the next two are the `ShardLayout`'s.
    index_bytes: int
    largest_chunk_bytes: int
    field_values: int
    chunk_values: int
    planes_at: int  # In a scratch. The decoded values are at ALIGNMENT.
    encoded_at: int
    extend_crc: int  # The address of the checksum's C function.
    spans: NDArray[np.int64]  # (frame, chunk, 2): the end and the size in its shard, or zeros.


def make_decoder(store: Store) -> Decoder:
    """Describe a store for the functions below. It reads nothing yet."""
    layout = store.layout
    is_compressed = not layout.encoder.has_fixed_size
    frames = len(store.times) if is_compressed else 0
    return Decoder(
        is_compressed=is_compressed,
        has_lattices=isinstance(layout.encoder, CompactEncoding),
        steps=layout.steps,
        index_bytes=layout.index_bytes,
        largest_chunk_bytes=layout.largest_chunk_bytes,
        field_values=layout.height * layout.width,
        chunk_values=layout.chunk_channels * layout.height * layout.width,
        planes_at=ALIGNMENT + _area_bytes(layout.chunk_bytes),
        encoded_at=ALIGNMENT + 2 * _area_bytes(layout.chunk_bytes),
        extend_crc=EXTEND_ADDRESS,
        spans=np.zeros((frames, layout.chunks_per_step, 2), np.int64),
    )


def scratch_bytes(layout: ShardLayout) -> int:
    """Return the size of the page-aligned scratch for one chunk, of which little is touched."""
    if layout.encoder.has_fixed_size:
        return 0
    largest_read = max(layout.largest_chunk_bytes, layout.index_bytes) + 2 * ALIGNMENT
    return ALIGNMENT + 2 * _area_bytes(layout.chunk_bytes) + _area_bytes(largest_read)


def _area_bytes(size: int) -> int:
    return ((size + SLACK) // ALIGNMENT + 1) * ALIGNMENT


@compiled(uses=_PARTS, _nrt=False)
def locate(
    decoder: Decoder, file: int, frame: int, chunk: int, scratch: int, access: int
) -> tuple[int, int]:
    """Return where a chunk starts in its open shard, and its size with its checksum, or 0."""
    spans = decoder.spans
    # Another thread may be noting this shard's chunks, so both numbers must be there.
    if spans[frame, chunk, 0] == 0 or spans[frame, chunk, 1] == 0:
        _read_index(decoder, file, frame - frame % decoder.steps, scratch, access)
    end, size = spans[frame, chunk, 0], spans[frame, chunk, 1]
    return (end - size, size) if end else (0, 0)


@kernel_part
def is_intact(decoder: Decoder, address: int, size: int) -> bool:
    """Return whether some bytes end in their checksum."""
    crc = native.extend_crc(decoder.extend_crc, np.uint32(0), address, size - CRC_BYTES)
    return bool(crc == load_uint32(address + size - CRC_BYTES))


@compiled(uses=_PARTS, _nrt=False)
def start_decoding(decoder: Decoder, address: int, size: int, scratch: int) -> bool:
    """Make the `size` bytes at `address` the chunk of a scratch. False if they cannot be one."""
    if size < _HEADER_BYTES:
        return False
    flags, value_size = load_uint8(address + 2), load_uint8(address + 3)
    all_bytes, block_bytes = load_uint32(address + 4), load_uint32(address + 8)
    if flags & ~(_UNCOMPRESSED | _UNSPLIT) != _EXPECTED_FLAGS or value_size != _PLANES:
        return False
    if all_bytes != _PLANES * decoder.chunk_values or block_bytes == 0:
        return False
    state = int64_array(scratch, _WORDS)
    state[_CHUNK], state[_CHUNK_BYTES], state[_FLAGS] = address, size, flags
    state[_BLOCK_VALUES] = block_bytes // _PLANES
    state[_BLOCK] = -1
    if flags & _UNCOMPRESSED:
        return not decoder.has_lattices and size == _HEADER_BYTES + all_bytes
    if block_bytes % _PLANES:
        return False
    fields = decoder.chunk_values // decoder.field_values if decoder.has_lattices else 0
    return _lattices_start(decoder, state[_BLOCK_VALUES]) + LATTICE_BYTES * fields <= size


@compiled(uses=_PARTS, _nrt=False)
def decode(decoder: Decoder, first: int, count: int, scratch: int) -> int:
    """Return the address of `count` float32 values of the loaded chunk, or 0 if it is damaged.

    They are valid until the next call with this scratch. Ascending calls are the quickest.
    """
    state = int64_array(scratch, _WORDS)
    if state[_FLAGS] & _UNCOMPRESSED:
        return int(state[_CHUNK] + _HEADER_BYTES + _PLANES * first)
    block_values = state[_BLOCK_VALUES]
    lattices = state[_CHUNK] + _lattices_start(decoder, block_values)
    position, end = first, first + count
    while position < end:
        block, skipped = divmod(position, block_values)
        if block != state[_BLOCK] and not _decompress_block(decoder, block, scratch):
            return 0
        field = position // decoder.field_values
        stop = min(end, (block + 1) * block_values, (field + 1) * decoder.field_values)
        target = scratch + ALIGNMENT + _PLANES * (position - first)
        lattice = lattices + LATTICE_BYTES * field if decoder.has_lattices else 0
        _join_planes(scratch, skipped, stop - position, lattice, target)
        position = stop
    return scratch + ALIGNMENT


@kernel_part
def _read_index(decoder: Decoder, file: int, first_frame: int, scratch: int, access: int) -> None:
    """Note in `spans` where the chunks of a shard lie, unless its index is damaged."""
    index_start = fetch.file_size(file) - decoder.index_bytes
    if index_start < 0:
        return
    entry = fetch.read(file, index_start, decoder.index_bytes, scratch + decoder.encoded_at, access)
    if entry == 0 or not is_intact(decoder, entry, decoder.index_bytes):
        return
    for frame in range(first_frame, min(first_frame + decoder.steps, len(decoder.spans))):
        for chunk in range(decoder.spans.shape[1]):
            start, size = load_int64(entry), load_int64(entry + 8)
            if CRC_BYTES < size <= decoder.largest_chunk_bytes and 0 <= start < index_start:
                decoder.spans[frame, chunk, 0] = start + size
                decoder.spans[frame, chunk, 1] = size
            entry += 16


@kernel_part
def _lattices_start(decoder: Decoder, block_values: int) -> int:
    """Return where in a chunk its list of the blocks' starts ends."""
    return _HEADER_BYTES + 4 * -(-decoder.chunk_values // block_values)


@kernel_part
def _decompress_block(decoder: Decoder, block: int, scratch: int) -> bool:
    """Make the planes of a block those of the scratch. False if it is damaged."""
    state = int64_array(scratch, _WORDS)
    state[_BLOCK] = -1
    chunk_end = state[_CHUNK] + state[_CHUNK_BYTES]
    values = min(state[_BLOCK_VALUES], decoder.chunk_values - block * state[_BLOCK_VALUES])
    is_split = values == state[_BLOCK_VALUES] >= MIN_SPLIT_VALUES and not state[_FLAGS] & _UNSPLIT
    planes_in_part = 1 if is_split else _PLANES
    part_bytes = planes_in_part * values
    source = state[_CHUNK] + load_uint32(state[_CHUNK] + _HEADER_BYTES + 4 * block)
    for first_plane in range(0, _PLANES, planes_in_part):
        if source + 4 > chunk_end:
            return False
        size = load_uint32(source)
        source += 4
        if source + size > chunk_end:
            return False
        part = source  # What LZ4 cannot shrink is kept as it is.
        if size != part_bytes:
            part = scratch + decoder.planes_at + first_plane * values
            if not decompress(source, size, part, part_bytes):
                return False
        for plane in range(planes_in_part):
            state[_PLANE + first_plane + plane] = part + plane * values
        source += size
    state[_BLOCK] = block
    return True


@kernel_part
def _join_planes(scratch: int, first: int, count: int, lattice: int, target: int) -> None:
    """Write some values of the scratch's block to `target`. `lattice` is an address, or 0."""
    state = int64_array(scratch, _WORDS)
    planes = state[_PLANE], state[_PLANE + 1], state[_PLANE + 2], state[_PLANE + 3]
    numbers = compact.NO_LATTICE
    if lattice:
        numbers = load_float64(lattice), load_float64(lattice + 8), load_float64(lattice + 16)
    has_codes = numbers != compact.NO_LATTICE
    for index in range(0, count, _JOINED):
        _join_values(planes, first + index, has_codes, numbers, target + _PLANES * index)


@intrinsic
def _join_values(_: Any, planes: Any, first: Any, has_codes: Any, lattice: Any, target: Any) -> Any:
    """Put numbers together from their bytes, and give codes the bits of `compact.decode`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes, first, has_codes, lattice, target = arguments
        lowest, low, high, highest = (
            Lanes.load(builder, builder.add(plane, first), np.uint8, _JOINED)
            for plane in cgutils.unpack_tuple(builder, planes)
        )
        codes = lowest.below(low).below(high.below(highest)).view(np.float32)
        with builder.if_else(has_codes) as (as_codes, as_values):
            with as_codes:
                scale, offset, base = cgutils.unpack_tuple(builder, lattice)
                values = (codes.astype(np.float64) * scale + offset).astype(np.float32)
                values += builder.fptrunc(base, context.get_value_type(types.float32))
                where(codes >= FIRST_CODE, values, codes).store(target)
            with as_values:
                codes.store(target)
        return context.get_dummy_value()

    return types.none(planes, types.intp, types.boolean, lattice, types.intp), emit
