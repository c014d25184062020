"""Turning any regular latitude-longitude layout into the store's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.grid import Grid
from wx_training.errors import WxError

_FLOAT32_ERROR = 4e-5  # A little over the spacing of float32 near 360.


@dataclass(frozen=True, eq=False)
class Orientation:
    """North to south; a global grid from 0 east; a region in one piece, from [-180, 180)."""

    grid: Grid
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]

    @classmethod
    def of(cls, lat: Sequence[float], lon: Sequence[float]) -> "Orientation":
        north, east = _tidy(lat), _tidy(np.mod(lon, 360)) % 360
        if not (len(lat) and len(lon)) or np.abs(north).max() > 90 or np.abs(lon).max() > 720:
            raise WxError("its coordinates are not latitudes and longitudes in degrees")
        if len(set(north)) < len(north) or len(set(east)) < len(east):
            raise WxError("its grid holds a row or a column twice (such as 0 and 360 degrees east)")
        rows, columns = np.argsort(-north), np.argsort(east)
        if Grid(north, east[columns]).is_periodic:
            return cls(Grid(north[rows], east[columns]), rows, columns)
        widest_gap = np.diff(east[columns], append=east.min() + 360).argmax()
        columns = np.roll(columns, -(widest_gap + 1))
        # Whole turns come off the file's own numbers, which are finer near 0 than near 360.
        given = np.asarray(lon, np.float64)[columns]
        west = (given[0] + 180) % 360 - 180
        return cls(Grid(north[rows], _tidy(west + (given - given[0]) % 360)), rows, columns)

    @property
    def is_identity(self) -> bool:
        return bool((np.diff(self.rows) == 1).all() and (np.diff(self.columns) == 1).all())

    def apply(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return values.take(self.rows, -2).take(self.columns, -1)


def same_grid(one: Grid, other: Grid) -> bool:
    return one.shape == other.shape and all(
        np.allclose(a, b, rtol=0, atol=3 * _FLOAT32_ERROR)
        for a, b in ((one.lat, other.lat), (one.lon, other.lon))
    )


def _tidy(degrees: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
    """The same numbers whether a file kept them in float32 or in float64."""
    single = np.asarray(degrees, np.float32).astype(np.float64)
    round_number = single.round(3)
    return np.where(np.abs(single - round_number) < _FLOAT32_ERROR, round_number, single) + 0.0
