"""Where the points of a field lie: the `Grid` protocol, and each kind of grid behind it.

All that depends on the kind of grid is a method here, so callers need not ask which they have.
Inside wx every field has rows and columns, and a list of points is a single row. Only what users
see has the `field_shape`, in which that row is the axis `point`. To add a kind:

1. subclass `Grid`, and write its abstract methods;
2. have `grid_from_arrays` return it;
3. add an example to `GRIDS` in tests/catalog/grids/test_grid_contract.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.boxes import boxes_of_axes
from wx_catalog.grids.cells import Cells, cells_of_points, global_grid_name, point_areas
from wx_catalog.grids.coarsening import block_means
from wx_catalog.grids.neighbours import nearest_others
from wx_catalog.grids.quadrilaterals import cells_of_mesh
from wx_catalog.grids.region import Region, unwrap_from
from wx_catalog.grids.sphere import Floats as Floats
from wx_catalog.grids.sphere import Indices as Indices
from wx_catalog.grids.sphere import lat_lon_of, unit_vectors
from wx_catalog.hashing import array_digest


class GridOrigin(NamedTuple):
    """The grid that another was cut from, and which of its rows and columns were kept."""

    whole: "Grid"
    rows: Indices
    columns: Indices

    def cells(self) -> Cells | None:
        """The cells of the points that were kept."""
        if self.whole.cells is None:
            return None
        kept = self.rows[:, None] * self.whole.shape[1] + self.columns
        return self.whole.cells.select(kept.ravel())


@dataclass(frozen=True, eq=False)
class Grid(ABC):
    """What every horizontal grid offers. Get one from `make_grid`.

    Rows run north to south and columns west to east. `lat` and `lon` are in degrees, and their
    shapes depend on the kind of grid: use `mesh` to compute with them.
    """

    lat: Floats
    lon: Floats
    # A part keeps the cells that it has in the whole, which its own points may not tell.
    cut_from: GridOrigin | None = field(default=None, kw_only=True, repr=False)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The rows and columns of one field."""

    @property
    def field_shape(self) -> tuple[int, ...]:
        """The shape of one field along `dims`, as users get it."""
        return self.shape[-len(self.dims) :]

    @property
    @abstractmethod
    def dims(self) -> tuple[str, ...]:
        """The names of a field's dimensions, in the Zarr store and in xarray."""

    def as_fields(self, values: Any) -> Any:
        """Reshape (..., row, column) to (..., *dims), as users get it. It copies nothing."""
        return values.reshape(*values.shape[:-2], *self.field_shape)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """What `grid_from_arrays` makes this grid again from."""
        return {"lat": self.lat, "lon": self.lon}

    @property
    @abstractmethod
    def mesh(self) -> tuple[Floats, Floats]:
        """Latitude and longitude in shapes that broadcast against a field."""

    @property
    @abstractmethod
    def is_periodic(self) -> bool:
        """Whether the last column is a neighbour of the first."""

    @abstractmethod
    def subset(self, rows: slice | Indices, columns: slice | Indices) -> "Grid":
        """The grid of these rows and columns."""

    @abstractmethod
    def within(self, region: Region) -> tuple[Indices, Indices, "Grid"]:
        """The neighbouring rows and columns that cover a region, and the grid that they form.

        They are empty if no point lies in the region.
        """

    @abstractmethod
    def coarsened(self, factor: int) -> "Grid":
        """The grid of the centres of square blocks of points. `factor` must divide the shape."""

    @abstractmethod
    def _find_cells(self) -> Cells | None:
        """What `cells` gives."""

    @abstractmethod
    def _cell_areas(self) -> Floats:
        """The cells' areas in any unit, in the shape that `weights` has."""

    @abstractmethod
    def __str__(self) -> str:
        """The shape and the extent, for messages."""

    @cached_property
    def weights(self) -> Floats:
        """The cells' areas, scaled to a mean of 1, in a shape that broadcasts against a field.

        That is (rows, 1) where all cells of a row are alike, and else (rows, columns).
        """
        areas = self._cell_areas()
        return areas / areas.mean()

    @property
    def areas(self) -> Floats:
        """The `weights` of every point, as a read-only array in the shape of a field."""
        return np.broadcast_to(self.weights, self.shape)

    @cached_property
    def cells(self) -> Cells | None:
        """The cell around each point of the flattened grid, or None if too few points tell it."""
        return self.cut_from.cells() if self.cut_from else self._find_cells()

    def vectors(self) -> Floats:
        """The points of the flattened grid on the unit sphere, (point, 3)."""
        return unit_vectors(*self.mesh).reshape(-1, 3)

    def neighbours(self, k: int) -> Indices:
        """The `k` nearest other points of each point, (point, k), in the flattened grid.

        The nearest comes first, and of two that are as near, the one with the lower index.
        """
        others = self.shape[0] * self.shape[1] - 1
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= others:
            raise WxError(
                f"A point of the grid {self} cannot have {k!r} neighbours. "
                f"Ask for a whole number from 1 to {others:,}."
            )
        return nearest_others(self.vectors(), int(k))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cells, which are large, when the grid is sent to a worker."""
        return {name: value for name, value in vars(self).items() if name != "cells"}

    @property
    def auxiliary_coordinates(self) -> tuple[str, ...]:
        """The coordinates that are no dimension, which CF lists in the attribute `coordinates`."""
        return tuple(name for name in ("lat", "lon") if name not in self.dims)

    @property
    def coords(self) -> dict[str, Any]:
        """The coordinates as xarray takes them: for each name, (dimensions, values, attributes)."""
        lat_dims = ("lat",) if "lat" in self.dims else self.dims
        lon_dims = ("lon",) if "lon" in self.dims else self.dims
        return {
            "lat": (lat_dims, self.lat, {"units": "degrees_north", "standard_name": "latitude"}),
            "lon": (lon_dims, self.lon, {"units": "degrees_east", "standard_name": "longitude"}),
        }

    @cached_property
    def digest(self) -> str:
        """A hash of the coordinates. It is part of versions and cache keys."""
        return array_digest(self.lat, self.lon)

    def _origin(self, rows: slice | Indices, columns: slice | Indices) -> GridOrigin | None:
        """The `cut_from` of a part of this grid."""
        all_rows, all_columns = map(np.arange, self.shape)
        rows, columns = all_rows[rows], all_columns[columns]
        if np.array_equal(rows, all_rows) and np.array_equal(columns, all_columns):
            return self.cut_from
        return GridOrigin(self, rows, columns)

    def _extent(self) -> str:
        return (
            f"latitude {self.lat.max():g} to {self.lat.min():g}, "
            f"longitude {self.lon.min():g} to {self.lon.max():g}"
        )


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
        return CurvilinearGrid(self.lat[rows][:, columns], self.lon[rows][:, columns])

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


def grid_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Grid:
    """The grid whose `to_arrays` gave these. Other arrays among them are ignored."""
    lat, lon = arrays["lat"], arrays["lon"]
    if "areas" not in arrays:
        return make_grid(lat, lon)
    return PointGrid(lat, lon, arrays["areas"], arrays.get("corners"), bool(arrays["are_stations"]))


def make_grid(lat: Floats, lon: Floats) -> Grid:
    """The grid that has these coordinates: an axis of each, or both for every point (y, x)."""
    if lat.ndim == 2:
        return CurvilinearGrid(lat, lon)
    return RectilinearGrid(lat, lon)


def group_by_weight(fields: NDArray[Any], weights: Floats) -> NDArray[Any]:
    """Reshape fields (..., y, x) to (..., run, point), where a run's points share one weight.

    `weights` are a grid's, so a run is a row or a single point, in the order of `weights.ravel()`.
    """
    return fields.reshape(*fields.shape[:-2], weights.size, -1)


def _lowest_to_highest(indices: Indices) -> Indices:
    if len(indices) == 0:
        return indices
    return np.arange(indices.min(), indices.max() + 1)
