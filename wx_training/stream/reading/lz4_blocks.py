"""Decompressing LZ4's block format in compiled code, safely whatever the bytes are.

numcodecs offers LZ4 only to Python, with the GIL. Memory is passed as integer addresses.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wx_catalog.runtime.compiled import compiled
from wx_training.stream.reading import addresses
from wx_training.stream.reading.addresses import load_uint8, load_uint16

SLACK = 64  # Bytes past the end of its input that `decompress` may read, and of its output write.

_STRIDE = 32  # Bytes that are copied at once, whether or not all of them are wanted.
_BYTES = ir.VectorType(ir.IntType(8), _STRIDE)
_MIN_MATCH = 4
_LONG = 15  # A length that goes on in further bytes.


@compiled(uses=(addresses,), _nrt=False)
def decompress(source: int, size: int, target: int, count: int) -> bool:
    """Turn `size` bytes at `source` into `count` bytes at `target`. False if they are not that.

    The input is a series of some literal bytes and then a match, which repeats earlier output.
    """
    source_end, target_start, target_end = source + size, target, target + count
    while source < source_end:
        token = load_uint8(source)
        source += 1
        length = token >> 4
        if length == _LONG:
            source, length = _longer(source, source_end, length)
        if length > source_end - source or length > target_end - target:
            return False
        _copy(source, target, length)
        source += length
        target += length
        if source_end - source < 2:
            return source == source_end and target == target_end

        distance = load_uint16(source)
        source += 2
        length = token & _LONG
        if length == _LONG:
            source, length = _longer(source, source_end, length)
        length += _MIN_MATCH
        if distance == 0 or distance > target - target_start or length > target_end - target:
            return False
        _repeat(target, distance, length)
        target += length
    return False


@compiled(inline="always")
def _longer(source: int, source_end: int, length: int) -> tuple[int, int]:
    """Add the further bytes of a length. Return where they end, and the length."""
    more = 255
    while more == 255 and source < source_end:
        more = load_uint8(source)
        source += 1
        length += more
    return source, length


@compiled(inline="always")
def _copy(source: int, target: int, length: int) -> None:
    _copy_stride(source, target)
    done = _STRIDE
    while done < length:
        _copy_stride(source + done, target + done)
        done += _STRIDE


@compiled(inline="always")
def _repeat(target: int, distance: int, length: int) -> None:
    """Write `length` bytes that each equal the one `distance` before, which may be new itself."""
    end = target + length
    if distance >= min(length, _STRIDE):
        _copy(target - distance, target, length)
    elif distance == 1:
        byte = load_uint8(target - 1)
        while target < end:
            _fill_stride(byte, target)
            target += _STRIDE
    else:
        source = target - distance
        while target < end:  # Each copy doubles the pattern.
            length = min(target - source, end - target)
            _copy(source, target, length)
            target += length


@intrinsic
def _copy_stride(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        origin, destination = (builder.inttoptr(each, _BYTES.as_pointer()) for each in arguments)
        builder.store(builder.load(origin, align=1), destination, align=1)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


@intrinsic
def _fill_stride(_: Any, byte: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, address = arguments
        lane = ir.IntType(32)
        first = builder.insert_element(_BYTES(None), builder.trunc(value, _BYTES.element), lane(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(lane, _STRIDE)(None))
        builder.store(everywhere, builder.inttoptr(address, _BYTES.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit
