"""The machine-level calls that the read kernel needs and Numba lacks. Addresses are integers.

Numba's cache does not notice edits to this file or to `fetch.py`: touch `kernel.py` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wx_catalog.frames.packing import MISSING

LINE = 64  # Bytes in a cache line.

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
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(32).as_pointer()), align=1)

    return types.uint32(types.intp), emit


@intrinsic
def extend_crc(_: Any, function: Any, crc: Any, address: Any, size: Any) -> Any:
    """Call `checksum.EXTEND_ADDRESS`. As an argument, it keeps the compiled code cacheable."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.uint32(types.intp, types.uint32, types.intp, types.intp), emit


def _scaler(lanes: int, *, packed: bool) -> Any:
    """Normalize `lanes` values. `by` is (packing scale, packing offset, offset, factor, fill)."""

    @intrinsic
    def scale(_: Any, source: Any, target: Any, by: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            floats = ir.VectorType(ir.FloatType(), lanes)
            stored = ir.VectorType(ir.IntType(16), lanes) if packed else floats
            spread = (
                _splat(builder, floats, builder.extract_value(arguments[2], n)) for n in range(5)
            )
            packing_scale, packing_offset, offset, factor, fill = spread
            value = builder.load(builder.inttoptr(arguments[0], stored.as_pointer()), align=2)
            if packed:
                missing = builder.icmp_signed("==", value, stored([MISSING] * lanes))
                value = builder.fmul(builder.sitofp(value, floats), packing_scale)
                value = builder.fadd(value, packing_offset)
            else:
                missing = builder.fcmp_unordered("uno", value, value)
            value = builder.fmul(builder.fsub(value, offset), factor)
            _store(builder, builder.select(missing, fill, value), arguments[1])
            return context.get_dummy_value()

        return types.none(types.intp, types.intp, types.UniTuple(types.float32, 5)), emit

    return scale


def _store(builder: Any, floats: Any, address: Any) -> None:
    """A whole line bypasses the cache: an ordinary store would first read what it replaces."""
    size = 4 * floats.type.count
    store = builder.store(floats, builder.inttoptr(address, floats.type.as_pointer()), align=size)
    if size == LINE:
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


def _splat(builder: Any, vector: Any, value: Any) -> Any:
    lane = ir.IntType(32)
    first = builder.insert_element(vector(None), value, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))


scale_one, scale_line = _scaler(1, packed=False), _scaler(LINE // 4, packed=False)
unpack_one, unpack_line = _scaler(1, packed=True), _scaler(LINE // 4, packed=True)


@intrinsic
def copy_line(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(ir.FloatType(), LINE // 4).as_pointer()
        _store(builder, builder.load(builder.inttoptr(arguments[0], line), align=2), arguments[1])
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


@intrinsic
def fence(_: Any) -> Any:
    """Make the stores that bypassed the cache visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), emit
