"""The machine-level operations that the read kernel needs and Numba lacks.

Addresses are integers. Each `@intrinsic` returns its signature and a function that emits LLVM code.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

LINE = 64  # Bytes in a cache line.

Function = TypeVar("Function", bound=Callable[..., Any])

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


def kernel_part(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that allocates nothing.

    It counts no references to its arrays, which would cost more than many of these functions do.
    """
    compile_part = njit(nogil=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(Function, compile_part(function))


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, context.get_value_type(types.intp))

    return types.intp(array), emit


@intrinsic
def load_crc(_: Any, address: Any) -> Any:
    """Load the checksum that is stored at an address, which need not be aligned."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (crc_address,) = arguments
        return builder.load(builder.inttoptr(crc_address, ir.IntType(32).as_pointer()), align=1)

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
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring a line into the core's second cache. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        number = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        to_read, second_cache, is_data = number(0), number(2), number(1)
        builder.call(function, [pointer, to_read, second_cache, is_data])
        return context.get_dummy_value()

    return types.none(types.intp), emit


@intrinsic
def fence(_: Any) -> Any:
    """Make the stores that bypassed the cache visible to other threads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return types.none(), emit
