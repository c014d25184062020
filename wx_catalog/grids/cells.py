"""The cell around each point of a grid, and how the cells of a list of points are found."""

from typing import Protocol

import numpy as np

from wx_catalog.errors import WxError
from wx_catalog.grids.gaussian import find_gaussian_rows, octahedral_row_lengths
from wx_catalog.grids.healpix import HealpixCells
from wx_catalog.grids.polygons import Polygons
from wx_catalog.grids.reduced import boxes_of_corners, boxes_of_points
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices, unit_vectors
from wx_catalog.grids.voronoi import voronoi_cells


class Cells(Protocol):
    """The cells of a flattened grid: `Boxes`, `HealpixCells` or any `Polygons`."""

    def __len__(self) -> int: ...

    def areas(self) -> Floats:
        """The areas on the unit sphere."""

    def corners(self, points: Indices) -> Floats:
        """The latitude and longitude of these cells' corners, (point, corner, 2)."""

    def outlines(self, points: Indices, tolerance: float) -> Polygons:
        """Polygons whose edges are within about `tolerance` radians of these cells' edges."""

    def select(self, kept: Indices) -> "Cells":
        """The cells with these indices."""


def cells_of_points(lat: Floats, lon: Floats, corners: Floats | None, are_stations: bool) -> Cells:
    """The cells by the grid's definition or by its corners, and else the Voronoi cells."""
    # The edges of HEALPix are curved, so its corners say less than its definition.
    healpix = None if are_stations else HealpixCells.find(lat, lon)
    if healpix is not None:
        return healpix
    if corners is not None:
        polygons = _polygons_of(corners)
        _check_corners(polygons, lat, lon)
        return boxes_of_corners(lat, lon, corners) or polygons
    boxes = None if are_stations else boxes_of_points(lat, lon)
    return boxes or voronoi_cells(unit_vectors(lat, lon))


def _polygons_of(corners: Floats) -> Polygons:
    """A corner that is NaN, as those are that a cell does not use, is left out."""
    vertices = unit_vectors(corners[..., 0], corners[..., 1])
    is_used = np.isfinite(vertices.sum(axis=-1))
    vertices[~is_used] = 0, 0, 1
    is_used[~is_used.any(axis=1), 0] = True
    return Polygons.of(is_used.sum(axis=1), vertices[is_used])


def _check_corners(polygons: Polygons, lat: Floats, lon: Floats) -> None:
    """Refuse corners that are in other units than the points, in another order, or blank."""
    centres, radii = polygons.circles
    distances = np.linalg.norm(centres - unit_vectors(lat, lon), axis=1)
    is_wrong = ~(distances <= 1.5 * radii) | (polygons.counts < 3)
    # A box all the way around a pole has only two different corners.
    is_wrong &= np.abs(lat) < 90 - SAME_DEGREES
    if is_wrong.any():
        first = is_wrong.argmax()
        raise WxError(
            f"The corners of {is_wrong.sum():,} of a grid's {len(lat):,} cells do not lie around "
            f"their points, such as that at latitude {lat[first]:g}, longitude {lon[first]:g}. "
            "Correct the bounds of its coordinates in the file, or remove them."
        )


def point_areas(cells: Cells) -> Floats:
    """The area on the unit sphere that each point stands for. Points in one place share a cell."""
    if isinstance(cells, Polygons):
        return cells.areas() * cells.shares()
    return cells.areas()


def global_grid_name(lat: Floats, lon: Floats) -> str | None:
    """A name such as O96, N48 or H8, if these are all the points of such a grid."""
    if len(lat) % 12 == 0:
        healpix = HealpixCells.find(lat, lon)
        if healpix is not None and len(lat) == 12 * healpix.side**2:
            return f"H{healpix.side}"
    boxes = boxes_of_points(lat, lon)
    if boxes is None or not all(row.is_closed for row in boxes.rows):
        return None
    gaussian = find_gaussian_rows(np.array([row.lat for row in boxes.rows]))
    if gaussian is None or len(boxes.rows) < 2 * gaussian[0]:
        return None
    number = gaussian[0]
    lengths = np.array([len(row.points) for row in boxes.rows])
    if (lengths == octahedral_row_lengths(number)).all():
        return f"O{number}"
    return f"N{number}" if np.ptp(lengths) else None
