"""`Grid`: what every kind of horizontal grid offers.

All that depends on the kind of grid is a method here, so callers need not ask which they have.
Inside wx every field has rows and columns, and a list of points is a single row. Only what users
see has the `field_shape`, in which that row is the axis `point`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.grids.cells import Cells
from wx_catalog.grids.neighbours import nearest_others
from wx_catalog.grids.region import Region
from wx_catalog.grids.sphere import Floats, Indices, unit_vectors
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
