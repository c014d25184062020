"""Weights that interpolate linearly between the source points around each target point.

On a grid in rows that is along two rows and then between them. On a curvilinear grid it is
bilinear in a quadrilateral of points, and on any other grid linear in a Delaunay triangle.
"""

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.boxes import Boxes, BoxRow
from wx_catalog.grids.grid import CurvilinearGrid, Grid
from wx_catalog.grids.healpix import HealpixCells
from wx_catalog.grids.neighbours import nearest
from wx_catalog.grids.polygons import Polygons
from wx_catalog.grids.quadrilaterals import columns_wrap, four_corners
from wx_catalog.grids.reduced import boxes_of_rings
from wx_catalog.grids.rounding import FLOAT32_ERROR, SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices, dot, tangents
from wx_catalog.grids.voronoi import delaunay_triangles
from wx_catalog.regridding.box_overlaps import Entries, joined, no_entries
from wx_catalog.regridding.coverage import box_holding, covered_points, flat_coordinates
from wx_catalog.regridding.kernels import SparseRows
from wx_catalog.regridding.polygon_overlaps import containing
from wx_catalog.regridding.weights import sparse_rows

_NO_WEIGHT = 1e-7
_MOST_AROUND_POLE = 64  # Points of the last row, whose mean is the value at the pole.


def bilinear_weights(source: Grid, target: Grid) -> SparseRows:
    """The weights of each covered target point. Past the outermost points, their values hold."""
    is_covered = covered_points(source, target)
    covered = np.flatnonzero(is_covered)
    places = target.vectors()[covered]
    cells = source.cells
    if isinstance(cells, HealpixCells) and len(cells) == 12 * cells.side**2:
        cells = boxes_of_rings(*cells.centres())
    if isinstance(cells, Boxes):
        lat, lon = flat_coordinates(target)
        targets, sources, weights = _between_rows(cells.rows, lat[covered], lon[covered])
    elif isinstance(source, CurvilinearGrid):
        targets, sources, weights = _in_quadrilaterals(source, places)
    else:
        targets, sources, weights = _in_triangles(source.vectors(), places)

    kept = weights > _NO_WEIGHT
    parts = [(targets[kept], sources[kept], weights[kept])]
    at_rim = np.flatnonzero(np.bincount(targets[kept], minlength=len(covered)) == 0)
    if len(at_rim):
        closest = nearest(source.vectors(), places[at_rim], 1)[:, 0]
        parts.append((at_rim, closest, np.ones(len(at_rim))))
    targets, sources, weights = joined(parts)
    return sparse_rows(len(is_covered), covered[targets], sources, weights, whole=0)


def _between_rows(rows: list[BoxRow], lat: Floats, lon: Floats) -> Entries:
    parts = [no_entries()]
    gaps = np.searchsorted([-row.lat for row in rows], -lat)  # Gap `g` is north of row `g`.
    order = np.argsort(gaps, kind="stable")
    bounds = np.searchsorted(gaps[order], np.arange(1, len(rows) + 1))
    for gap, points in enumerate(np.split(order, bounds)):
        if len(points) == 0:
            continue
        if gap in (0, len(rows)):
            row, pole = (rows[0], 90) if gap == 0 else (rows[-1], -90)
            parts += _towards_pole(row, pole, points, lat[points], lon[points])
            continue
        north, south = rows[gap - 1], rows[gap]
        southern = _fractions(-lat[points], -north.lat, -south.lat)
        if north.south > south.north + SAME_DEGREES:  # The rows between them are absent.
            southern = (lat[points] <= south.north + FLOAT32_ERROR).astype(np.float64)
        parts.append(_along_row(north, points, lon[points], 1 - southern))
        parts.append(_along_row(south, points, lon[points], southern))
    return joined(parts)


