"""Which points of a target grid lie within the cells of a source grid."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.boxes import Boxes, BoxRow
from wx_catalog.grids.cells import Cells, point_areas
from wx_catalog.grids.grid import CurvilinearGrid, Grid, PointGrid
from wx_catalog.grids.quadrilaterals import has_blank_coordinates
from wx_catalog.grids.rounding import FLOAT32_ERROR, SAME_DEGREES, round_off_float32
from wx_catalog.grids.sphere import Floats, Indices, wrap_180
from wx_catalog.grids.subset import GridSubset
from wx_catalog.regridding.polygon_overlaps import containing


def covered_part(source: Grid, target: Grid) -> GridSubset:
    """The points of the target that lie in a cell of the source.

    Of a grid with rows and columns it is the smallest box around them, in one piece.
    """
    is_covered = covered_points(source, target).reshape(target.shape)
    if not is_covered.any():
        raise no_overlap(source, target)
    rows = np.flatnonzero(is_covered.any(axis=1))
    columns = np.flatnonzero(is_covered.any(axis=0))
    rows = np.arange(rows[0], rows[-1] + 1)
    if isinstance(target, PointGrid):
        return GridSubset(rows, columns, target.subset(rows, columns))
    width = target.shape[1]
    if not target.is_periodic or len(columns) == width:
        columns = np.arange(columns[0], columns[-1] + 1)
        return GridSubset(rows, columns, target.subset(rows, columns))

    gaps = np.diff(columns, append=columns[0] + width)
    first = columns[(gaps.argmax() + 1) % len(columns)]
    columns = (first + np.arange(width - gaps.max() + 1)) % width
    # Like any regional grid, it starts in [-180, 180), and its longitudes rise.
    lon = wrap_180(target.lon[first]) + (target.lon[columns] - target.lon[first]) % 360
    part = replace(target.subset(rows, columns), lon=round_off_float32(lon))
    return GridSubset(rows, columns, part)


def no_overlap(source: Grid, target: Grid) -> WxError:
    """The error for a source that reaches no point of the target."""
    return WxError(
        f"The grid {source} covers no point of the grid {target}. "
        "Regrid to a finer grid, or to one that lies over the source."
    )


def source_cells(source: Grid) -> Cells:
    """The cells of a grid that is to be regridded, which must have some."""
    if isinstance(source, CurvilinearGrid) and has_blank_coordinates(source.lat, source.lon):
        raise WxError(
            f"The grid {source} has whole blocks of points in one place, as where an ocean model "
            "leaves out land. Set `grid` on its source to a file with all of its coordinates."
        )
    if source.cells is None:
        raise WxError(
            f"The grid {source} has too few points to tell which area it covers. "
            "Leave out `regrid`, or fetch a larger area."
        )
    return source.cells


def covered_points(source: Grid, target: Grid) -> NDArray[np.bool_]:
    """For each point of the flattened target, whether it lies in or on a cell of the source."""
    lat, lon = flat_coordinates(target)
    if have_same_points(source, target):
        return np.ones(len(lat), bool)
    cells = source_cells(source)
    if abs(point_areas(cells).sum() / (4 * np.pi) - 1) < 1e-9:
        return np.ones(len(lat), bool)
    if not isinstance(cells, Boxes):
        return containing(cells, target.vectors()) >= 0
    is_covered = np.zeros(len(lat), bool)
    for row, points in _points_in_rows(cells, lat):
        is_covered[points] |= box_holding(row, lon[points]) >= 0
    return is_covered


def have_same_points(one: Grid, other: Grid) -> bool:
    """Whether two grids have the same points in the same order, but for whole turns."""
    if one.shape != other.shape or one.lat.shape != other.lat.shape:
        return False
    error = max(np.abs(one.lat - other.lat).max(), np.abs(wrap_180(one.lon - other.lon)).max())
    return bool(error < SAME_DEGREES)


def flat_coordinates(grid: Grid) -> tuple[Floats, Floats]:
    """The latitude and the longitude of each point of the flattened grid."""
    lat, lon = np.broadcast_arrays(*grid.mesh)
    return lat.ravel(), lon.ravel()


def box_holding(row: BoxRow, lon: Floats) -> Indices:
    """The place in the row of the box that spans each longitude, or -1."""
    start = row.west[0] - FLOAT32_ERROR
    lon = start + (lon - start) % 360
    places = (np.searchsorted(row.west - FLOAT32_ERROR, lon, side="right") - 1).clip(min=0)
    return np.where(lon <= row.east[places] + FLOAT32_ERROR, places, -1)


def _points_in_rows(boxes: Boxes, lat: Floats) -> Iterator[tuple[BoxRow, Indices]]:
    order = np.argsort(lat, kind="stable")
    rising = lat[order]
    for row in boxes.rows:
        first, stop = np.searchsorted(
            rising, [row.south - FLOAT32_ERROR, row.north + FLOAT32_ERROR]
        )
        if stop > first:
            yield row, order[first:stop]
