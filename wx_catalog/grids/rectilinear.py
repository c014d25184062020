"""Regular and Gaussian grids, whose rows are parallels and whose columns are meridians."""

from dataclasses import replace

import numpy as np

from wx_catalog.errors import WxError
from wx_catalog.grids.boxes import boxes_of_axes
from wx_catalog.grids.cells import Cells
from wx_catalog.grids.protocol import Grid
from wx_catalog.grids.region import Region, unwrap_from
from wx_catalog.grids.sphere import Floats, Indices


class RectilinearGrid(Grid):
    """A grid with one latitude for each row and one longitude for each column.

    Neither need be evenly spaced: a regular Gaussian grid is rectilinear too.
    """

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lat), len(self.lon)

    @property
    def dims(self) -> tuple[str, ...]:
        return "lat", "lon"

    @property
    def mesh(self) -> tuple[Floats, Floats]:
        return self.lat[:, None], self.lon[None]

    @property
    def is_periodic(self) -> bool:
        gaps = np.diff(self.lon, append=self.lon[0] + 360)
        return len(gaps) > 1 and bool(np.allclose(gaps, 360 / len(gaps), rtol=0.01))

    def subset(self, rows: slice | Indices, columns: slice | Indices) -> Grid:
        origin = self._origin(rows, columns)
        return RectilinearGrid(self.lat[rows], self.lon[columns], cut_from=origin)

    def within(self, region: Region) -> tuple[Indices, Indices, Grid]:
        """Exactly the points in the region, with longitudes that rise from its western edge."""
        rows = np.flatnonzero(region.contains_lat(self.lat))
        if region.lon is None:
            return rows, np.arange(len(self.lon)), self.subset(rows, slice(None))
        west, east = region.lon
        lon = unwrap_from(west, self.lon)
        columns = np.argsort(lon)[: region.contains_lon(self.lon).sum()]
        if not self.is_periodic and (np.diff(columns) != 1).any():
            raise WxError(
                f"Going east from {west:g} to {east:g} leaves the grid {self} and enters it again. "
                "Give the region's `lon` as (west, east)."
            )
        return rows, columns, replace(self.subset(rows, columns), lon=lon[columns])

    def coarsened(self, factor: int) -> Grid:
        lat = self.lat.reshape(-1, factor).mean(1)
        lon = self.lon.reshape(-1, factor).mean(1)
        return RectilinearGrid(lat.round(6), lon.round(6))

    def _find_cells(self) -> Cells | None:
        return boxes_of_axes(self.lat, self.lon)

    def _cell_areas(self) -> Floats:
        row_areas = self._row_areas()[:, None]
        if len(self.lon) <= 2:
            return row_areas
        widths = np.gradient(self.lon)
        if np.allclose(widths, widths.mean(), rtol=0.01):
            return row_areas
        return row_areas * widths

    def _row_areas(self) -> Floats:
        """sin(northern bound) - sin(southern bound) of each row, as in WeatherBench 2."""
        if len(self.lat) == 1:
            return np.ones(1)
        extended = np.pad(self.lat, 1, mode="reflect", reflect_type="odd")
        bounds = np.clip((extended[:-1] + extended[1:]) / 2, -90, 90)
        return -np.diff(np.sin(np.deg2rad(bounds)))

    def __str__(self) -> str:
        height, width = self.shape
        return f"{height}x{width} ({self._extent()})"
