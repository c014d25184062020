"""Finding the lattice of a field that was once packed: the evenly spaced values that it takes.

GRIB's steps are powers of two, and those of packed NetCDF are any number. A poor lattice costs
space and never a value, because `wx_catalog.frames.compact` keeps what is off it as it is.

A shard is named by its values alone, and the table records each lattice for Zarr's readers. So the
lattice found for a field must never change, on any machine: all sums here are in a fixed order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table import lattice_fit
from wx_assets.pipeline.table.lattice_fit import (
    Lattice,
    fit_lattice,
    float32_spacing,
    lattice_from,
    nearest_to_zero,
    search_part,
    value_at,
)
from wx_catalog.frames.compact import FIRST_CODE, NO_LATTICE
from wx_catalog.runtime.compiled import compiled

_SAMPLE_POINTS = 1 << 16
_MIN_DISTINCT = 8  # Fewer values compress as well without a lattice.
_MAX_MISSED = 0.04  # The share of distinct values that may be off a lattice that still pays.
_MAX_PLACES = 2.0**22
_SMALL_GAP = 0.02  # The quantile of the gaps between values that is taken for a few whole steps.
_MAX_STEPS_IN_SMALL_GAP = 4  # Unless the step is a power of two.
_NEAR = 0.25  # In steps: how far from its place a rounded value may lie.


def find_lattices(fields: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the scale, the offset and the base (field, 3) for each of `fields` (field, ...)."""
    points = fields.reshape(len(fields), -1)
    stride = (points.shape[1] // _SAMPLE_POINTS) | 1
    lattices = np.empty((len(fields), 3))
    _fill_lattices(np.sort(points[:, ::stride], axis=1), lattices)
    lattices[np.fmax.reduce(points, 1) >= FIRST_CODE] = NO_LATTICE
    return lattices


@compiled(uses=(lattice_fit,))
def _fill_lattices(samples: NDArray[np.float32], out: NDArray[np.float64]) -> None:
    for field in range(len(samples)):
        out[field, 0], out[field, 1], out[field, 2] = _lattice_of(_distinct(samples[field]))


@search_part
def _distinct(ascending: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return each finite value once, and the two zeros as one."""
    values = np.empty(len(ascending))
    count = 0
    for value in ascending:
        if math.isfinite(value) and (count == 0 or value != values[count - 1]):
            values[count] = np.float64(value) + 0.0
            count += 1
    return values[:count]


@search_part
def _lattice_of(values: NDArray[np.float64]) -> Lattice:
    """Return the lattice of some distinct, ascending values, or NO_LATTICE."""
    if len(values) < _MIN_DISTINCT:
        return NO_LATTICE
    gaps = np.empty(len(values) - 1)
    for index in range(len(gaps)):
        gaps[index] = values[index + 1] - values[index]
    small_gap = _small_gap(gaps)
    # Steps that are no wider than float32's own save nothing.
    spacing = float32_spacing(max(abs(values[0]), abs(values[-1])))
    finest_step = max(2 * spacing, (values[-1] - values[0]) / _MAX_PLACES)
    allowed_misses = int(_MAX_MISSED * len(values))

    least_rounded = values[nearest_to_zero(values)]
    step = math.ldexp(1.0, math.frexp(1.5 * small_gap)[1] - 1)
    while step >= finest_step:
        for anchor in (least_rounded, values[0]):
            lowest = anchor + step * np.rint((values[0] - anchor) / step)
            if _misses(values, lowest, step, allowed_misses) <= allowed_misses:
                return lattice_from(lowest, step, 0.0)
        step /= 2

    for steps_in_gap in range(1, _MAX_STEPS_IN_SMALL_GAP + 1):
        if small_gap / steps_in_gap < 2 * finest_step:
            break
        step = _refined_step(gaps, small_gap / steps_in_gap)
        on_steps, places = _on_steps(values, step)
        if len(values) - len(on_steps) <= allowed_misses:
            lattice, misses = fit_lattice(on_steps, places, step)
            misses += len(values) - len(on_steps)
            if misses <= allowed_misses:
                return lattice
    return NO_LATTICE


@search_part
def _small_gap(gaps: NDArray[np.float64]) -> float:
    """Return one of the smallest gaps, but not the very smallest, which a stray value may make."""
    rank = int(_SMALL_GAP * len(gaps))
    gap = 0.0
    for _ in range(_MAX_STEPS_IN_SMALL_GAP + 1):  # Where gaps are this varied, any of them will do.
        gap, count = _next_gap(gaps, gap)
        rank -= count
        if rank < 0:
            break
    return gap


@search_part
def _next_gap(gaps: NDArray[np.float64], above: float) -> tuple[float, int]:
    """Return the smallest gap that is clearly over `above`, and how many are about that size."""
    smallest = np.inf
    for gap in gaps:
        if gap >= 1.5 * above:
            smallest = min(smallest, gap)
    count = 0
    for gap in gaps:
        count += smallest <= gap < 1.5 * smallest
    return smallest, count


@search_part
def _misses(values: NDArray[np.float64], lowest: float, step: float, enough: int) -> int:
    """Count the values that are off a lattice, until there are more than `enough`."""
    lattice = lattice_from(lowest, step, 0.0)
    per_step = 1 / step
    misses = 0
    for value in values:
        misses += value_at(np.rint((value - lowest) * per_step), lattice) != value
        if misses > enough:
            break
    return misses


@search_part
def _refined_step(gaps: NDArray[np.float64], step: float) -> float:
    """Improve a rough step by the gaps that are whole steps, short ones first."""
    for longest in (1.0, 4.0, 16.0, 64.0, 256.0):
        length = steps = 0.0
        per_step = 1 / step
        for gap in gaps:
            whole = np.rint(gap * per_step)
            if 1 <= whole <= longest and abs(gap * per_step - whole) < _NEAR:
                length += gap
                steps += whole
        if steps:
            step = length / steps
    return step


@search_part
def _on_steps(
    values: NDArray[np.float64], step: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the values that are whole steps from the middle one, and their places from 0.

    Each is counted from the last that fitted, so that the error of `step` does not add up.
    """
    middle = len(values) // 2
    kept, places = np.empty(len(values)), np.empty(len(values))
    kept[middle], places[middle] = values[middle], 0.0
    first = last = middle
    for direction, end in ((1, len(values)), (-1, -1)):
        at = middle
        for index in range(middle + direction, end, direction):
            steps = (values[index] - kept[at]) / step
            if abs(steps - np.rint(steps)) < _NEAR:
                at += direction
                kept[at], places[at] = values[index], places[at - direction] + np.rint(steps)
        first, last = min(first, at), max(last, at)
    lowest_place = places[first]
    for index in range(first, last + 1):
        places[index] -= lowest_place
    return kept[first : last + 1], places[first : last + 1]
