"""Delaunay triangles and Voronoi cells of any points on the sphere.

Where the points end, at the rim of a region or around a lone station, a cell would reach across
the empty part of the globe. It is ended about half a spacing from its point instead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.neighbours import distinct_places, search_tree
from wx_catalog.grids.polygons import Polygons
from wx_catalog.grids.sphere import Floats, Indices, dot, normalized, tangents, unit_vectors

_GAP = 2.5  # A triangle spans a gap if its circle is so many local spacings in radius.
_FAR = 0.93  # The chord of 55 degrees.
_WIDEST_RIM = 0.5  # Radians.
_LONE_SPACING = 0.01  # Radians, for a single point.


def delaunay_triangles(points: Floats) -> Indices:
    """The triangles (triangle, 3) between neighbouring points, less those that span a gap."""
    firsts, _ = distinct_places(points)
    hull = _hull(points[firsts])
    return firsts[hull.simplices[~_span_gaps(points[firsts], hull)]]


def voronoi_cells(points: Floats) -> Polygons:
    """The part of the sphere that is nearest to each point. Points in one place get one cell."""
    firsts, places = distinct_places(points)
    sites = points[firsts]
    hull = _hull(sites)
    spans_gap = _span_gaps(sites, hull)
    if spans_gap.any():
        hull = _hull(np.concatenate([sites, _fence(sites, hull.simplices, spans_gap)]))

    # The corners of a cell are the centres of the circles of the triangles at its site.
    owners = hull.simplices.ravel()
    corners = np.repeat(hull.equations[:, :3], 3, axis=0)[owners < len(sites)]
    owners = owners[owners < len(sites)]
    east, north = tangents(sites)
    bearings = np.arctan2(dot(corners, north[owners]), dot(corners, east[owners]))
    counts = np.bincount(owners, minlength=len(sites))
    cells = Polygons.of(counts[counts > 0], corners[np.lexsort((bearings, owners))])
    if counts.all():
        return cells.select(places)
    # A site too near another for the hull to tell them apart takes that one's cell.
    return cells.select(search_tree(sites[counts > 0]).query(points)[1])


def _hull(sites: Floats) -> Any:
    """The convex hull, whose faces are the Delaunay triangles.

    Points are added in the empty parts of the globe, so that any sites, however few, give one.
    """
    from scipy.spatial import ConvexHull  # Slow to import.

    index = np.arange(48)
    spiral = unit_vectors(np.rad2deg(np.arcsin((2 * index + 1) / 48 - 1)), 137.508 * index)
    is_far = search_tree(sites).query(spiral)[0] > _FAR
    return ConvexHull(np.concatenate([sites, spiral[is_far]]))


def _spacings(sites: Floats, neighbour: int) -> Floats:
    """The distance from each site to its second, fourth or other nearest `neighbour`."""
    if len(sites) == 1:
        return np.array([_LONE_SPACING])
    return search_tree(sites).query(sites, [min(neighbour + 1, len(sites))])[0][:, 0]


def _span_gaps(sites: Floats, hull: Any) -> NDArray[np.bool_]:
    """Which triangles are far larger than the spacing of the sites at their corners."""
    spacings = _spacings(sites, 4)
    of_vertices = np.zeros(len(hull.points))
    of_vertices[: len(sites)] = np.maximum(spacings, np.median(spacings))
    radii = np.linalg.norm(hull.equations[:, :3] - hull.points[hull.simplices[:, 0]], axis=1)
    return radii > np.minimum(_GAP * of_vertices[hull.simplices].min(axis=1), 1.1 * _FAR)


def _fence(sites: Floats, triangles: Indices, spans_gap: NDArray[np.bool_]) -> Floats:
    """Points about one spacing out from the sites beside a gap, which bound those sites' cells."""
    spacings = _spacings(sites, 2)
    usual = np.median(spacings)
    rim = np.unique(triangles[spans_gap])
    rim = rim[rim < len(sites)]
    is_alone = ~np.isin(rim, triangles[~spans_gap])
    reach = spacings[rim].clip(usual / 2, np.where(is_alone, 4 * usual, np.inf))
    reach = reach.clip(max=_WIDEST_RIM)[:, None, None]
    east, north = tangents(sites[rim, None])
    bearings = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    outwards = np.cos(bearings) * east + np.sin(bearings) * north
    posts = normalized(sites[rim, None] + np.tan(reach) * outwards)
    clearance = search_tree(sites).query(posts)[0]
    return posts[clearance > 0.9 * reach[..., 0]]
