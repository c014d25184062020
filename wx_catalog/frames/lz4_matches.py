"""Compressing bytes into LZ4's block format with few and long matches, which decode quickly.

A decoder's time goes by the number of matches. LZ4's own compressor takes the first match of four
bytes that it finds, and a smooth field has very many. Taking the longest of a few, and none under
eight bytes, halves their number, and mostly gives fewer bytes too.

The format is a series of some literal bytes and then a match, which repeats earlier bytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

_SHORTEST = 8  # Bytes of a match.
_CANDIDATES = 4  # Earlier places that are tried for each.
_HASH_BITS = 15
_HASH_FACTOR = 0x9E3779B97F4A7C15

# These are the format's.
_MIN_MATCH = 4
_MAX_DISTANCE = 65535
_LONG = 15  # A length that goes on in further bytes.
_LAST_LITERALS = 5  # No match reaches into so many bytes at the end,
_LAST_START = 12  # or starts within so many.


def compress(content: NDArray[np.uint8]) -> bytes:
    """Return contiguous bytes as one block."""
    earlier = np.empty(max(len(content) - _LAST_START, 0), np.int32)
    _link_repeats(content, np.full(1 << _HASH_BITS, -1, np.int32), earlier)
    out = np.empty(len(content) + len(content) // 255 + 16, np.uint8)
    return out[: _write_block(content, earlier, out)].tobytes()


@compiled()
def _link_repeats(
    content: NDArray[np.uint8], latest: NDArray[np.int32], earlier: NDArray[np.int32]
) -> None:
    """Note for each place the last one before it whose next eight bytes have the same hash."""
    eight_bytes = np.uint64(0)
    for end in range(len(content) - _LAST_START + _SHORTEST - 1):
        eight_bytes = eight_bytes << np.uint64(8) | np.uint64(content[end])
        place = end - (_SHORTEST - 1)
        if place >= 0:
            key = eight_bytes * np.uint64(_HASH_FACTOR) >> np.uint64(64 - _HASH_BITS)
            earlier[place] = latest[key]
            latest[key] = place


@compiled(_nrt=False)
def _write_block(
    content: NDArray[np.uint8], earlier: NDArray[np.int32], out: NDArray[np.uint8]
) -> int:
    """Fill the start of `out`, and return the size of the block."""
    size = done = place = 0
    while place < len(earlier):
        distance, length = _longest_match(content, earlier, place)
        if length < _SHORTEST:
            place += 1
            continue
        while place > max(done, distance) and content[place - 1] == content[place - 1 - distance]:
            place -= 1
            length += 1
        size = _write_literals(content[done:place], min(length - _MIN_MATCH, _LONG), out, size)
        out[size], out[size + 1] = distance & 255, distance >> 8
        size = _write_rest_of_length(length - _MIN_MATCH, out, size + 2)
        done = place = place + length
    no_match: Any = np.int64(0)  # For a plain 0, Numba would compile the function once more.
    return _write_literals(content[done:], no_match, out, size)


@compiled(_nrt=False)
def _longest_match(
    content: NDArray[np.uint8], earlier: NDArray[np.int32], place: int
) -> tuple[int, int]:
    """Return how far back the best match for the bytes at `place` lies, and its length."""
    distance = longest = 0
    most = len(content) - _LAST_LITERALS - place
    candidate = earlier[place]
    for _ in range(_CANDIDATES):
        if candidate < 0 or place - candidate > _MAX_DISTANCE:
            break
        if content[candidate + longest] == content[place + longest]:  # Or it cannot be longer.
            length = 0
            while length < most and content[candidate + length] == content[place + length]:
                length += 1
            if length > longest:
                distance, longest = place - candidate, length
        candidate = earlier[candidate]
    return distance, longest


@compiled(_nrt=False)
def _write_literals(
    literals: NDArray[np.uint8], match_code: int, out: NDArray[np.uint8], size: int
) -> int:
    """Append the byte that has both lengths, and the literals. Return the new size."""
    out[size] = min(len(literals), _LONG) << 4 | match_code
    size = _write_rest_of_length(len(literals), out, size + 1)
    for index in range(len(literals)):
        out[size + index] = literals[index]
    return size + len(literals)


@compiled(_nrt=False)
def _write_rest_of_length(length: int, out: NDArray[np.uint8], size: int) -> int:
    rest = length - _LONG
    while rest >= 0:
        out[size] = min(rest, 255)
        size += 1
        rest -= 255
    return size