def _towards_pole(
    row: BoxRow, pole: int, points: Indices, lat: Floats, lon: Floats
) -> list[Entries]:
    """Beyond a last row that encloses its pole, values tend to the mean of that row."""
    if not row.is_closed or pole not in (row.north, row.south) or row.lat == pole:
        return [_along_row(row, points, lon, np.ones(len(points)))]
    polar = _fractions(lat * np.sign(pole), row.lat * np.sign(pole), 90)
    count = min(len(row.points), _MOST_AROUND_POLE)
    ring = row.points[np.arange(count) * len(row.points) // count]
    mean = np.repeat(points, count), np.tile(ring, len(points)), np.repeat(polar / count, count)
    return [_along_row(row, points, lon, 1 - polar), mean]


def _along_row(row: BoxRow, points: Indices, lon: Floats, weights: Floats) -> Entries:
    """Divide each point's weight between the row's points to its west and east."""
    holder = box_holding(row, lon)
    lon = row.lon[0] + (lon - row.lon[0]) % 360
    west = np.searchsorted(row.lon, lon, side="right") - 1
    east = (west + 1) % len(row.lon)
    turn = np.where(east == 0, 360, 0)
    eastern = _fractions(lon, row.lon[west], row.lon[east] + turn)
    are_apart = row.west[east] + turn > row.east[west] + 2 * SAME_DEGREES
    eastern = np.where(are_apart, holder == east, eastern)
    weights = np.where(are_apart & (holder < 0), 0, weights)
    sources = row.points[np.concatenate([west, east])]
    return np.tile(points, 2), sources, np.concatenate([weights * (1 - eastern), weights * eastern])


def _fractions(degrees: Floats, start: Floats | float, end: Floats | float) -> Floats:
    """How far along the way each is. Within rounding of either end, it is at that end."""
    fractions = (degrees - start) / (end - start)
    fractions[degrees - start < FLOAT32_ERROR] = 0
    fractions[end - degrees < FLOAT32_ERROR] = 1
    return fractions


def _in_triangles(points: Floats, places: Floats) -> Entries:
    targets, corners, offsets = _around(points, delaunay_triangles(points), places)
    opposite = np.roll(offsets, -1, axis=1).conj() * np.roll(offsets, -2, axis=1)
    weights = opposite.imag / opposite.imag.sum(axis=1, keepdims=True)
    return np.repeat(targets, 3), corners.ravel(), weights.ravel()


def _in_quadrilaterals(source: Grid, places: Floats) -> Entries:
    points = source.vectors()
    mesh = np.arange(len(points)).reshape(source.shape)
    if columns_wrap(points.reshape(*source.shape, 3)):
        mesh = np.concatenate([mesh, mesh[:, :1]], axis=1)
    targets, corners, offsets = _around(points, four_corners(mesh), places)

    # Newton's method finds the (s, t) at which a + s b + t c + s t d is the target, which is 0.
    a, b, c = offsets[:, 0], offsets[:, 1] - offsets[:, 0], offsets[:, 3] - offsets[:, 0]
    d = offsets[:, 2] - a - b - c
    s, t = np.full((2, len(targets)), 0.5)
    for _ in range(12):
        miss, along_s, along_t = a + s * b + t * c + s * t * d, b + t * d, c + s * d
        determinant = (along_s.conj() * along_t).imag
        determinant[determinant == 0] = np.inf
        s = (s - (miss.conj() * along_t).imag / determinant).clip(0, 1)
        t = (t - (along_s.conj() * miss).imag / determinant).clip(0, 1)
    weights = np.stack([(1 - s) * (1 - t), s * (1 - t), s * t, (1 - s) * t], axis=1)
    return np.repeat(targets, 4), corners.ravel(), weights.ravel()


def _around(
    points: Floats, shapes: Indices, places: Floats
) -> tuple[Indices, Indices, NDArray[np.complex128]]:
    """The places that lie in one of `shapes` (shape, corner), its corners, and where those are.

    That is as seen from the place, on the plane that touches the sphere there: east + i north.
    """
    holders = np.full(len(places), -1)
    if len(shapes) and len(places):
        holders = containing(Polygons.of_corners(points[shapes]), places)
    targets = np.flatnonzero(holders >= 0)
    corners = shapes[holders[targets]]
    centres, vertices = places[targets, None], points[corners]
    east, north = tangents(centres)
    offsets = (dot(vertices, east) + 1j * dot(vertices, north)) / dot(vertices, centres)
    return targets, corners, np.asarray(offsets, np.complex128)
