"""Finding the nearest points on the sphere, with ties settled by index and not by rounding."""

from typing import Any

import numpy as np

from wx_catalog.grids.sphere import Floats, Indices

_SAME_DISTANCE = 1e-12  # Radians.
_SAME_PLACE = 1e-7  # Radians: under a metre.
_MOST_ENTRIES = 1 << 21  # Of one search, to bound its memory.


def search_tree(points: Floats) -> Any:
    """A k-d tree of unit vectors (point, 3). Its distances are chords."""
    from scipy.spatial import KDTree  # Slow to import.

    return KDTree(points, balanced_tree=False, compact_nodes=False)


def nearest(points: Floats, places: Floats, k: int) -> Indices:
    """The `k` nearest of `points` to each of `places`, (place, k). Ties go to the lower index."""
    tree = search_tree(points)
    found = np.empty((len(places), k), np.intp)
    unsettled = np.arange(len(places))
    wanted = k + 2
    while len(unsettled):
        wanted = min(wanted, len(points))
        still_tied = []
        for block in np.array_split(unsettled, len(unsettled) * wanted // _MOST_ENTRIES + 1):
            distances, indices = tree.query(places[block], range(1, wanted + 1))
            is_further = np.diff(distances, axis=1, prepend=0) > _SAME_DISTANCE
            ranks = is_further.cumsum(axis=1)
            found[block] = np.sort(ranks * len(points) + indices, axis=1)[:, :k] % len(points)
            still_tied.append(block[ranks[:, k - 1] == ranks[:, -1]])
        if wanted == len(points):
            break
        unsettled = np.concatenate(still_tied)
        wanted *= 3
    return found


def nearest_others(points: Floats, k: int) -> Indices:
    """The `k` nearest other points of each, (point, k)."""
    found = nearest(points, points, k + 1)
    is_left_out = found == np.arange(len(points))[:, None]
    is_left_out[~is_left_out.any(axis=1), -1] = True  # It is one of many in the same place.
    return found[~is_left_out].reshape(-1, k)


def distinct_places(points: Floats) -> tuple[Indices, Indices]:
    """The first of `points` in each place, and for each point the number of its place."""
    rounded = np.rint(points / _SAME_PLACE)
    order = np.lexsort(rounded.T)
    is_new = np.concatenate([[True], np.diff(rounded[order], axis=0).any(axis=1)])
    places = np.empty(len(points), np.intp)
    places[order] = is_new.cumsum() - 1
    return order[is_new], places


def copies(points: Floats) -> Indices:
    """How many of `points` are in the place of each."""
    _, places = distinct_places(points)
    return np.bincount(places)[places]
