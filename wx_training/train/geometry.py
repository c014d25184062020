"""Where a model's points lie, and which are neighbours: what a graph network is built from."""

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid
from wx_catalog.grids.sphere import unit_vectors

_EARTH_RADIUS_KM = 6371.0


class Geometry:
    """The places of a grid's points. A model gets one if it has an argument `geometry`.

    Points are numbered as in a flattened field. This is no pytree, so a model that keeps it in a
    field does not have its numbers trained.

    Attributes:
        lat: Degrees north, (point,).
        lon: Degrees east, (point,).
        area_weights: Each point's area, (point,), scaled to a mean of 1.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        lat, lon = np.broadcast_arrays(*grid.mesh)
        self.lat: NDArray[np.float64] = lat.flatten()
        self.lon: NDArray[np.float64] = lon.flatten()
        self.area_weights: NDArray[np.float64] = grid.areas.flatten()

    def neighbours(self, k: int) -> NDArray[np.intp]:
        """The numbers (point, k) of each point's nearest other points, the nearest first."""
        return self._grid.neighbours(k)

    def offsets(self, neighbours: NDArray[np.integer]) -> NDArray[np.float64]:
        """How many km east and north of each point its `neighbours` lie, as (point, k, 2).

        The vector has the bearing and the length of the great circle, across the poles too.
        """
        up = unit_vectors(self.lat, self.lon)
        east = unit_vectors(np.zeros_like(self.lat), self.lon + 90)
        north = np.cross(up, east)
        local = np.einsum("pkx,pxa->pka", up[neighbours], np.stack([east, north, up], -1))
        sideways = np.hypot(local[..., 0], local[..., 1])
        distance = _EARTH_RADIUS_KM * np.arctan2(sideways, local[..., 2])
        return local[..., :2] * (distance / np.where(sideways > 0, sideways, 1))[..., None]
