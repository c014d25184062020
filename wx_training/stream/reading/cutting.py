"""Cutting a region, a crop or some points out of stored rows, and converting just those.

Long stretches are converted where they lie. Short ones are first gathered into one, in the core's
cache, because only whole cache lines are converted at full speed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from wx_training.stream.reading import native
from wx_training.stream.reading.arithmetic import FLOAT_BYTES, Arithmetic, convert
from wx_training.stream.reading.lanes import Lanes
from wx_training.stream.reading.native import LINE, kernel_part

_MIN_LONG_ROW = 256  # Values.
_PREFETCH_ROWS = 4
_NEIGHBOURS = 16  # So many points in a row are copied at once.


class Cut(NamedTuple):
    """The wanted part of a stored field. Here a point grid is one column, with a row per point."""

    stored_width: int
    top: int  # The first four give a box, whose columns may wrap around the globe.
    left: int
    height: int
    width: int
    points: NDArray[np.int32]  # Its wanted rows, counted from `top`. Empty if all are.
    size: int  # Values in one field of the output.


@kernel_part
def convert_rows(
    source: int,
    rows: tuple[int, int],
    left: int,
    cut: Cut,
    steps: Arithmetic,
    field: int,
    scratch: tuple[int, int],
) -> None:
    """Convert the wanted values of some rows of the box, into the output field at `field`.

    `source` is the address of the first of those stored rows, and `left` the box's first column.
    `scratch` has the addresses of the kept values, and of room to gather in.
    """
    first_row, end_row = rows
    kept, gathered = scratch
    size_in = steps.stored_bytes
    size_out = size_in if steps.is_raw else FLOAT_BYTES
    row_bytes = size_in * cut.stored_width
    before_seam = min(cut.width, cut.stored_width - left)
    after_seam = cut.width - before_seam
    first, end = first_row * cut.width, end_row * cut.width  # In the output field.

    if len(cut.points):
        first, end = _count_below(cut.points, first_row), _count_below(cut.points, end_row)
        _gather_points(source - size_in * first_row, cut.points[first:end], size_in, gathered)
        source = gathered
    elif before_seam < cut.stored_width and cut.width < _MIN_LONG_ROW:
        for row in range(end_row - first_row):
            start = source + row * row_bytes
            ahead = start + _PREFETCH_ROWS * row_bytes + size_in * left
            for line in range(ahead, ahead + size_in * before_seam + LINE, LINE):
                native.prefetch(line)
            target = gathered + size_in * row * cut.width
            native.copy(target, start + size_in * left, size_in * before_seam)
            if after_seam:
                native.copy(target + size_in * before_seam, start, size_in * after_seam)
        source = gathered
    elif before_seam < cut.stored_width:
        for row in range(end_row - first_row):
            start = source + row * row_bytes
            at = row * cut.width
            for column, count in ((left, before_seam), (0, after_seam)):
                target = field + size_out * (first + at)
                convert(start + size_in * column, target, kept + FLOAT_BYTES * at, count, steps)
                at += count
        return
    convert(source, field + size_out * first, kept, end - first, steps)


@kernel_part
def _count_below(ascending: NDArray[np.int32], limit: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel_part
def _gather_points(source: int, points: NDArray[np.int32], size: int, target: int) -> None:
    """Copy the values of `size` bytes that have these ascending indices."""
    for first in range(0, len(points), _NEIGHBOURS):
        some = points[first : first + _NEIGHBOURS]
        native.prefetch(source + size * some[0] + 32 * LINE)
        if len(some) == _NEIGHBOURS and some[-1] - some[0] == _NEIGHBOURS - 1:
            _copy_32_bytes(source + size * some[0], target)
            if size == FLOAT_BYTES:
                _copy_32_bytes(source + size * some[0] + 32, target + 32)
        elif size == FLOAT_BYTES:
            for index, point in enumerate(some):
                _copy_4_bytes(source + 4 * point, target + 4 * index)
        else:
            for index, point in enumerate(some):
                _copy_2_bytes(source + 2 * point, target + 2 * index)
        target += size * _NEIGHBOURS


def _copier(size: int) -> Any:
    """Make an intrinsic that copies `size` bytes from one address to another."""

    @intrinsic
    def copy(_: Any, source: Any, target: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            Lanes.load(builder, arguments[0], np.int16, size // 2).store(arguments[1])
            return context.get_dummy_value()

        return types.none(types.intp, types.intp), emit

    return copy


_copy_2_bytes = _copier(2)
_copy_4_bytes = _copier(4)
_copy_32_bytes = _copier(32)
