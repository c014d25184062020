"""Grids that are a list of points: reduced Gaussian, HEALPix, meshes and stations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.cells import Cells, cells_of_points, global_grid_name, point_areas
from wx_catalog.grids.protocol import Grid
from wx_catalog.grids.region import Region
from wx_catalog.grids.sphere import Floats, Indices
from wx_catalog.hashing import array_digest


@dataclass(frozen=True, eq=False)
class PointGrid(Grid):
    """A list of points without rows and columns: a reduced Gaussian grid, a mesh or stations.

    `lat` and `lon` are (point,), in the source's order and convention of longitudes.
    """

    areas_given: Floats | None = None  # (point,), in any unit. Else they follow from the points.
    corners: Floats | None = None  # (point, corner, 2): latitude and longitude, if known.
    are_stations: bool = False  # If so, a value stands for its point alone, and for no cell.

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.lat)

    @property
    def dims(self) -> tuple[str, ...]:
        return ("point",)

    @property
    def mesh(self) -> tuple[Floats, Floats]:
        return self.lat[None], self.lon[None]

    @property
    def is_periodic(self) -> bool:
        return False

    @cached_property
    def digest(self) -> str:
        """A hash of the coordinates and the areas. It is part of versions and cache keys."""
        return array_digest(self.lat, self.lon, self.weights.astype(np.float32))

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = super().to_arrays()
        arrays["areas"] = self._point_areas
        arrays["are_stations"] = np.array(self.are_stations)
        if self.corners is not None:
            arrays["corners"] = self.corners
        elif self.cut_from and self.cells:
            arrays["corners"] = self.cells.corners(np.arange(len(self.lat)))
        return arrays

    def subset(self, rows: slice | Indices, columns: slice | Indices) -> Grid:
        """The grid of the points `columns`, which keep the cells that they have in this one."""
        corners = None if self.corners is None else self.corners[columns]
        areas = self._point_areas[columns]
        origin = self._origin(slice(None), columns) if corners is None else None
        lat, lon = self.lat[columns], self.lon[columns]
        return PointGrid(lat, lon, areas, corners, self.are_stations, cut_from=origin)

    def within(self, region: Region) -> tuple[Indices, Indices, Grid]:
        """Exactly the points in the region, in this grid's order. They need not be neighbours."""
        inside = np.flatnonzero(region.contains_lat(self.lat) & region.contains_lon(self.lon))
        only_row = np.zeros(1, np.intp)
        return only_row, inside, self.subset(only_row, inside)

    def coarsened(self, factor: int) -> Grid:
        raise WxError(
            f"`coarsen` averages rows and columns, which the grid {self} lacks. Use `regrid`"
        )

    def _find_cells(self) -> Cells:
        """For stations, these are the areas to which each is the nearest."""
        return cells_of_points(self.lat, self.lon, self.corners, self.are_stations)

    @cached_property
    def _point_areas(self) -> Floats:
        if self.areas_given is not None:
            return self.areas_given
        return point_areas(cast(Cells, self.cells))

    def _cell_areas(self) -> Floats:
        return self._point_areas[None]

    @cached_property
    def _name(self) -> str | None:
        return None if self.are_stations else global_grid_name(self.lat, self.lon)

    def __str__(self) -> str:
        if self._name:
            return f"{self._name} ({len(self.lat):,} points)"
        return f"of {len(self.lat):,} points ({self._extent()})"
