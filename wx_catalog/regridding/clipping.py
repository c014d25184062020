"""The area that two polygons on the sphere have in common, by Sutherland and Hodgman's clipping."""

import math

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.polygons import Polygons
from wx_catalog.grids.sphere import Floats, Indices
from wx_catalog.regridding.kernels import machine_code

Vector = tuple[float, float, float]


def common_areas(one: Polygons, these: Indices, other: Polygons, those: Indices) -> Floats:
    """The area on the unit sphere in which polygon `these[i]` and polygon `those[i]` overlap."""
    areas = np.empty(len(these))
    if len(these) == 0:
        return areas
    # The second of a pair does the cutting, which is quickest if it is convex and has few edges.
    one_cost = np.where(one.are_convex, 1, 3) * one.counts
    other_cost = np.where(other.are_convex, 1, 3) * other.counts
    is_swapped = one_cost[these] < other_cost[those]
    areas[~is_swapped] = _clipped(one, these[~is_swapped], other, those[~is_swapped])
    areas[is_swapped] = _clipped(other, those[is_swapped], one, these[is_swapped])
    return areas


def _clipped(subjects: Polygons, these: Indices, cutters: Polygons, those: Indices) -> Floats:
    areas = np.zeros(len(these))
    # A cut adds at most one vertex for every two that the subject has.
    room = 4 * int(subjects.counts.max() + cutters.counts.max())
    machine_code(_clip_pairs)(
        np.ascontiguousarray(subjects.vertices),
        subjects.starts[these],
        subjects.counts[these],
        np.ascontiguousarray(cutters.vertices),
        cutters.starts[those],
        cutters.counts[those],
        cutters.are_convex[those],
        np.empty((2, room, 3)),
        areas,
    )
    return areas * np.sign(subjects.signed_areas[these] * cutters.signed_areas[those])


def _clip_pairs(
    subjects: Floats,
    subject_starts: Indices,
    subject_counts: Indices,
    cutters: Floats,
    cutter_starts: Indices,
    cutter_counts: Indices,
    are_convex: NDArray[np.bool_],
    scratch: Floats,
    areas: Floats,
) -> None:
    """Add each pair's common area to `areas`, negated once for each polygon that goes clockwise.

    A cutter that is not convex is taken as a fan of triangles, of which some count negatively.
    """

    def at(vertices: Floats, index: int) -> Vector:
        return vertices[index, 0], vertices[index, 1], vertices[index, 2]

    def put(vertices: Floats, index: int, p: Vector) -> None:
        vertices[index, 0], vertices[index, 1], vertices[index, 2] = p

    def minus(p: Vector, q: Vector) -> Vector:
        return p[0] - q[0], p[1] - q[1], p[2] - q[2]

    def dot(p: Vector, q: Vector) -> float:
        return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]

    def cross(p: Vector, q: Vector) -> Vector:
        return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]

    def between(p: Vector, q: Vector, share: float) -> Vector:
        x, y, z = minus(q, p)
        x, y, z = p[0] + share * x, p[1] + share * y, p[2] + share * z
        length = math.sqrt(x * x + y * y + z * z)
        return x / length, y / length, z / length

    def volume(p: Vector, q: Vector, r: Vector) -> float:
        return dot(p, cross(minus(q, p), minus(r, p)))

    kept, spare = scratch[0], scratch[1]
    for pair in range(len(areas)):
        first = cutter_starts[pair]
        if cutter_counts[pair] < 3:
            continue
        sides = cutter_counts[pair] if are_convex[pair] else 3
        for piece in range(cutter_counts[pair] - sides + 1):
            start = at(cutters, first)
            turn = volume(start, at(cutters, first + piece + 1), at(cutters, first + piece + 2))
            if turn == 0:
                continue
            turn = math.copysign(1.0, turn)
            count = subject_counts[pair]
            for vertex in range(count):
                put(kept, vertex, at(subjects, subject_starts[pair] + vertex))

            for side in range(1, sides + 1):
                end = at(cutters, first + piece + side if side < sides else first)
                normal = cross(start, minus(end, start))
                remaining = 0
                last = at(kept, count - 1)
                last_height = turn * dot(normal, minus(last, start))
                for vertex in range(count):
                    point = at(kept, vertex)
                    height = turn * dot(normal, minus(point, start))
                    if height * last_height < 0:
                        share = last_height / (last_height - height)
                        put(spare, remaining, between(last, point, share))
                        remaining += 1
                    if height >= 0:
                        put(spare, remaining, point)
                        remaining += 1
                    last, last_height = point, height
                    remaining = min(remaining, len(spare) - 2)
                kept, spare = spare, kept
                count = remaining
                start = end
                if count < 3:
                    break

            for vertex in range(2, count):
                p, q, r = at(kept, 0), at(kept, vertex - 1), at(kept, vertex)
                cosines = 1 + dot(p, q) + dot(q, r) + dot(r, p)
                areas[pair] += turn * 2 * math.atan2(volume(p, q, r), cosines)
