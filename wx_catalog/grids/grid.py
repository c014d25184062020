"""Grids and their areas."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.hashing import array_digest


@dataclass(frozen=True, eq=False)
class Grid:
    """Latitude runs north to south, and longitude west to east.

    Each is one axis, or on a curvilinear grid a value for every point (y, x).
    """

    lat: NDArray[np.float64]
    lon: NDArray[np.float64]

    @property
    def is_curvilinear(self) -> bool:
        return self.lat.ndim == 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.lat.shape[0], self.lon.shape[-1]

    @property
    def dims(self) -> tuple[str, str]:
        return ("y", "x") if self.is_curvilinear else ("lat", "lon")

    @property
    def coords(self) -> dict[str, Any]:
        """As xarray takes them."""
        rows, columns = [self.dims] * 2 if self.is_curvilinear else (("lat",), ("lon",))
        return {
            "lat": (rows, self.lat, {"units": "degrees_north", "standard_name": "latitude"}),
            "lon": (columns, self.lon, {"units": "degrees_east", "standard_name": "longitude"}),
        }

    @property
    def mesh(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Latitude and longitude in shapes that broadcast against a field."""
        return (self.lat, self.lon) if self.is_curvilinear else (self.lat[:, None], self.lon[None])

    @cached_property
    def digest(self) -> str:
        return array_digest(self.lat, self.lon)

    @property
    def is_periodic(self) -> bool:
        """Whether the last column is a neighbour of the first."""
        if self.is_curvilinear:
            return False
        gaps = np.diff(self.lon, append=self.lon[0] + 360)
        return len(gaps) > 1 and bool(np.allclose(gaps, 360 / len(gaps), rtol=0.01))

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Areas with mean 1: for each row (lat, 1), or for each point if they vary in a row."""
        areas = self._cell_areas() if self.is_curvilinear else self._row_areas()[:, None]
        if not self.is_curvilinear and len(self.lon) > 2:
            widths = np.gradient(self.lon)
            areas = areas if np.allclose(widths, widths.mean(), rtol=0.01) else areas * widths
        return areas / areas.mean()

    @property
    def areas(self) -> NDArray[np.float64]:
        """`weights` for every point."""
        return np.broadcast_to(self.weights, self.shape)

    def part(self, rows: Any, columns: Any) -> "Grid":
        if self.is_curvilinear:
            return Grid(self.lat[rows][:, columns], self.lon[rows][:, columns])
        return Grid(self.lat[rows], self.lon[columns])

    def __str__(self) -> str:
        return (
            f"{self.shape[0]}x{self.shape[1]} ({'curvilinear, ' * self.is_curvilinear}"
            f"latitude {self.lat.max():g} to {self.lat.min():g}, "
            f"longitude {self.lon.min():g} to {self.lon.max():g})"
        )

    def _row_areas(self) -> NDArray[np.float64]:
        """sin(upper edge) - sin(lower edge), as in WeatherBench 2."""
        if len(self.lat) == 1:
            return np.ones(1)
        extended = np.pad(self.lat, 1, mode="reflect", reflect_type="odd")
        edges = np.clip((extended[:-1] + extended[1:]) / 2, -90, 90)
        return -np.diff(np.sin(np.deg2rad(edges)))

    def _cell_areas(self) -> NDArray[np.float64]:
        """Of the parallelogram that a step along each axis spans on the sphere."""
        if min(self.shape) == 1:
            return np.ones(self.shape)
        points = unit_vectors(self.lat, self.lon)
        steps = np.gradient(points, axis=(0, 1), edge_order=2 if min(self.shape) > 2 else 1)
        return np.linalg.norm(np.cross(steps[0], steps[1]), axis=-1)


def unit_vectors(lat: NDArray[Any], lon: NDArray[Any]) -> NDArray[np.float64]:
    north, east = np.broadcast_arrays(np.deg2rad(lat), np.deg2rad(lon))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def degrees_of(vectors: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))), np.rad2deg(np.arctan2(y, x))


def in_runs(fields: NDArray[Any], weights: NDArray[np.float64]) -> NDArray[Any]:
    """(..., lat, lon) as (..., run, point), where each run has one of the flat `weights`."""
    return fields.reshape(*fields.shape[:-2], weights.size, -1)


def make_grid(lat: NDArray[np.float64], lon: NDArray[np.float64]) -> Grid:
    """The grid that has these coordinates."""
    return Grid(lat, lon)
