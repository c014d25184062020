"""The bytes of the `compact` encoding, which keeps a value as its place on its field's lattice.

A field that was once packed into integers, as in GRIB, takes only evenly spaced values: its
lattice. The float32 numbers from 2**100 on are evenly spaced too, and differ only in their low
bytes, so they serve as codes for those values, and compress far better:

    value = float32(code * scale + offset) + base if code >= 2**100 else code

The scale and the offset are float64. The base is float32, and is 0 unless the field was unpacked in
float32, which rounds twice. A value that no code gives back bit for bit is kept as it is. A field
on no lattice has the scale 1 and no offset or base, which leaves every number alone.

A chunk is a Blosc 1 buffer of codes, with byte shuffle and LZ4, which any Zarr library reads:

    header, where each block starts, each field's scale, offset and base, block 0, block 1, ...

Blosc skips the lattices. With them wx needs nothing but the chunk to get its values.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

FIRST_CODE = 2.0**100
CODE_STEP = 2.0**77  # From one float32 to the next, for the first 2**23 codes.
NO_LATTICE = (1.0, 0.0, 0.0)  # A scale, an offset and a base.
LATTICE_BYTES = 24  # In a chunk, where all three are float64.
DECODING_FORMULA = (
    "value = float32(codes * scale + offset) + base where codes >= 2**100, else codes"
)

# Blosc's header: two format versions, flags, and the bytes of a value, all values, a block and all.
BLOSC_HEADER = struct.Struct("<4B3i")
BLOSC_SHUFFLED = 0x01
BLOSC_LZ4 = 0x20
MIN_SPLIT_VALUES = 128  # From this size, Blosc keeps each byte plane of a full block by itself.

_BLOCK_VALUES = 96 << 10  # Few enough to stay in the core's cache from one step to the next.
_WORTH_COMPRESSING = 0.9  # A plane that does not shrink to this share is quicker read as it is.
_FEW_MATCHES = 0.05  # One that shrinks to this share is quick to decode already,
_MIN_SEARCHED_BYTES = 1024  # or to this size.
_PRICE_OF_SPEED = 1.1  # How much larger it may be with fewer matches. Never as large as the plane.
_LZ4_PREFIX_BYTES = 4  # numcodecs puts the size before LZ4's own bytes.


def encode(fields: NDArray[np.float32], lattices: NDArray[np.float64]) -> bytes:
    """Return the chunk for `fields` (field, point), given their lattices (field, 3)."""
    codes = fields.copy()
    for block, lattice in _on_lattices(codes, lattices):
        _to_codes(block, lattice)

    codes = codes.ravel()
    block_values = len(codes) // -(-len(codes) // _BLOCK_VALUES)
    blocks = []
    for start in range(0, len(codes), block_values):
        block = codes[start : start + block_values]
        is_split = len(block) == block_values >= MIN_SPLIT_VALUES
        blocks.append(_compress_block(block, is_split))

    first_start = BLOSC_HEADER.size + 4 * len(blocks) + LATTICE_BYTES * len(fields)
    *starts, size = np.cumsum([first_start, *map(len, blocks)]).tolist()
    flags = BLOSC_SHUFFLED | BLOSC_LZ4
    header = BLOSC_HEADER.pack(2, 1, flags, 4, codes.nbytes, 4 * block_values, size)
    tables = np.array(starts, "<i4").tobytes(), lattices.astype("<f8").tobytes()
    return b"".join([header, *tables, *blocks])


def decode(encoded: NDArray[np.uint8], out: NDArray[np.float32]) -> None:
    """Undo `encode`, into a contiguous `out` (field, point)."""
    from numcodecs import blosc

    blosc.decompress(encoded, out)
    for block, lattice in _on_lattices(out, lattices_in(encoded, len(out))):
        with np.errstate(all="ignore"):
            np.copyto(block, _values_of(block, lattice), where=block >= FIRST_CODE)


def lattices_in(encoded: NDArray[np.uint8], field_count: int) -> NDArray[np.float64]:
    """Return the lattices (field, 3) that a chunk holds."""
    *_, value_bytes, block_bytes, _ = BLOSC_HEADER.unpack_from(encoded.data)
    start = BLOSC_HEADER.size + 4 * -(-value_bytes // block_bytes)
    return np.frombuffer(encoded.data, "<f8", 3 * field_count, start).reshape(-1, 3)


def _on_lattices(
    fields: NDArray[np.float32], lattices: NDArray[np.float64]
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.float64]]]:
    """Yield blocks of `fields` that need converting, with their lattices (3, field, 1)."""
    fields_at_once = max(_BLOCK_VALUES // fields.shape[1], 1)
    for first in range(0, len(fields), fields_at_once):
        span = slice(first, first + fields_at_once)
        if (lattices[span] == NO_LATTICE).all():
            continue
        for start in range(0, fields.shape[1], _BLOCK_VALUES):
            yield fields[span, start : start + _BLOCK_VALUES], lattices[span].T[..., None]


def _values_of(codes: NDArray[np.float32], lattice: NDArray[np.float64]) -> NDArray[np.float32]:
    scale, offset, base = lattice
    values = codes.astype(np.float64)
    values *= scale
    values += offset
    return values.astype(np.float32) + base.astype(np.float32)


def _to_codes(values: NDArray[np.float32], lattice: NDArray[np.float64]) -> None:
    """Replace each value that a code gives back exactly by that code."""
    scale, offset, base = lattice
    with np.errstate(all="ignore"):
        places = values.astype(np.float64)
        places -= offset + base
        places /= scale
        codes = places.astype(np.float32)
        # The lowest value of a lattice may lie a rounding error under its place.
        np.maximum(codes, FIRST_CODE, out=codes)
        is_exact = _values_of(codes, lattice).view(np.uint32) == values.view(np.uint32)
        if (values[~is_exact] >= FIRST_CODE).any():
            raise ValueError("A field with values that look like codes cannot have a lattice.")
    np.copyto(values, codes, where=is_exact)


def _compress_block(codes: NDArray[np.float32], is_split: bool) -> bytes:
    """Return a block in Blosc's format. Blosc's own threads would write blocks in any order."""
    planes = np.ascontiguousarray(codes.view(np.uint8).reshape(-1, 4).T)
    parts = []
    for plane in planes if is_split else [planes.ravel()]:
        content = _compress_plane(plane)
        parts += [len(content).to_bytes(4, "little"), content]
    return b"".join(parts)


def _compress_plane(plane: NDArray[np.uint8]) -> bytes:
    """Return some bytes as they are, or in LZ4's format with as few matches as is cheap."""
    from numcodecs import lz4

    content: bytes = lz4.compress(plane)[_LZ4_PREFIX_BYTES:]
    if len(content) > _WORTH_COMPRESSING * len(plane):
        return plane.tobytes()
    if len(content) < max(_FEW_MATCHES * len(plane), _MIN_SEARCHED_BYTES):
        return content

    from wx_catalog.frames import lz4_matches  # It needs Numba.

    quicker = lz4_matches.compress(plane)
    return quicker if len(quicker) <= _PRICE_OF_SPEED * len(content) else content
