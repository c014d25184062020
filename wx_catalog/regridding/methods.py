"""Working out the weights of each method of regridding, for any pair of grids."""

import numpy as np

from wx_catalog.errors import WxError, suggestion
from wx_catalog.grids.boxes import Boxes
from wx_catalog.grids.grid import Grid, PointGrid, RectilinearGrid
from wx_catalog.grids.neighbours import nearest
from wx_catalog.grids.sphere import Indices
from wx_catalog.hashing import array_digest, digest
from wx_catalog.regridding.bilinear import bilinear_weights
from wx_catalog.regridding.box_overlaps import box_weights, separable_box_weights
from wx_catalog.regridding.coverage import (
    covered_points,
    have_same_points,
    no_overlap,
    source_cells,
)
from wx_catalog.regridding.kernels import SparseRows
from wx_catalog.regridding.polygon_overlaps import polygon_weights
from wx_catalog.regridding.weights import Regridding, sparse_rows

METHODS = ("conservative", "bilinear", "nearest", "commonest")
REVISION = 1  # Raise it when the same grids and method would give other values.


def make_regridding(source: Grid, target: Grid, method: str) -> Regridding:
    """The weights that take fields from one grid to another by one of `METHODS`.

    "commonest" takes the value with the largest area in each cell, and is "nearest" where a grid
    has no cells.
    """
    if method not in METHODS:
        raise WxError(f"There is no method of regridding {method!r}. {suggestion(method, METHODS)}")
    if have_same_points(source, target):
        everything = np.arange(target.shape[0] * target.shape[1])
        return _regridding(
            source, target, _copying(len(everything), everything, everything), "copy"
        )
    if method == "bilinear":
        return _regridding(source, target, bilinear_weights(source, target), "mean")
    if method == "nearest":
        return _nearest(source, target)

    if _are_stations(source) or _are_stations(target) or target.cells is None:
        if method == "commonest":
            return _nearest(source, target)
        raise _no_cells(source if _are_stations(source) else target)
    cells, target_cells = source_cells(source), target.cells
    operation = "mean" if method == "conservative" else "commonest"
    if not isinstance(cells, Boxes) or not isinstance(target_cells, Boxes):
        return _regridding(source, target, polygon_weights(cells, target_cells), operation)
    if operation == "commonest" or not isinstance(source, RectilinearGrid):
        return _regridding(source, target, box_weights(cells, target_cells), operation)
    by_lat, by_lon, rows = separable_box_weights(cells, target_cells)
    if len(by_lat.indices) == 0 or len(by_lon.indices) == 0:
        raise no_overlap(source, target)
    return Regridding.separable(source, target, by_lat, by_lon, rows)


def weights_key(source: Grid, target: Grid, method: str) -> str:
    """A hash of all that `make_regridding` depends on, to keep its result under."""
    return digest([REVISION, method, _geometry(source), _geometry(target)], 32)


def _geometry(grid: Grid) -> list[object]:
    """What the grid's cells follow from. Areas that a file gives play no part."""
    parts: list[object] = [grid.dims, array_digest(grid.lat, grid.lon)]
    if isinstance(grid, PointGrid):
        parts.append(bool(grid.are_stations))
        if grid.corners is not None:
            parts.append(array_digest(grid.corners))
    if grid.cut_from:
        whole, rows, columns = grid.cut_from
        parts += [_geometry(whole), array_digest(rows, columns)]
    return parts


def _nearest(source: Grid, target: Grid) -> Regridding:
    is_covered = covered_points(source, target)
    covered = np.flatnonzero(is_covered)
    closest = nearest(source.vectors(), target.vectors()[covered], 1)[:, 0]
    return _regridding(source, target, _copying(len(is_covered), covered, closest), "copy")


def _copying(count: int, targets: Indices, sources: Indices) -> SparseRows:
    return sparse_rows(count, targets, sources, np.ones(len(targets)))


def _regridding(source: Grid, target: Grid, matrix: SparseRows, operation: str) -> Regridding:
    if len(matrix.indices) == 0:
        raise no_overlap(source, target)
    return Regridding.of_matrix(source, target, matrix, operation)


def _are_stations(grid: Grid) -> bool:
    return isinstance(grid, PointGrid) and grid.are_stations


def _no_cells(grid: Grid) -> WxError:
    cause = "is of stations" if _are_stations(grid) else "has too few points"
    return WxError(
        f"Conservative regridding averages over cells, but the grid {grid} {cause}, and has none. "
        "Set `method` to bilinear or nearest."
    )
