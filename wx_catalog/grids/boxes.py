"""Cells that are boxes of latitude and longitude, in rows: regular, Gaussian and reduced grids.

An edge lies midway between two points, and a global grid is closed at the poles, as in CDO and
WeatherBench 2. Coordinates that were rounded to float32 are first put back on their lattice.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wx_catalog.grids.gaussian import find_gaussian_rows, gaussian_rows
from wx_catalog.grids.polygons import Polygons, along_edges
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices, unit_vectors

_MOST_SEGMENTS = 64


@dataclass(frozen=True, eq=False)
class BoxRow:
    """Boxes between the same two latitudes, from west to east. Their longitudes rise."""

    lat: float
    north: float
    south: float
    points: Indices  # The index of each box in the flattened grid.
    lon: Floats
    west: Floats
    east: Floats

    @property
    def is_closed(self) -> bool:
        """Whether the boxes go all the way round the globe."""
        return bool((self.east - self.west).sum() > 360 - 1e-3)


@dataclass(frozen=True, eq=False)
class Boxes:
    """The cells of a grid whose points lie in rows, which are listed from north to south."""

    rows: list[BoxRow]

    def __len__(self) -> int:
        return sum(len(row.points) for row in self.rows)

    @cached_property
    def _bounds(self) -> Floats:
        """The south, north, west and east of each point."""
        bounds = np.empty((4, len(self)))
        for row in self.rows:
            bounds[:, row.points] = np.broadcast_arrays(row.south, row.north, row.west, row.east)
        return bounds

    def areas(self) -> Floats:
        """The areas on the unit sphere."""
        areas = np.empty(len(self))
        for row in self.rows:
            height = np.sin(np.deg2rad(row.north)) - np.sin(np.deg2rad(row.south))
            areas[row.points] = height * np.deg2rad(row.east - row.west)
        return areas

    def corners(self, points: Indices) -> Floats:
        """Latitude and longitude (point, 4, 2), anticlockwise from the south-west."""
        south, north, west, east = self._bounds[:, points]
        corners = np.array([[south, west], [south, east], [north, east], [north, west]])
        return np.moveaxis(corners, -1, 0)

    def outlines(self, points: Indices, tolerance: float) -> Polygons:
        """Polygons that follow each parallel to within `tolerance` radians."""
        south, north, west, east = np.deg2rad(self._bounds[:, points])
        segments = np.ones((len(points), 4), np.intp)
        for edge, lat in ((0, south), (2, north)):
            # A great circle between points `w` apart strays w² sin(2 lat) / 16 from their parallel.
            per_radian = np.sqrt(np.abs(np.sin(2 * lat)) / (16 * tolerance)).clip(min=1)
            segments[:, edge] = np.ceil((east - west) * per_radian).clip(1, _MOST_SEGMENTS)
        counts, vertices = along_edges(self.corners(points), segments)
        return Polygons.of(counts, unit_vectors(*vertices.T))

    def select(self, kept: Indices) -> "Boxes":
        """The boxes of these points, numbered in that order."""
        new_index = np.full(len(self), -1)
        new_index[kept] = np.arange(len(kept))
        rows = []
        for row in self.rows:
            points = new_index[row.points]
            stays = points >= 0
            if stays.any():
                lon, west, east = row.lon[stays], row.west[stays], row.east[stays]
                rows.append(replace(row, points=points[stays], lon=lon, west=west, east=east))
        return Boxes(rows)


def boxes_of_axes(lat: Floats, lon: Floats) -> Boxes | None:
    """The boxes of a rectilinear grid. Those of a lone row or column are taken to be square."""
    if len(lat) == len(lon) == 1:
        return None
    row_order = np.argsort(-lat)
    column_order, rising = eastwards(lon)
    lat = lat[row_order]
    if len(lon) == 1:
        half = (lat[0] - lat[1]) / 2
        lon, west, east = rising, rising - half, rising + half
    else:
        lon, west, east = _column_edges(rising)
    if len(lat) == 1:
        half = np.median(east - west) / 2
        north, south = (lat + half).clip(max=90), (lat - half).clip(min=-90)
    else:
        lat, north, south = lattice_rows(lat, may_skip=False) or midway_rows(lat)
    return Boxes(
        [
            BoxRow(lat[i], north[i], south[i], row * len(lon) + column_order, lon, west, east)
            for i, row in enumerate(row_order)
        ]
    )


def eastwards(lon: Floats) -> tuple[Indices, Floats]:
    """The order in which longitudes rise from the widest gap between them, and those longitudes."""
    order = np.argsort(lon % 360, kind="stable")
    rising = lon[order] % 360
    gaps = np.diff(rising, append=rising[0] + 360)
    if gaps.max() < 1.01 * gaps[-1]:
        return order, rising
    first = gaps.argmax() + 1
    return np.roll(order, -first), np.concatenate([rising[first:] - 360, rising[:first]])


def on_lattice(lon: Floats, step: float) -> tuple[Floats, float] | None:
    """Rising longitudes that are about whole `step`s apart, made exactly so, and the exact step."""
    places = np.concatenate([[0], np.rint(np.diff(lon) / step).cumsum()])
    lattices = []
    dividing = 360 / max(round(360 / step), 1)
    lattices.append((np.rint(2 * lon[0] / dividing) * dividing / 2, dividing))
    lattices.append((lon[0], dividing))
    if places[-1]:
        lattices.append((lon[0], (lon[-1] - lon[0]) / places[-1]))
    for first, exact_step in lattices:
        exact = first + exact_step * places
        if np.abs(exact - lon).max() < min(SAME_DEGREES, 0.02 * step):
            return exact, exact_step
    return None


def lattice_rows(lat: Floats, may_skip: bool) -> tuple[Floats, Floats, Floats] | None:
    """The exact latitude, north and south of falling rows, if they are Gaussian or evenly spaced.

    With `may_skip`, rows may be absent between them.
    """
    gaps = -np.diff(lat)
    if not may_skip and gaps.max() > 1.5 * gaps.min():
        return None
    gaussian = None if np.ptp(gaps) < 1e-9 else find_gaussian_rows(lat)
    if gaussian:
        number, rows = gaussian
        exact, north, south = midway_rows(gaussian_rows(number))
        return exact[rows], north[rows], south[rows]
    even = on_lattice(-lat, gaps[gaps < 1.5 * gaps.min()].mean())
    if even is None:
        return None
    exact, step = -even[0], even[1]
    return exact, *_closed_at_poles(exact, exact + step / 2, exact - step / 2)


def midway_rows(lat: Floats) -> tuple[Floats, Floats, Floats]:
    """The latitude, north and south of falling rows, with each edge midway between two."""
    edges = _midpoints(lat)
    return lat, *_closed_at_poles(lat, edges[:-1], edges[1:])


def _closed_at_poles(lat: Floats, north: Floats, south: Floats) -> tuple[Floats, Floats]:
    """The edges, ending at both poles if there is no room for a further row before either."""
    room = 1.001 * (north - south)
    north, south = north.clip(max=90), south.clip(min=-90)
    if 90 - lat[0] <= room[0] and lat[-1] + 90 <= room[-1]:
        north[0], south[-1] = 90, -90
    return north, south


def _column_edges(lon: Floats) -> tuple[Floats, Floats, Floats]:
    """The exact longitude, west and east of rising columns."""
    gaps = np.diff(lon)
    even = on_lattice(lon, gaps.mean()) if gaps.max() < 1.5 * gaps.min() else None
    if even:
        lon = even[0]
    edges = _midpoints(lon)
    seam = lon[0] + 360 - lon[-1]
    if seam < 1.5 * max(gaps[0], gaps[-1]):
        edges[0], edges[-1] = lon[0] - seam / 2, lon[-1] + seam / 2
    return lon, edges[:-1], edges[1:]


def _midpoints(axis: Floats) -> Floats:
    extended = np.pad(axis, 1, mode="reflect", reflect_type="odd")
    return (extended[:-1] + extended[1:]) / 2
