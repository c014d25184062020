"""Cells as polygons on the unit sphere, whose edges are arcs of great circles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.neighbours import copies
from wx_catalog.grids.sphere import Floats, Indices, dot, lat_lon_of, normalized

_SAME_VERTEX = 1e-10  # Radians.
_BLOCK = 1 << 17  # Polygons that are worked on at a time, to bound the memory.


def expand(counts: Indices) -> tuple[Indices, Indices]:
    """For groups of these sizes laid end to end: each member's group, and its place in it."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]


def blocks(count: int) -> list[Indices]:
    """The numbers up to `count`, in pieces whose polygons take little memory."""
    return [np.arange(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]


def along_edges(corners: Floats, segments: Indices) -> tuple[Indices, Floats]:
    """Cut the edge after each of `corners` (cell, corner, 2) into so many even `segments`.

    It gives the number of vertices of each cell, and all vertices (vertex, 2).
    """
    edges, places = expand(segments.ravel())
    starts = corners.reshape(-1, 2)[edges]
    ends = np.roll(corners, -1, axis=1).reshape(-1, 2)[edges]
    fractions = places / segments.ravel()[edges]
    return segments.sum(axis=1), starts + fractions[:, None] * (ends - starts)


@dataclass(frozen=True, eq=False)
class Polygons:
    """Polygons with any number of vertices each, which go round either way."""

    counts: Indices  # The number of vertices of each, which is at least 1.
    vertices: Floats  # (vertex, 3): unit vectors, polygon after polygon.

    @classmethod
    def of(cls, counts: Indices, vertices: Floats) -> "Polygons":
        """The polygons of these vertices, less those that repeat the next one."""
        given = cls(counts, vertices)
        edges = vertices[given._following] - vertices
        kept = dot(edges, edges) > _SAME_VERTEX**2
        is_point = ~np.logical_or.reduceat(kept, given.starts)
        kept[given.starts[is_point]] = True
        if kept.all():
            return given
        return cls(np.add.reduceat(kept.astype(np.intp), given.starts), vertices[kept])

    @classmethod
    def of_corners(cls, corners: Floats) -> "Polygons":
        """The polygons of unit vectors (polygon, corner, 3), in which corners may be repeated."""
        return cls.of(np.full(len(corners), corners.shape[1]), corners.reshape(-1, 3))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> Indices:
        """Where each polygon's first vertex is."""
        return np.cumsum(self.counts) - self.counts

    @property
    def _following(self) -> Indices:
        following = np.arange(1, len(self.vertices) + 1)
        following[self.starts + self.counts - 1] = self.starts
        return following

    def select(self, kept: Indices) -> "Polygons":
        """The polygons with these indices."""
        polygons, places = expand(self.counts[kept])
        return Polygons(self.counts[kept], self.vertices[self.starts[kept][polygons] + places])

    def outlines(self, points: Indices, tolerance: float) -> "Polygons":
        """The polygons with these indices, which are exact whatever the tolerance."""
        return self.select(points)

    def corners(self, points: Indices) -> Floats:
        """Latitude and longitude (point, corner, 2), filled up by repeating the last corner."""
        counts = self.counts[points, None]
        places = np.minimum(np.arange(counts.max()), counts - 1)
        return np.stack(lat_lon_of(self.vertices[self.starts[points, None] + places]), axis=-1)

    def areas(self) -> Floats:
        """The areas on the unit sphere."""
        parts = [self.select(block).signed_areas for block in blocks(len(self))]
        return np.abs(np.concatenate(parts))

    def shares(self) -> Floats:
        """1 for each polygon, but 1/n for each of n copies, as of two stations in one place."""
        return 1 / copies(normalized(np.add.reduceat(self.vertices, self.starts)))

    @cached_property
    def signed_areas(self) -> Floats:
        """The areas, which are negative where the vertices go clockwise."""
        first = np.repeat(self.vertices[self.starts], self.counts, axis=0)
        second, third = self.vertices, self.vertices[self._following]
        volume = dot(first, np.cross(second - first, third - first))
        cosines = 1 + dot(first, second) + dot(second, third) + dot(third, first)
        return np.add.reduceat(2 * np.arctan2(volume, cosines), self.starts)

    @cached_property
    def are_convex(self) -> NDArray[np.bool_]:
        """Which polygons turn the same way at every vertex."""
        following = self._following
        edges = self.vertices[following] - self.vertices
        turns = dot(self.vertices[following], np.cross(edges, edges[following]))
        turns *= np.repeat(np.sign(self.signed_areas), self.counts)
        return np.minimum.reduceat(turns, self.starts) > 0

    @cached_property
    def circles(self) -> tuple[Floats, Floats]:
        """The centre (polygon, 3) and the radius, as a chord, of a circle around each polygon."""
        centres = normalized(np.add.reduceat(self.vertices, self.starts))
        spokes = self.vertices - np.repeat(centres, self.counts, axis=0)
        return centres, np.sqrt(np.maximum.reduceat(dot(spokes, spokes), self.starts))
