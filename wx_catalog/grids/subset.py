"""The part of the grid that a stream yields."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.region import Region

_SLACK = 1e-4  # Degrees, for coordinates that were once float32.


@dataclass(frozen=True, eq=False)
class GridSubset:
    """Neighbouring rows and columns of the store. Columns may wrap around a global grid."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    grid: Grid

    @classmethod
    def of(
        cls, grid: Grid, region: Region | None, patch_size: tuple[int, int] | None
    ) -> "GridSubset":
        rows, columns, part = _inside(grid, region or Region())
        if not (len(rows) and len(columns)):
            raise WxError(f"The region {region} holds no point of the grid {grid}. Widen it.")
        tall, wide = patch_size or (1, 1)
        height, width = len(rows) // tall * tall, len(columns) // wide * wide
        if not (height and width):
            raise WxError(
                f"`patch_size` is {tall}x{wide}, more than the {len(rows)}x{len(columns)} points "
                "to crop. Lower it."
            )
        return cls(rows[:height], columns[:width], part.part(slice(height), slice(width)))


def _inside(grid: Grid, region: Region) -> tuple[NDArray[np.intp], NDArray[np.intp], Grid]:
    """On a curvilinear grid, the smallest box of rows and columns that holds the region."""
    south, north = sorted(region.lat or (-90, 90))
    within = (south - _SLACK <= grid.lat) & (grid.lat <= north + _SLACK)
    if not grid.is_curvilinear:
        rows, columns, lon = np.flatnonzero(within), np.arange(len(grid.lon)), grid.lon
        if region.lon:
            columns, lon = _eastwards(grid, *region.lon)
        return rows, columns, Grid(grid.lat[rows], lon)
    if region.lon:
        within &= _from_west(grid.lon, *region.lon)[1]
    rows, columns = (
        np.arange(at.min(initial=within.size), at.max(initial=-1) + 1) for at in within.nonzero()
    )
    return rows, columns, grid.part(rows, columns)


def _from_west(
    lon: NDArray[np.float64], west: float, east: float
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Longitudes that rise from `west`, and which of them come before `east`."""
    lon = lon - 360 * np.floor((lon - west + _SLACK) / 360)
    return lon, lon <= (east if east >= west else east + 360) + _SLACK


def _eastwards(
    grid: Grid, west: float, east: float
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The columns from `west` to `east`, with longitudes that rise from `west`."""
    lon, within = _from_west(grid.lon, west, east)
    columns = np.argsort(lon)[: within.sum()]
    if not grid.is_periodic and (np.diff(columns) != 1).any():
        raise WxError(
            f"Going east from {west:g} to {east:g} leaves the grid {grid} and enters it again. "
            "Give the region's `lon` as (west, east)."
        )
    return columns, lon[columns]
