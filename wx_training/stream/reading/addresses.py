"""Numbers and arrays at integer addresses, for compiled code. Nothing here checks an address."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _loader(stored: Any, result: Any) -> Any:
    """Make an intrinsic that loads a number from an address, which need not be aligned."""

    @intrinsic
    def load(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], context.get_value_type(stored).as_pointer())
            return context.cast(builder, builder.load(pointer, align=1), stored, result)

        return result(types.intp), emit

    return load


def _viewer(dtype: Any) -> Any:
    """Make an intrinsic that does what `numba.carray` does, where no references are counted."""
    array_type = types.Array(dtype, 1, "C")

    @intrinsic
    def view(_: Any, address: Any, count: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start, length = arguments
            array = context.make_array(array_type)(context, builder)
            size = context.get_constant(types.intp, dtype.bitwidth // 8)
            data = builder.inttoptr(start, array.data.type)
            context.populate_array(
                array, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None
            )
            return array._getvalue()

        return array_type(types.intp, types.intp), emit

    return view


load_uint8 = _loader(types.uint8, types.intp)
load_uint16 = _loader(types.uint16, types.intp)
load_uint32 = _loader(types.uint32, types.intp)
load_int64 = _loader(types.int64, types.int64)
load_float64 = _loader(types.float64, types.float64)

int64_array = _viewer(types.int64)
