"""Turning scattered points into an image, in which each pixel shows the point nearest to it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from wx_catalog.grids.grid import Floats, Indices
from wx_catalog.grids.sphere import unit_vectors

NO_POINT = -1
_PIXELS = 300_000
_SAMPLE = 2000  # So many points tell how far apart the points are.


class MapExtent(NamedTuple):
    """The edges of a map in degrees, in Matplotlib's order. `east` is greater than `west`."""

    west: float
    east: float
    south: float
    north: float


def extent_around(lat: Floats, lon: Floats) -> MapExtent:
    """The smallest map that holds these points with a margin, across the date line if need be."""
    south, north = lat.min(), lat.max()
    around = np.sort(lon % 360, axis=None)
    gaps = np.diff(around, append=around[0] + 360)
    west = around[(gaps.argmax() + 1) % len(around)]
    width = 360 - gaps.max()
    size = max(width, north - south)
    margin = size * max(0.02, 0.5 / np.sqrt(lat.size)) or 5.0
    south, north = max(south - margin, -90), min(north + margin, 90)
    if width + 2 * margin > 330:
        west = -180 if lon.min() < 0 else 0
        return MapExtent(west, west + 360, south, north)
    if west >= 180 and (lon.min() < 0 or west + width >= 360):
        west -= 360
    return MapExtent(west - margin, west + width + margin, south, north)


def nearest_points(lat: Floats, lon: Floats, extent: MapExtent) -> Indices:
    """For each pixel (row, column) from the south-west, the index of its point, or NO_POINT.

    A pixel has no point if it is further from the nearest one than a cell there reaches, as
    beyond the edge of a region or on the land of an ocean mesh.
    """
    points = unit_vectors(lat.ravel(), lon.ravel())
    tree = KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)
    sample = np.random.default_rng(0).integers(len(points), size=_SAMPLE)
    reaches = _reach(tree, points[sample])
    pixels = unit_vectors(*_pixel_centres(extent))
    distances, nearest = tree.query(pixels, distance_upper_bound=2 * reaches.max())

    is_covered = distances <= np.median(reaches)
    in_doubt = ~is_covered & np.isfinite(distances)  # Cells may be larger here than most are.
    doubted, places = np.unique(nearest[in_doubt], return_inverse=True)
    is_covered[in_doubt] = distances[in_doubt] <= _reach(tree, points[doubted])[places]
    return np.where(is_covered, nearest, NO_POINT)


def _reach(tree: KDTree, points: Floats) -> Floats:
    """A little more than the distance from each point to the corners of its square or hexagon."""
    distances, _ = tree.query(points, k=[7])  # The point itself is the first.
    return 0.65 * distances[:, 0]


def _pixel_centres(extent: MapExtent) -> tuple[Floats, Floats]:
    width, height = extent.east - extent.west, extent.north - extent.south
    step = np.sqrt(width * height / _PIXELS)
    rows, columns = int(height / step) + 1, int(width / step) + 1
    lat = extent.south + (np.arange(rows) + 0.5) * height / rows
    lon = extent.west + (np.arange(columns) + 0.5) * width / columns
    return lat[:, None], lon[None]
