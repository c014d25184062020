"""The cells of a curvilinear grid, whose corners lie amid each four neighbouring points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.polygons import Polygons
from wx_catalog.grids.sphere import Floats, dot, normalized, unit_vectors


def cells_of_mesh(lat: Floats, lon: Floats) -> Polygons | None:
    """The cells around points (y, x), or None if there is only one row or column."""
    if min(lat.shape) < 2:
        return None
    points = unit_vectors(lat, lon)
    by_column = points.swapaxes(0, 1)
    if columns_wrap(points):
        by_column = np.concatenate([by_column[-1:], by_column, by_column[:1]])
    else:
        by_column = _extended(by_column)
    padded = _extended(by_column.swapaxes(0, 1))
    corners = normalized(padded[:-1, :-1] + padded[1:, :-1] + padded[1:, 1:] + padded[:-1, 1:])
    return Polygons.of_corners(four_corners(corners))


def has_blank_coordinates(lat: Floats, lon: Floats) -> bool:
    """Whether four neighbouring points (y, x) are in one place, which no true mesh has."""
    places = four_corners(lat + 1j * lon)
    return bool((places == places[:, :1]).all(axis=1).any())


def columns_wrap(points: Floats) -> bool:
    """Whether the first column of points (y, x, 3) comes next after the last, as on a globe."""
    if points.shape[1] < 4:
        return False
    step = np.linalg.norm(points[:, -1] - points[:, -2], axis=-1)
    miss = np.linalg.norm(_beyond(points[:, -1], points[:, -2]) - points[:, 0], axis=-1)
    return bool(miss.sum() < 0.5 * step.sum())


def four_corners(mesh: NDArray[Any]) -> NDArray[Any]:
    """What a mesh (y, x, ...) holds around each of its squares: (square, 4, ...)."""
    corners = np.stack([mesh[:-1, :-1], mesh[1:, :-1], mesh[1:, 1:], mesh[:-1, 1:]], axis=2)
    return corners.reshape(-1, *corners.shape[2:])


def _extended(rows: Floats) -> Floats:
    """Rows of points with one more before and after.

    Beyond a row that is all one point, a pole, the new row is such that the corners are that pole.
    """
    ends = []
    for last, before in ((rows[0], rows[1]), (rows[-1], rows[-2])):
        is_pole = np.ptp(last, axis=0).max() < 1e-5
        ends.append(last if is_pole else _beyond(last, before))
    return np.concatenate([ends[0][None], rows, ends[1][None]])


def _beyond(last: Floats, before: Floats) -> Floats:
    """The points one more step along the great circles from `before` to `last`."""
    return 2 * dot(last, before)[..., None] * last - before
