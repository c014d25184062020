"""Rotated, projected and other grids whose rows and columns bend on the globe."""

import numpy as np

from wx_catalog.grids.cells import Cells
from wx_catalog.grids.coarsening import block_means
from wx_catalog.grids.protocol import Grid
from wx_catalog.grids.quadrilaterals import cells_of_mesh
from wx_catalog.grids.region import Region
from wx_catalog.grids.sphere import Floats, Indices, lat_lon_of, unit_vectors


class CurvilinearGrid(Grid):
    """A grid with a latitude and a longitude for every point (y, x), such as a rotated pole's."""

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.lat.shape
        return height, width

    @property
    def dims(self) -> tuple[str, ...]:
        return "y", "x"

    @property
    def mesh(self) -> tuple[Floats, Floats]:
        return self.lat, self.lon

    @property
    def is_periodic(self) -> bool:
        return False

    def subset(self, rows: slice | Indices, columns: slice | Indices) -> Grid:
        lat, lon = self.lat[rows][:, columns], self.lon[rows][:, columns]
        # A grid that is only turned over must not depend on which way its file ran.
        is_cut = lat.shape != self.shape or self.cut_from is not None
        return CurvilinearGrid(lat, lon, cut_from=self._origin(rows, columns) if is_cut else None)

    def within(self, region: Region) -> tuple[Indices, Indices, Grid]:
        """The smallest box of rows and columns that holds every point in the region."""
        inside = region.contains_lat(self.lat) & region.contains_lon(self.lon)
        rows_inside, columns_inside = inside.nonzero()
        rows = _lowest_to_highest(rows_inside)
        columns = _lowest_to_highest(columns_inside)
        return rows, columns, self.subset(rows, columns)

    def coarsened(self, factor: int) -> Grid:
        # Means are taken in space, as those of longitudes fail at the date line and the poles.
        points = np.moveaxis(unit_vectors(self.lat, self.lon), -1, 0)
        centres = np.moveaxis(block_means(points, np.ones(1), factor), 0, -1)
        lat, lon = lat_lon_of(centres)
        return CurvilinearGrid(lat.round(6), lon.round(6))

    def _find_cells(self) -> Cells | None:
        return cells_of_mesh(self.lat, self.lon)

    def _cell_areas(self) -> Floats:
        """The area of the parallelogram that a step along each axis spans on the sphere."""
        if min(self.shape) == 1:
            return np.ones(self.shape)
        points = unit_vectors(self.lat, self.lon)
        along_y, along_x = np.gradient(
            points, axis=(0, 1), edge_order=2 if min(self.shape) > 2 else 1
        )
        return np.linalg.norm(np.cross(along_y, along_x), axis=-1)

    def __str__(self) -> str:
        height, width = self.shape
        return f"{height}x{width} (curvilinear, {self._extent()})"


def _lowest_to_highest(indices: Indices) -> Indices:
    if len(indices) == 0:
        return indices
    return np.arange(indices.min(), indices.max() + 1)
