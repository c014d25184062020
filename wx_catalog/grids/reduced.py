"""Finding the rows of boxes in a list of points: reduced Gaussian and reduced lat-lon grids.

Any part of such a grid is found too, in any order, and so is a regular grid that was flattened.
"""

import numpy as np

from wx_catalog.grids.boxes import Boxes, BoxRow, eastwards, lattice_rows, midway_rows, on_lattice
from wx_catalog.grids.gaussian import find_gaussian_rows, octahedral_row_lengths
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import Floats, Indices

_LEAST_SHARE = 0.75  # Of the points, that must be one step from the next in their row.


def points_by_row(lat: Floats, lon: Floats) -> list[tuple[Indices, Floats]] | None:
    """For each latitude, north to south: its points from west to east, and their rising longitudes.

    It is None if few points share a latitude.
    """
    order = np.argsort(-lat, kind="stable")
    breaks = np.flatnonzero(-np.diff(lat[order]) > SAME_DEGREES) + 1
    if 2 * len(breaks) >= len(lat) or len(breaks) > 20 * np.sqrt(len(lat)):
        return None
    rows = []
    for points in np.split(order, breaks):
        from_west, rising = eastwards(lon[points])
        rows.append((points[from_west], rising))
    return rows


def boxes_of_points(lat: Floats, lon: Floats) -> Boxes | None:
    """The boxes around points that are evenly spaced along Gaussian or even rows, or else None."""
    rows = points_by_row(lat, lon)
    if rows is None or len(rows) < 2:
        return None
    row_lat = np.array([lat[points[0]] for points, _ in rows])
    edges = lattice_rows(row_lat, may_skip=True)
    steps = _steps(row_lat, [rising for _, rising in rows])
    if edges is None or steps is None:
        return None
    boxes = []
    for (points, rising), step, centre, north, south in zip(rows, steps, *edges, strict=True):
        even = on_lattice(rising, step)
        if even is None:
            return None
        exact, half = even[0], even[1] / 2
        boxes.append(BoxRow(centre, north, south, points, exact, exact - half, exact + half))
    return Boxes(boxes)


def boxes_of_rings(lat: Floats, lon: Floats) -> Boxes:
    """Boxes around points in even rings about the whole globe, such as those of HEALPix."""
    rings = points_by_row(lat, lon) or []
    ring_lat, north, south = midway_rows(np.array([lat[points[0]] for points, _ in rings]))
    north[0], south[-1] = 90, -90
    rows = []
    for index, (points, rising) in enumerate(rings):
        west, east = rising - 180 / len(points), rising + 180 / len(points)
        rows.append(BoxRow(ring_lat[index], north[index], south[index], points, rising, west, east))
    return Boxes(rows)


def _steps(row_lat: Floats, rows: list[Floats]) -> Floats | None:
    """The step of longitude in each row. A row with too few points to tell takes another's."""
    steps = np.full(len(rows), np.nan)
    evidence = np.zeros(len(rows), np.intp)
    for index, lon in enumerate(rows):
        gaps = np.diff(lon)
        if len(gaps) == 0:
            continue
        if gaps.min() < SAME_DEGREES:
            return None
        single_steps = gaps[gaps < gaps.min() + 2 * SAME_DEGREES]
        steps[index] = single_steps.mean()
        evidence[index] = len(single_steps)
    is_sure = evidence >= 2
    if (evidence[is_sure] + 1).sum() < _LEAST_SHARE * sum(map(len, rows)):
        return None

    gaussian = find_gaussian_rows(row_lat)
    if gaussian:
        octahedral = 360 / octahedral_row_lengths(gaussian[0])[gaussian[1]]
        if np.abs(octahedral - steps)[is_sure].max() < SAME_DEGREES:
            return octahedral
    borrowed = np.interp(-row_lat, -row_lat[is_sure], steps[is_sure])
    borrowed[np.abs(row_lat) > 90 - SAME_DEGREES] = 360
    # Two points may be several steps apart, if those between them are masked out.
    whole_fraction = steps / np.rint(steps / borrowed).clip(min=1)
    return np.where(is_sure, steps, np.where(evidence == 1, whole_fraction, borrowed))


def boxes_of_corners(lat: Floats, lon: Floats, corners: Floats) -> Boxes | None:
    """The boxes that corners (point, 4, 2) give, if all are boxes and lie in rows."""
    if corners.shape[1] != 4 or not np.isfinite(corners).all():
        return None
    corner_lat = np.sort(corners[..., 0], axis=1).clip(-90, 90)
    offsets = corners[..., 1] - lon[:, None]
    offsets = np.sort(offsets - 360 * np.rint(offsets / 360), axis=1)
    for values in (corner_lat, offsets):
        if np.abs(values[:, ::2] - values[:, 1::2]).max() > SAME_DEGREES:
            return None
    order = np.argsort(-corner_lat[:, 0], kind="stable")
    breaks = np.flatnonzero(-np.diff(corner_lat[order, 0]) > SAME_DEGREES) + 1
    rows: list[BoxRow] = []
    for in_row in np.split(order, breaks):
        from_west, rising = eastwards(lon[in_row])
        points = in_row[from_west]
        south, north = corner_lat[points[0], [0, 3]]
        west, east = rising + offsets[points, 0], rising + offsets[points, 3]
        is_level = max(np.ptp(corner_lat[points, 3]), np.ptp(lat[points])) < SAME_DEGREES
        overlaps_last_row = bool(rows) and north > rows[-1].south + SAME_DEGREES
        if not is_level or overlaps_last_row or (west[1:] < east[:-1] - 2 * SAME_DEGREES).any():
            return None
        rows.append(BoxRow(lat[points[0]], north, south, points, rising, west, east))
    return Boxes(rows)
