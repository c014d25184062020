"""Cutting a region, a crop or some points out of stored rows, and converting just those.

Only whole cache lines are converted at full speed. So the wanted values are gathered into one
stretch in the core's cache, and converted from there piece by piece, while the next is fetched.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from wx_training.stream.reading import native
from wx_training.stream.reading.arithmetic import FLOAT_BYTES, MAX_SHORT_BYTES, Arithmetic, convert
from wx_training.stream.reading.lanes import Lanes
from wx_training.stream.reading.native import LINE, kernel_part

_AHEAD_BYTES = 1024  # A processor does not look ahead past the end of a page by itself.
_DENSE_PIECE_BYTES = 8 << 10  # Gathered at a time, where most of the stored values are wanted,
_SPARSE_PIECE_BYTES = 1 << 10  # and where they are not.
_AHEAD_ROWS = 4
_MIN_RUN = 16  # Where fewer points follow each other on average, they are picked one by one.


class Cut(NamedTuple):
    """The wanted part of a stored field. Here a point grid is one column, with a row per point."""

    stored_width: int
    top: int  # The first four give a box, whose columns may wrap around the globe.
    left: int
    height: int
    width: int
    size: int  # Values in one field of the output.
    # Of a point grid's box, only some rows may be wanted. Then one of these two is not empty.
    points: NDArray[np.int32]  # The rows, counted from `top`.
    runs: NDArray[np.int32]  # (3, run): its first row, its end, and its place in the output.


def cut_of_box(stored_width: int, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Cut:
    """The cut of some neighbouring rows and columns."""
    box = int(rows[0]), int(columns[0]), len(rows), len(columns)
    size = len(rows) * len(columns)
    return Cut(stored_width, *box, size, np.empty(0, np.int32), np.empty((3, 0), np.int32))


def cut_of_points(points: NDArray[np.intp]) -> Cut:
    """The cut of some ascending points of a point grid."""
    cut = cut_of_box(1, np.arange(points[0], points[-1] + 1), np.zeros(1, np.intp))
    if cut.size == len(points):
        return cut
    rows = (points - points[0]).astype(np.int32)
    places = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
    if len(rows) < _MIN_RUN * len(places):
        return cut._replace(size=len(rows), points=rows)
    ends = rows[places] + np.diff(places, append=len(rows))
    return cut._replace(size=len(rows), runs=np.array([rows[places], ends, places], np.int32))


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
    box = source - first_row * row_bytes  # Where its row 0 would be.
    size = (end_row - first_row) * row_bytes
    first, end = first_row * cut.width, end_row * cut.width  # In the output field.

    if len(cut.points):
        first, end = _count_below(cut.points, first_row), _count_below(cut.points, end_row)
        _pick_points(box, cut.points[first:end], size_in, gathered)
        convert(gathered, field + size_out * first, kept, end - first, steps, (source + size, size))
        return
    has_runs = cut.runs.shape[1] > 0
    if not has_runs and left == 0 and cut.width == cut.stored_width:
        ahead = size if size <= MAX_SHORT_BYTES else _AHEAD_BYTES
        convert(source, field + size_out * first, kept, end - first, steps, (source + ahead, size))
        return

    # A dense cut fetches all stored bytes while it converts, and a sparse one its own rows.
    stored_values = cut.height * cut.stored_width
    piece_bytes = _DENSE_PIECE_BYTES
    coming_bytes = min(piece_bytes * stored_values // cut.size, size)
    ahead = 0
    if 3 * cut.size < 2 * stored_values:
        piece_bytes, coming_bytes = _SPARSE_PIECE_BYTES, 0
        rows_ahead = max(_AHEAD_ROWS * piece_bytes // row_bytes, 1)
        if size_in * cut.width < piece_bytes:
            rows_ahead = max(rows_ahead, _AHEAD_ROWS)
        ahead = rows_ahead * row_bytes

    # A row of a box is two runs, of which the one after the seam is mostly empty.
    first_run, end_run = 2 * first_row, 2 * end_row
    before_seam = min(cut.width, cut.stored_width - left)
    if has_runs:
        first_run = _count_below(cut.runs[1], first_row + 1)
        end_run = _count_below(cut.runs[0], end_row)
        first = cut.runs[2, first_run] + max(first_row - cut.runs[0, first_run], 0)
    target = field + size_out * first
    native.prefetch(field + size_out * cut.size)
    held = 0  # Bytes that are gathered, and not yet converted.
    for run in range(first_run, end_run):
        if has_runs:
            start, stop = max(cut.runs[0, run], first_row), min(cut.runs[1, run], end_row)
        else:
            start = (run >> 1) * cut.stored_width + (0 if run & 1 else left)
            stop = start + (cut.width - before_seam if run & 1 else before_seam)
        position, run_end = box + size_in * start, box + size_in * stop
        while position < run_end:
            length = min(run_end - position, piece_bytes)
            _gather(position, gathered + held, length, ahead)
            position += length
            held += length
            if held >= piece_bytes:
                count = held >> (size_in >> 1)
                count -= (target + size_out * count) % LINE >> (size_out >> 1)  # To a line's end.
                convert(gathered, target, kept, count, steps, (position, coming_bytes))
                target += size_out * count
                kept += FLOAT_BYTES * count
                held -= size_in * count
                _copy_line(gathered + size_in * count, gathered)
    convert(gathered, target, kept, held >> (size_in >> 1), steps, (source + size, coming_bytes))


@kernel_part
def _gather(source: int, target: int, size: int, ahead: int) -> None:
    """Copy some bytes, and start to fetch those that lie `ahead` of them."""
    if ahead:
        for offset in range(0, size + LINE - 1, LINE):
            native.prefetch(source + offset + ahead)
    if size < LINE:
        native.copy(target, source, size)
        return
    offset = 0
    while offset < size - LINE:
        _copy_line(source + offset, target + offset)
        offset += LINE
    _copy_line(source + size - LINE, target + size - LINE)  # It overlaps the one before.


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
def _pick_points(source: int, points: NDArray[np.int32], size: int, target: int) -> None:
    """Copy the values of `size` bytes that have these indices."""
    if size == FLOAT_BYTES:
        for index, point in enumerate(points):
            _copy_4_bytes(source + 4 * point, target + 4 * index)
    else:
        for index, point in enumerate(points):
            _copy_2_bytes(source + 2 * point, target + 2 * index)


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
_copy_line = _copier(LINE)
