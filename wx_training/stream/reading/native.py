"""The machine-level operations that the read kernel needs and Numba lacks.

Addresses are integers. Each `@intrinsic` returns its signature and a function that emits LLVM code.
Numba's cache does not notice edits to this file or to `fetch.py`: touch `kernel.py` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wx_catalog.frames.packing import MISSING

LINE = 64  # Bytes in a cache line.

# From the C library.
_INT, _WORD = types.intc, types.intp
open_at = types.ExternalFunction("openat", _INT(_INT, _WORD, _INT))
close = types.ExternalFunction("close", _INT(_INT))
seek = types.ExternalFunction("lseek", _WORD(_INT, _WORD, _INT))
read_at = types.ExternalFunction("pread", _WORD(_INT, _WORD, _WORD, _WORD))
map_file = types.ExternalFunction("mmap", _WORD(_WORD, _WORD, _INT, _INT, _INT, _WORD))
advise = types.ExternalFunction("madvise", _INT(_WORD, _WORD, _INT))
unmap = types.ExternalFunction("munmap", _INT(_WORD, _WORD))
copy = types.ExternalFunction("memcpy", _WORD(_WORD, _WORD, _WORD))


@intrinsic
def load_crc(_: Any, address: Any) -> Any:
    """Load the checksum that is stored at an address, which need not be aligned."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (crc_address,) = arguments
        return _load(builder, ir.IntType(32), crc_address, align=1)

    return types.uint32(types.intp), emit


@intrinsic
def extend_crc(_: Any, function: Any, crc: Any, address: Any, size: Any) -> Any:
    """Continue a checksum over more bytes, by calling the C function at `function`.

    That is `checksum.EXTEND_ADDRESS`. As an argument, it keeps the compiled code cacheable.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_address, *operands = arguments
        function_type = ir.FunctionType(ir.IntType(32), [operand.type for operand in operands])
        pointer = builder.inttoptr(function_address, function_type.as_pointer())
        return builder.call(pointer, operands)

    return types.uint32(types.intp, types.uint32, types.intp, types.intp), emit


@intrinsic
def copy_line(_: Any, source: Any, target: Any) -> Any:
    """Copy one cache line, to an address that is aligned to one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source_address, target_address = arguments
        line = _load(builder, ir.VectorType(ir.FloatType(), LINE // 4), source_address, align=2)
        _store(builder, line, target_address)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


@intrinsic
def fence(_: Any) -> Any:
    """Make the stores that bypassed the cache visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), emit


def _normalizer(lanes: int, *, packed: bool) -> Any:
    """Make an intrinsic that normalizes `lanes` stored values, which are float32 or packed int16.

    It writes `(value - offset) * factor`, or `fill` for a missing value. Its `scaling` is the
    packing's scale and offset, and then those three.
    """

    @intrinsic
    def normalize(_: Any, source: Any, target: Any, scaling: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source_address, target_address, numbers = arguments
            floats = ir.VectorType(ir.FloatType(), lanes)
            packing_scale, packing_offset, offset, factor, fill = (
                _broadcast(builder, floats, builder.extract_value(numbers, index))
                for index in range(5)
            )
            if packed:
                integers = ir.VectorType(ir.IntType(16), lanes)
                value = _load(builder, integers, source_address, align=2)
                is_missing = builder.icmp_signed("==", value, integers([MISSING] * lanes))
                value = builder.fmul(builder.sitofp(value, floats), packing_scale)
                value = builder.fadd(value, packing_offset)
            else:
                value = _load(builder, floats, source_address, align=2)
                is_missing = builder.fcmp_unordered("uno", value, value)
            value = builder.fmul(builder.fsub(value, offset), factor)
            _store(builder, builder.select(is_missing, fill, value), target_address)
            return context.get_dummy_value()

        return types.none(types.intp, types.intp, types.UniTuple(types.float32, 5)), emit

    return normalize


scale_one = _normalizer(1, packed=False)
scale_line = _normalizer(LINE // 4, packed=False)
unpack_one = _normalizer(1, packed=True)
unpack_line = _normalizer(LINE // 4, packed=True)


def _load(builder: Any, value_type: Any, address: Any, *, align: int) -> Any:
    return builder.load(builder.inttoptr(address, value_type.as_pointer()), align=align)


def _store(builder: Any, floats: Any, address: Any) -> None:
    """Store a vector. A whole line bypasses the cache, which would first read what it replaces."""
    size = 4 * floats.type.count
    store = builder.store(floats, builder.inttoptr(address, floats.type.as_pointer()), align=size)
    if size == LINE:
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


def _broadcast(builder: Any, vector_type: Any, value: Any) -> Any:
    """Return a vector that has `value` in every lane."""
    lane = ir.IntType(32)
    in_first_lane = builder.insert_element(vector_type(None), value, lane(0))
    all_from_first = ir.VectorType(lane, vector_type.count)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, all_from_first)
