"""All that happens to a stored value on its way into a batch, in one pass through the registers.

    unpack -> logarithm or class -> less the mean, or the frame before -> scale -> fill if missing

Each step is taken or skipped by a branch that goes the same way for a whole field, and so costs
next to nothing. `devices/conversion.py` does the same on a device, with the same bits.

A logarithm's chain of steps is too long for a processor to overlap one line with the next. So its
first half is done beforehand, for as many values as stay in the core's cache.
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
from wx_training.stream.reading.logarithm import join_logarithm, split_logarithm
from wx_training.stream.reading.native import LINE, kernel_part

FLOAT_BYTES = 4
_STRIPES = 4  # Memory serves so many places at once a little faster than it does one.
_PAGE_BYTES = 4096
_STAGGER_BYTES = 3072 + LINE  # Stripes at one place in their pages would be seven times slower.
MAX_SHORT_BYTES = 16 << 10
_PACE_BITS = 8  # Of the fraction in the bytes that are fetched for each that is written.


class Arithmetic(NamedTuple):
    """The steps for one field, which is one channel of one frame."""

    is_raw: bool  # Copy the stored values, and ignore all below `stored_bytes`.
    stored_bytes: int  # Of one value: 4 for float32, or 2 for packed int16.
    packing_scale: np.float32
    packing_offset: np.float32
    inverse_epsilon: np.float32  # Of a log channel, and else 0.
    halves: int  # The address of room for two float32 for each value, for a log channel.
    class_values: int  # The address of a categorical channel's values, as float32.
    class_count: int  # 0 for any other channel.
    is_written: bool  # False for a frame that is read only for the next one's difference.
    is_difference: bool  # Subtract the values that the frame before has kept, and not `offset`.
    is_kept: bool  # For the next frame's difference.
    offset: np.float32
    factor: np.float32
    fill: np.float32


@kernel_part
def convert(
    source: int, target: int, kept: int, count: int, steps: Arithmetic, coming: tuple[int, int]
) -> None:
    """Convert `count` values: whole cache lines of the target at once, and the ends one by one.

    The first three are addresses. `kept` holds a float32 for each value, from frame to frame.
    `coming` is the address and the size of what will be read next, which is fetched meanwhile.
    """
    end = count * (steps.stored_bytes if steps.is_raw else FLOAT_BYTES)
    lines_start = min(-target % LINE, end)
    lines_end = end - (end - lines_start) % LINE
    halving = 0 if steps.is_raw or steps.stored_bytes == FLOAT_BYTES else 1  # For the source.
    fetched, pace = coming[0], (coming[1] << _PACE_BITS) // max(end, 1)
    stripe_bytes = LINE
    if end > MAX_SHORT_BYTES:
        stripe_bytes = end // _STRIPES
        stripe_bytes += (_STAGGER_BYTES - stripe_bytes) % _PAGE_BYTES

    smalls, whole_parts = steps.halves, steps.halves + end
    if steps.inverse_epsilon and not steps.is_raw:
        for offset in range(0, end - end % LINE, LINE):
            line = source + (offset >> halving)
            native.prefetch(line + _PAGE_BYTES)
            _split_line(line, (smalls + offset, whole_parts + offset), steps)
        for offset in range(end - end % LINE, end, FLOAT_BYTES):
            _split_one(source + (offset >> halving), (smalls + offset, whole_parts + offset), steps)

    for first in range(lines_start, lines_start + stripe_bytes, LINE):
        offset = first
        while offset < lines_end:
            line = source + (offset >> halving)
            native.prefetch(fetched + (offset * pace >> _PACE_BITS))
            if steps.is_raw:
                _copy_line(line, target + offset)
            else:
                _convert_line(line, offset, (target, kept, smalls, whole_parts), steps)
            offset += stripe_bytes

    if steps.is_raw:
        native.copy(target, source, lines_start)
        native.copy(target + lines_end, source + lines_end, end - lines_end)
        return
    offset = 0 if lines_start else lines_end
    while offset < end:
        value = source + (offset >> halving)
        _convert_one(value, offset, (target, kept, smalls, whole_parts), steps)
        offset += FLOAT_BYTES
        if offset == lines_start:
            offset = lines_end


@intrinsic
def _copy_line(_: Any, source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = Lanes.load(builder, arguments[0], np.int32, LINE // 4)
        line.store(arguments[1], past_cache=True)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), emit


def _splitter(count: int) -> Any:
    """Make an intrinsic that stores `split_logarithm` of `count` values at two addresses."""

    @intrinsic
    def split_values(_: Any, source: Any, targets: Any, steps: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source, targets, packed_steps = arguments
            steps = Arithmetic(*cgutils.unpack_tuple(builder, packed_steps))
            values = _emit_physical(builder, source, steps, count)
            halves = split_logarithm(values, steps.inverse_epsilon, -0.0, where)
            for half, target in zip(halves, cgutils.unpack_tuple(builder, targets), strict=True):
                half.store(target)
            return context.get_dummy_value()

        return types.none(types.intp, targets, steps), emit

    return split_values


def _converter(count: int) -> Any:
    """Make an intrinsic that converts `count` values.

    They lie `offset` bytes into the target, the kept values and the two halves of the logarithms,
    whose addresses are `starts`.
    """

    @intrinsic
    def convert_values(_: Any, source: Any, offset: Any, starts: Any, steps: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source, offset, starts, packed_steps = arguments
            steps = Arithmetic(*cgutils.unpack_tuple(builder, packed_steps))
            target, kept, *halves = (
                builder.add(start, offset) for start in cgutils.unpack_tuple(builder, starts)
            )
            values = _emit_physical(builder, source, steps, count)
            values = _emit_transform(builder, values, halves, steps, count)
            with builder.if_then(steps.is_written):
                scaled = _emit_scaling(builder, values, kept, steps, count)
                scaled.store(target, past_cache=count * FLOAT_BYTES == LINE)
            with builder.if_then(steps.is_kept):
                values.store(kept)
            return context.get_dummy_value()

        return types.none(types.intp, types.intp, starts, steps), emit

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


def _emit_transform(builder: Any, physical: Lanes, halves: Any, steps: Any, count: int) -> Lanes:
    """Take the logarithm or the class, if the channel has either."""
    result = LanesVariable(builder, np.float32, count)
    result.set(physical)
    no_logarithm = steps.inverse_epsilon.type(0)
    with builder.if_then(builder.fcmp_ordered("!=", steps.inverse_epsilon, no_logarithm)):
        small, whole_part = (Lanes.load(builder, half, np.float32, count) for half in halves)
        result.set(join_logarithm(physical, small, whole_part, -0.0))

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


_split_one = _splitter(1)
_split_line = _splitter(LINE // FLOAT_BYTES)
_convert_one = _converter(1)
_convert_line = _converter(LINE // FLOAT_BYTES)
