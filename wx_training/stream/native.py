"""The machine-level calls that the read kernel needs and Numba lacks. Addresses are integers.

Numba's cache does not notice edits to this file: touch `kernel.py` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LINE = 16  # float32 values in a cache line

open_at = types.ExternalFunction("openat", types.intc(types.intc, types.intp, types.intc))
close = types.ExternalFunction("close", types.intc(types.intc))
read_at = types.ExternalFunction(
    "pread", types.intp(types.intc, types.intp, types.intp, types.int64)
)


@intrinsic
def extend_crc(_: Any, function: Any, crc: Any, address: Any, size: Any) -> Any:
    """Call `checksum.EXTEND_ADDRESS`. As an argument, it keeps the compiled code cacheable."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.uint32(types.intp, types.uint32, types.intp, types.intp), emit


def _scaler(lanes: int, *, bypass_cache: bool) -> Any:
    """`target = (source - offset) * factor`, or `fill` for NaN, on `lanes` values at once."""

    @intrinsic
    def scale(_: Any, source: Any, target: Any, offset: Any, factor: Any, fill: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = ir.VectorType(ir.FloatType(), lanes)
            source, target = (builder.inttoptr(at, vector.as_pointer()) for at in arguments[:2])
            offset, factor, fill = (_splat(builder, vector, value) for value in arguments[2:])
            raw = builder.load(source, align=4)
            scaled = builder.fmul(builder.fsub(raw, offset), factor)
            result = builder.select(builder.fcmp_unordered("uno", raw, raw), fill, scaled)
            store = builder.store(result, target, align=4 * lanes)
            if bypass_cache:
                store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))
            return context.get_dummy_value()

        return types.none(types.intp, types.intp, *[types.float32] * 3), emit

    return scale


def _splat(builder: Any, vector: Any, value: Any) -> Any:
    lane = ir.IntType(32)
    first = builder.insert_element(vector(None), value, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))


scale_one = _scaler(1, bypass_cache=False)
# An ordinary store would first read the line that it replaces: half as much traffic again.
scale_line = _scaler(LINE, bypass_cache=True)


@intrinsic
def fence(_: Any) -> Any:
    """Make the stores that bypassed the cache visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), emit
