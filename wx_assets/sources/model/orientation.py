"""Turning any layout of a grid into the store's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import SettingNeededError
from wx_catalog.grids.grid import Grid

Floats = NDArray[np.float64]

_FLOAT32_ERROR = 4e-5  # A little over the spacing of float32 near 360.


@dataclass(frozen=True, eq=False)
class Orientation:
    """North to south; a global grid from 0 east; a region in one piece, from [-180, 180)."""

    grid: Grid
    rows: NDArray[np.intp]  # The file's row for each of the grid's.
    columns: NDArray[np.intp]

    @classmethod
    def of(cls, lat: Floats, lon: Floats) -> "Orientation":
        fits = lat.size and lon.size and (np.abs(lat) < 90.001).all() and (np.abs(lon) <= 720).all()
        if not fits or not (
            lat.ndim == lon.ndim == 1 or (lat.ndim == 2 and lat.shape == lon.shape)
        ):
            raise SettingNeededError(
                "its coordinates are not latitudes and longitudes in degrees. "
                "Set `lat` and `lon` on its source"
            )
        return cls._of_points(lat, lon) if lat.ndim == 2 else cls._of_axes(lat, lon)

    @classmethod
    def _of_axes(cls, lat: Floats, lon: Floats) -> "Orientation":
        north, east = _tidy(lat), _tidy(lon % 360) % 360
        if len(lon) > 2 and east[0] == east[-1]:  # Some grids end with their first column again.
            east = east[:-1]
        if len(np.unique(north)) < len(north) or len(np.unique(east)) < len(east):
            raise SettingNeededError(
                "its grid holds a row or a column twice. Set `lat` and `lon` on its source"
            )
        rows, columns = np.argsort(-north), np.argsort(east)
        if Grid(north, east[columns]).is_periodic:
            return cls(Grid(north[rows], east[columns]), rows, columns)
        widest_gap = np.diff(east[columns], append=east.min() + 360).argmax()
        columns = np.roll(columns, -(widest_gap + 1))
        # Whole turns come off the file's own numbers, which are finer near 0 than near 360.
        given = lon[columns]
        west = (given[0] + 180) % 360 - 180
        return cls(Grid(north[rows], _tidy(west + (given - given[0]) % 360)), rows, columns)

    @classmethod
    def _of_points(cls, lat: Floats, lon: Floats) -> "Orientation":
        eastwards = ((np.diff(lon, axis=1) + 180) % 360 - 180).sum() >= 0
        rows = np.arange(lat.shape[0])[:: 1 if lat[0].mean() >= lat[-1].mean() else -1]
        columns = np.arange(lat.shape[1])[:: 1 if eastwards else -1]
        return cls(
            Grid(_tidy(lat), _tidy((lon + 180) % 360 - 180)).part(rows, columns), rows, columns
        )


def as_axes(lat: Floats, lon: Floats) -> tuple[Floats, Floats, bool]:
    """Coordinates of every point as plain axes where they can be, and whether y and x swap."""
    down, across = (np.abs(np.diff(lat, axis=axis)).sum() for axis in (0, 1))
    if swapped := bool(across > 2 * down):
        lat, lon = lat.T, lon.T
    if max(np.abs(lat - lat[:, :1]).max(), np.abs(lon - lon[:1]).max()) < _FLOAT32_ERROR:
        return lat[:, 0].copy(), lon[0].copy(), swapped
    return lat, lon, swapped


def same_grid(one: Grid, other: Grid) -> bool:
    return one is other or all(
        a.shape == b.shape and np.abs((a - b + 180) % 360 - 180).max() <= 3 * _FLOAT32_ERROR
        for a, b in ((one.lat, other.lat), (one.lon, other.lon))
    )


def _tidy(degrees: Floats) -> Floats:
    """The same numbers whether a file kept them in float32 or in float64."""
    single = degrees.astype(np.float32).astype(np.float64)
    round_number = single.round(3)
    return np.where(np.abs(single - round_number) < _FLOAT32_ERROR, round_number, single) + 0.0
