"""Exact overlaps between boxes of latitude and longitude, as shares of the target's boxes."""

import numpy as np

from wx_catalog.grids.boxes import Boxes, BoxRow
from wx_catalog.grids.polygons import expand
from wx_catalog.grids.sphere import Floats, Indices
from wx_catalog.regridding.kernels import SparseRows
from wx_catalog.regridding.separable import TargetRows
from wx_catalog.regridding.weights import sparse_rows

Entries = tuple[Indices, Indices, Floats]  # Targets, sources and shares.

_SLIVER = 1e-8  # Degrees. Boxes that overlap by less only touch.


def box_weights(source: Boxes, target: Boxes) -> SparseRows:
    """The share of each target box that each source box has."""
    parts = [no_entries()]
    for target_index, source_index, lat_share in zip(*_lat_shares(source, target), strict=True):
        source_row, target_row = source.rows[source_index], target.rows[target_index]
        targets, sources, shares = _lon_shares(source_row, target_row)
        parts.append((target_row.points[targets], source_row.points[sources], lat_share * shares))
    return sparse_rows(len(target), *joined(parts))


def separable_box_weights(
    source: Boxes, target: Boxes
) -> tuple[SparseRows, SparseRows, TargetRows]:
    """The same for a rectilinear source, as weights of its rows and weights of its columns.

    Target rows with the same longitudes share the weights of the columns.
    """
    width = len(source.rows[0].points)
    row_numbers = np.array([row.points[0] // width for row in source.rows])
    columns = source.rows[0].points % width
    target_rows, source_rows, lat_shares = _lat_shares(source, target)
    by_lat = sparse_rows(len(target.rows), target_rows, row_numbers[source_rows], lat_shares)

    parts = []
    pattern_of: dict[bytes, int] = {}
    patterns = []
    count = 0
    for row in target.rows:
        edges = row.west.tobytes() + row.east.tobytes()
        if edges not in pattern_of:
            targets, sources, shares = _lon_shares(source.rows[0], row)
            parts.append((count + targets, columns[sources], shares))
            pattern_of[edges] = count
            count += len(row.points)
        patterns.append(pattern_of[edges])
    rows = TargetRows(
        np.cumsum([0, *(len(row.points) for row in target.rows)]).astype(np.uint32),
        np.concatenate([row.points for row in target.rows]).astype(np.uint32),
        np.array(patterns, np.uint32),
    )
    return by_lat, sparse_rows(count, *joined(parts)), rows


def no_entries() -> Entries:
    """The entries of an empty matrix."""
    return np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)


def joined(parts: list[Entries]) -> Entries:
    """Several lists of entries as one."""
    targets, sources, shares = zip(*parts, strict=True)
    return np.concatenate(targets), np.concatenate(sources), np.concatenate(shares)


def _lat_shares(source: Boxes, target: Boxes) -> Entries:
    """Between rows. Latitudes are negated, so that they rise from row to row."""
    source_edges = -np.array([(row.north, row.south) for row in source.rows]).T
    start, end = -np.array([(row.north, row.south) for row in target.rows]).T
    targets, sources, low, high = _overlaps(source_edges[0], source_edges[1], start, end)
    return targets, sources, _band_area(low, high) / _band_area(start, end)[targets]


def _band_area(low: Floats, high: Floats) -> Floats:
    """Half of sin(high) - sin(low), in a form that keeps its precision at the poles."""
    return np.cos(np.deg2rad(high + low) / 2) * np.sin(np.deg2rad(high - low) / 2)


def _lon_shares(source: BoxRow, target: BoxRow) -> Entries:
    """Between the boxes of two rows. The source is laid out twice, for targets across its seam."""
    turns = 360 * np.floor((target.west - source.west[0]) / 360)
    west, east = target.west - turns, target.east - turns
    source_west = np.concatenate([source.west, source.west + 360])
    source_east = np.concatenate([source.east, source.east + 360])
    targets, sources, low, high = _overlaps(source_west, source_east, west, east)
    return targets, sources % len(source.west), (high - low) / (east - west)[targets]


def _overlaps(
    source_start: Floats, source_end: Floats, start: Floats, end: Floats
) -> tuple[Indices, Indices, Floats, Floats]:
    """Each target interval, each of the rising source intervals that it meets, and where."""
    first = np.searchsorted(source_end, start + _SLIVER, side="right")
    stop = np.searchsorted(source_start, end - _SLIVER, side="left")
    targets, places = expand(np.maximum(stop - first, 0))
    sources = first[targets] + places
    low = np.maximum(source_start[sources], start[targets])
    high = np.minimum(source_end[sources], end[targets])
    return targets, sources, low, high
