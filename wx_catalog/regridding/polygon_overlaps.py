"""Which cells of any two grids overlap and by how much, and which cell holds a point."""

from typing import Any, NamedTuple

import numpy as np

from wx_catalog.grids.cells import Cells
from wx_catalog.grids.neighbours import search_tree
from wx_catalog.grids.polygons import Polygons, blocks
from wx_catalog.grids.sphere import Floats, Indices, normalized, tangents
from wx_catalog.regridding.box_overlaps import Entries, joined, no_entries
from wx_catalog.regridding.clipping import common_areas
from wx_catalog.regridding.kernels import SparseRows
from wx_catalog.regridding.weights import sparse_rows

_OUTLINE_ERROR = 1e-3  # How far a polygon may stray from a curved edge, in cells of the finer grid.
_WHOLE = 1 - 3 * _OUTLINE_ERROR
_SLIVER = 1e-8  # Of the smaller cell. Cells that overlap by less only touch.
_DOT = 1e-6  # Radians: the size of the triangle that stands for a point.


class SizeGroup(NamedTuple):
    """Polygons of about one size, so that a search around them need not reach far."""

    members: Indices
    tree: Any  # Of their centres.
    radius: float


def polygon_weights(source: Cells, target: Cells) -> SparseRows:
    """The share of each target cell that each source cell has."""
    source_areas, target_areas = source.areas(), target.areas()
    cell_size = np.sqrt(min(source_areas.mean(), target_areas.mean()))
    targets, sources, shares = _shares(source, target, _OUTLINE_ERROR * cell_size)
    if isinstance(source, Polygons):
        shares *= source.shares()[sources]
    return sparse_rows(len(target), targets, sources, shares, _WHOLE)


def containing(cells: Cells, points: Floats) -> Indices:
    """The cell that holds each of the unit vectors (point, 3), or -1. A cell includes its edges."""
    east, north = tangents(points[:, None])
    bearings = np.array([[0.3], [2.4], [4.5]])
    dots = normalized(points[:, None] + _DOT * (np.cos(bearings) * east + np.sin(bearings) * north))
    tolerance = _OUTLINE_ERROR * np.sqrt(cells.areas().mean())
    which, holders, shares = _shares(cells, Polygons.of_corners(dots), tolerance)
    order = np.lexsort((-holders, shares.round(6), which))
    is_best = np.diff(which[order], append=-1) != 0
    found = np.full(len(points), -1)
    found[which[order][is_best]] = holders[order][is_best]
    return found


def _shares(source: Cells, target: Cells, tolerance: float) -> Entries:
    """The grid with fewer cells is outlined whole, and the other block by block."""
    source_is_larger = len(source) > len(target)
    larger, smaller = (source, target) if source_is_larger else (target, source)
    whole = smaller.outlines(np.arange(len(smaller)), tolerance)
    whole_groups = _by_size(whole)
    parts = [no_entries()]
    for block in blocks(len(larger)):
        part = larger.outlines(block, tolerance)
        these, those = _nearby_pairs(part, whole, whole_groups)
        areas = common_areas(part, these, whole, those)
        part_areas, whole_areas = (
            np.abs(part.signed_areas[these]),
            np.abs(whole.signed_areas[those]),
        )
        kept = areas > _SLIVER * np.minimum(part_areas, whole_areas)
        if source_is_larger:
            parts.append((those[kept], block[these[kept]], areas[kept] / whole_areas[kept]))
        else:
            parts.append((block[these[kept]], those[kept], areas[kept] / part_areas[kept]))
    return joined(parts)


def _by_size(polygons: Polygons) -> list[SizeGroup]:
    centres, radii = polygons.circles
    sizes = np.floor(np.log2(radii.clip(min=_DOT)) + 0.5)
    groups = []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        groups.append(SizeGroup(members, search_tree(centres[members]), radii[members].max()))
    return groups


def _nearby_pairs(
    one: Polygons, other: Polygons, other_groups: list[SizeGroup]
) -> tuple[Indices, Indices]:
    """The pairs of polygons whose circles meet."""
    all_these, all_those = [], []
    for group in _by_size(one):
        for other_group in other_groups:
            reach = group.radius + other_group.radius
            pairs = group.tree.sparse_distance_matrix(
                other_group.tree, reach, output_type="ndarray"
            )
            these, those = group.members[pairs["i"]], other_group.members[pairs["j"]]
            do_meet = pairs["v"] <= one.circles[1][these] + other.circles[1][those]
            all_these.append(these[do_meet])
            all_those.append(those[do_meet])
    return np.concatenate(all_these), np.concatenate(all_those)
