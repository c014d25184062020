"""Putting a file's grid into the store's orientation, so that one grid always gives one store.

Rows run north to south and columns west to east. A global grid starts at 0 degrees east. A
regional one is kept in one piece, also across 0 or 180 degrees, and starts in [-180, 180).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.protocol import Piece
from wx_catalog.errors import SettingNeededError
from wx_catalog.grids.grid import CurvilinearGrid, Grid, Indices, PointGrid, RectilinearGrid
from wx_catalog.grids.rounding import FLOAT32_ERROR, SAME_DEGREES, round_off_float32
from wx_catalog.grids.sphere import wrap_180

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Orientation:
    """A file's grid in the store's orientation, and where its rows and columns are in the file."""

    grid: Grid
    rows: Indices  # The file's row for each of the grid's.
    columns: Indices

    @classmethod
    def of(cls, lat: Floats, lon: Floats) -> "Orientation":
        """Orient a file's coordinates, which are an axis each or are both (y, x)."""
        if not _are_lat_lon(lat, lon):
            raise SettingNeededError(
                "its coordinates are not latitudes and longitudes in degrees. "
                "Set `lat` and `lon` on its source"
            )
        if lat.ndim == 2:
            return cls._curvilinear(lat, lon)
        return cls._rectilinear(lat, lon)

    @classmethod
    def of_piece(cls, piece: Piece) -> "Orientation":
        """Orient a piece's grid. A list of points keeps its order and its longitudes."""
        points = piece.points
        if points is None:
            return cls.of(piece.lat, piece.lon)
        if not _are_lat_lon(piece.lat[None], piece.lon[None]):
            raise SettingNeededError(
                "some of its points have no latitude and longitude in degrees. "
                "Correct them, or set `grid` on its source"
            )
        lat, lon = round_off_float32(piece.lat), round_off_float32(piece.lon)
        grid = PointGrid(lat, lon, points.areas, points.corners, points.are_stations)
        return cls(grid, np.zeros(1, np.intp), np.arange(len(lat)))

    @classmethod
    def _rectilinear(cls, lat: Floats, lon: Floats) -> "Orientation":
        north = round_off_float32(lat)
        east = round_off_float32(lon % 360) % 360
        if len(lon) > 2 and east[0] == east[-1]:  # Some grids end with their first column again.
            east = east[:-1]
        if len(np.unique(north)) < len(north) or len(np.unique(east)) < len(east):
            raise SettingNeededError(
                "its grid holds a row or a column twice. Set `lat` and `lon` on its source"
            )
        rows = np.argsort(-north)
        columns = np.argsort(east)
        from_greenwich = RectilinearGrid(north[rows], east[columns])
        if from_greenwich.is_periodic:
            return cls(from_greenwich, rows, columns)

        # A regional grid starts after the widest gap between its longitudes.
        widest_gap = np.diff(east[columns], append=east.min() + 360).argmax()
        columns = np.roll(columns, -(widest_gap + 1))
        # Whole turns come off the file's own numbers, which are finer near 0 than near 360.
        file_lon = lon[columns]
        rising_lon = wrap_180(file_lon[0]) + (file_lon - file_lon[0]) % 360
        return cls(RectilinearGrid(north[rows], round_off_float32(rising_lon)), rows, columns)

    @classmethod
    def _curvilinear(cls, lat: Floats, lon: Floats) -> "Orientation":
        """Such a grid cannot be sorted. Each axis is reversed if it mostly runs the wrong way."""
        rows = np.arange(lat.shape[0])
        if lat[0].mean() < lat[-1].mean():
            rows = rows[::-1]
        columns = np.arange(lat.shape[1])
        if wrap_180(np.diff(lon, axis=1)).sum() < 0:
            columns = columns[::-1]
        grid = CurvilinearGrid(round_off_float32(lat), round_off_float32(wrap_180(lon)))
        return cls(grid.subset(rows, columns), rows, columns)


def as_axes(lat: Floats, lon: Floats) -> tuple[Floats, Floats, bool]:
    """Simplify coordinates that are given for every point: (lat, lon, whether they are transposed).

    They are transposed if latitude changes mostly along the second axis, and are reduced to an
    axis each if the grid is in truth rectilinear.
    """
    change_down = np.abs(np.diff(lat, axis=0)).sum()
    change_across = np.abs(np.diff(lat, axis=1)).sum()
    is_transposed = bool(change_across > 2 * change_down)
    if is_transposed:
        lat, lon = lat.T, lon.T
    lat_spread_in_rows = np.abs(lat - lat[:, :1]).max()
    lon_spread_in_columns = np.abs(lon - lon[:1]).max()
    if max(lat_spread_in_rows, lon_spread_in_columns) < FLOAT32_ERROR:
        return lat[:, 0].copy(), lon[0].copy(), is_transposed
    return lat, lon, is_transposed


def same_grid(one: Grid, other: Grid) -> bool:
    """Whether two grids have the same points, but for whole turns and the rounding of float32."""
    if one is other:
        return True
    if one.dims != other.dims:
        return False
    return _same_degrees(one.lat, other.lat) and _same_degrees(one.lon, other.lon)


def _same_degrees(one: Floats, other: Floats) -> bool:
    if one.shape != other.shape:
        return False
    return bool(np.abs(wrap_180(one - other)).max() <= SAME_DEGREES)


def _are_lat_lon(lat: Floats, lon: Floats) -> bool:
    if lat.size == 0 or lon.size == 0:
        return False
    in_range = (np.abs(lat) < 90.001).all() and (np.abs(lon) <= 720).all()
    are_axes = lat.ndim == lon.ndim == 1
    are_points = lat.ndim == 2 and lat.shape == lon.shape
    return bool(in_range) and (are_axes or are_points)
