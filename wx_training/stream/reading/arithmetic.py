"""All that happens to a stored value on its way into a batch, in one pass through the registers.

    unpack -> logarithm or class -> less the mean, or the frame before -> scale -> fill if missing

Each step is taken or skipped by a branch that goes the same way for a whole field, and so costs
next to nothing. `devices/conversion.py` does the same on a device, with the same bits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from wx_catalog.frames.packing import MISSING
from wx_training.stream.reading import native
from wx_training.stream.reading.lanes import Lanes, LanesVariable, where
from wx_training.stream.reading.logarithm import mirrored_logarithm
from wx_training.stream.reading.native import LINE, kernel_part

FLOAT_BYTES = 4
_STRIPES = 4  # Memory serves so many places at once a quarter faster than it does one.
_MIN_STRIPED_BYTES = 4096
_MAX_SHORT_BYTES = 16 << 10
_PREFETCH_BYTES = 1024  # A processor does not look ahead past the end of a page by itself.


class Arithmetic(NamedTuple):
    """The steps for one field, which is one channel of one frame."""

    is_raw: bool  # Copy the stored values, and ignore all below `stored_bytes`.
    stored_bytes: int  # Of one value: 4 for float32, or 2 for packed int16.
    packing_scale: np.float32
    packing_offset: np.float32
    inverse_epsilon: np.float32  # Of a log channel, and else 0.
    class_values: int  # The address of a categorical channel's values, as float32.
    class_count: int  # 0 for any other channel.
    is_written: bool  # False for a frame that is read only for the next one's difference.
    is_difference: bool  # Subtract the values that the frame before has kept, and not `offset`.
    is_kept: bool  # For the next frame's difference.
    offset: np.float32
    factor: np.float32
    fill: np.float32


@kernel_part
def convert(source: int, target: int, kept: int, count: int, steps: Arithmetic) -> None:
    """Convert `count` values: whole cache lines of the target at once, and the ends one by one.

    The first three are addresses. `kept` holds a float32 for each value, from frame to frame.
    """
    end = count * (steps.stored_bytes if steps.is_raw else FLOAT_BYTES)
    lines_start = min(-target % LINE, end)
    lines_end = end - (end - lines_start) % LINE
    halving = 0 if steps.is_raw or steps.stored_bytes == FLOAT_BYTES else 1  # For the source.
    # While a short field is converted, fetch the one after it.
    ahead = end >> halving if end <= _MAX_SHORT_BYTES else _PREFETCH_BYTES
    stripe_bytes = max((lines_end - lines_start + LINE * (_STRIPES - 1)) // _STRIPES & -LINE, LINE)
    if end < _MIN_STRIPED_BYTES:
        stripe_bytes = LINE
    for first in range(lines_start, lines_start + stripe_bytes, LINE):
        offset = first
        while offset < lines_end:
            line = source + (offset >> halving)
            native.prefetch(line + ahead)
            if steps.is_raw:
                _copy_line(line, target + offset)
            else:
                _convert_line(line, target + offset, kept + offset, steps)
            offset += stripe_bytes
    for start, stop in ((0, lines_start), (lines_end, end)):
        if steps.is_raw:
            native.copy(target + start, source + start, stop - start)
            continue
        for offset in range(start, stop, FLOAT_BYTES):
            _convert_one(source + (offset >> halving), target + offset, kept + offset, steps)


@intrinsic
def _copy_line(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = Lanes.load(builder, arguments[0], np.int32, LINE // 4)
        line.store(arguments[1], past_cache=True)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


def _converter(count: int) -> Any:
    """Make an intrinsic that converts `count` values."""

    @intrinsic
    def convert_values(_: Any, source: Any, target: Any, kept: Any, steps: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source, target, kept, packed_steps = arguments
            steps = Arithmetic(*cgutils.unpack_tuple(builder, packed_steps))
            values = _emit_physical(builder, source, steps, count)
            values = _emit_transform(builder, values, steps, count)
            with builder.if_then(steps.is_written):
                scaled = _emit_scaling(builder, values, kept, steps, count)
                scaled.store(target, past_cache=count * FLOAT_BYTES == LINE)
            with builder.if_then(steps.is_kept):
                values.store(kept)
            return context.get_dummy_value()

        return types.none(types.intp, types.intp, types.intp, steps), emit

    return convert_values


def _emit_physical(builder: Any, source: Any, steps: Any, count: int) -> Lanes:
    """Load stored values, and unpack them if they are packed."""
    physical = LanesVariable(builder, np.float32, count)
    is_float = builder.icmp_signed("==", steps.stored_bytes, steps.stored_bytes.type(FLOAT_BYTES))
    with builder.if_else(is_float) as (as_floats, as_packed):
        with as_floats:
            physical.set(Lanes.load(builder, source, np.float32, count))
        with as_packed:
            packed = Lanes.load(builder, source, np.int16, count)
            unpacked = packed.astype(np.float32) * steps.packing_scale + steps.packing_offset
            physical.set(where(packed.equals(MISSING), math.nan, unpacked))
    return physical.get()


def _emit_transform(builder: Any, physical: Lanes, steps: Any, count: int) -> Lanes:
    """Take the logarithm or the class, if the channel has either."""
    result = LanesVariable(builder, np.float32, count)
    result.set(physical)
    no_logarithm = steps.inverse_epsilon.type(0)
    with builder.if_then(builder.fcmp_ordered("!=", steps.inverse_epsilon, no_logarithm)):
        result.set(mirrored_logarithm(physical, steps.inverse_epsilon, -0.0, where))

    with builder.if_then(cgutils.is_true(builder, steps.class_count)):
        float_type = physical.vector.type.element
        class_values = builder.inttoptr(steps.class_values, float_type.as_pointer())
        other = physical.like(builder.sitofp(steps.class_count, float_type))
        result.set(where(physical.is_nan(), physical, other))
        rounded = physical.rint()
        with cgutils.for_range(builder, steps.class_count) as loop:
            is_match = rounded.equals(builder.load(builder.gep(class_values, [loop.index])))
            result.set(where(is_match, builder.sitofp(loop.index, float_type), result.get()))
    return result.get()


def _emit_scaling(builder: Any, values: Lanes, kept: Any, steps: Any, count: int) -> Lanes:
    """Normalize the values, or their changes, and fill in those that are missing."""
    scaled = LanesVariable(builder, np.float32, count)
    with builder.if_else(steps.is_difference) as (as_change, as_state):
        with as_change:
            change = (values - Lanes.load(builder, kept, np.float32, count)) * steps.factor
            scaled.set(where(change.is_nan(), steps.fill, change))
        with as_state:
            scaled.set(where(values.is_nan(), steps.fill, (values - steps.offset) * steps.factor))
    return scaled.get()


_convert_one = _converter(1)
_convert_line = _converter(LINE // FLOAT_BYTES)
