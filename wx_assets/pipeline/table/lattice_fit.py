"""Recovering the numbers with which a field was unpacked, from its values and their places.

A reader of packed NetCDF computes `integer * scale_factor + add_offset`, in float64 or in float32.
To give the same bits, a lattice must repeat that with numbers that are all but the same. As
`lattices.py` says, the results must never change.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wx_catalog.frames.compact import CODE_STEP, FIRST_CODE, NO_LATTICE

Lattice = tuple[float, float, float]  # The scale, offset and base that turn codes into values.

_FITTING_ROUNDS = 8
_NEGLIGIBLE_MISSES = 0.002  # As a share of the distinct values.
_INT16_REACH = 1 << 15
_WITNESSES = 32
_MAX_CANDIDATES = 256

Function = TypeVar("Function", bound=Callable[..., Any])


def search_part(function: Function) -> Function:
    """Compile a function that only compiled code calls. A division by zero in it gives NaN.

    Such functions use plain loops, as each NumPy expression would add a second of compiling.
    """
    compile_part = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(Function, compile_part(function))


@search_part
def lattice_from(lowest: float, step: float, base: float) -> Lattice:
    """Return the lattice whose values are `float32(lowest + place * step) + base`."""
    scale = step / CODE_STEP
    return scale, lowest - FIRST_CODE * scale, base


@search_part
def value_at(place: float, lattice: Lattice) -> float:
    """Return the value that is so many steps from a lattice's lowest, as a reader decodes it."""
    scale, offset, base = lattice
    code = FIRST_CODE + place * CODE_STEP
    return np.float64(np.float32(code * scale + offset) + np.float32(base))


@search_part
def float32_spacing(magnitude: float) -> float:
    """Return the distance between float32 numbers of this magnitude."""
    return math.ldexp(1.0, max(math.frexp(magnitude)[1] - 24, -149))


@search_part
def nearest_to_zero(values: NDArray[np.float64]) -> int:
    """Return the index of the value that float32 has rounded least."""
    nearest = 0
    for index in range(len(values)):
        if abs(values[index]) < abs(values[nearest]):
            nearest = index
    return nearest


@search_part
def fit_lattice(
    values: NDArray[np.float64], places: NDArray[np.float64], step: float
) -> tuple[Lattice, int]:
    """Return the best lattice for values at whole `places` from 0, and how many it misses."""
    lattice, misses = _fit_float64(values, places, step)
    if misses > _NEGLIGIBLE_MISSES * len(values) + 1:
        other, other_misses = _fit_float32(values, places, step, misses)
        if other_misses < misses:
            return other, other_misses
    return lattice, misses


@search_part
def _line(
    values: NDArray[np.float64], places: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[float, float]:
    """Return the intercept and the slope of the weighted least-squares line."""
    total = centre = mean = 0.0
    for index, weight in enumerate(weights):
        total += weight
        centre += weight * places[index]
        mean += weight * values[index]
    centre, mean = centre / total, mean / total
    spread = tilt = 0.0
    for index, weight in enumerate(weights):
        spread += weight * ((places[index] - centre) * (places[index] - centre))
        tilt += weight * (places[index] - centre) * (values[index] - mean)
    return mean - centre * tilt / spread, tilt / spread


@search_part
def _fit_float64(
    values: NDArray[np.float64], places: NDArray[np.float64], step: float
) -> tuple[Lattice, int]:
    """Fit values that were rounded once.

    Least squares comes within a hundredth of a rounding error. Each further round moves the line
    towards the values that it still misses, by as much as their number says that it is off.
    """
    lowest = values[0]
    pulls, weights = np.empty(len(values)), np.empty(len(values))
    for index, value in enumerate(values):
        pulls[index] = value - lowest - step * places[index]
        # Small values are rounded least, and so say most. But a zero may have been set by hand.
        precision = step / float32_spacing(abs(value))
        weights[index] = precision * precision if abs(value) > step / 1024 else 0.0
    best, fewest_misses = NO_LATTICE, len(values)
    for _ in range(_FITTING_ROUNDS):
        shift, tilt = _line(pulls, places, weights)
        lowest, step = lowest + shift, step + tilt
        lattice = lattice_from(lowest, step, 0.0)
        misses = 0
        for index, value in enumerate(values):
            is_missed = value_at(places[index], lattice) != value
            pulls[index] = 2 * is_missed * (value - lowest - step * places[index])
            misses += is_missed
        if misses >= fewest_misses or step <= 0:
            break
        best, fewest_misses = lattice, misses
    return best, fewest_misses


@search_part
def _fit_float32(
    values: NDArray[np.float64], places: NDArray[np.float64], step: float, misses_to_beat: int
) -> tuple[Lattice, int]:
    """Fit values whose product was rounded before the offset was added.

    That rounding depends on which place had the integer 0, so each is tried: first on the values
    that lie furthest from the line, which a wrong place is least likely to give.
    """
    lowest = values[0]
    pulls, weights = np.empty(len(values)), np.empty(len(values))
    for index, value in enumerate(values):
        pulls[index], weights[index] = value - lowest - step * places[index], 1.0
    shift, tilt = _line(pulls, places, weights)
    lowest, step = lowest + shift, step + tilt
    witness_count = min(_WITNESSES, len(values))
    least = nearest_to_zero(values)
    first_zero = int(places[-1]) - _INT16_REACH
    best, fewest_misses = NO_LATTICE, misses_to_beat
    for nudge in (0, 1, -1):
        factor = np.float32(step + nudge * float32_spacing(step))
        zeros, bases = _candidates(first_zero, factor, lowest, step, values[least], places[least])
        for part in range(witness_count):
            start = part * len(values) // witness_count
            stop = (part + 1) * len(values) // witness_count
            witness = start + _furthest(values[start:stop], places[start:stop], lowest, step)
            kept = _keep_giving(values[witness], places[witness], factor, zeros, bases)
            zeros, bases = zeros[:kept], bases[:kept]
        for index in range(min(len(zeros), _MAX_CANDIDATES)):
            lowest_product = -np.float64(zeros[index]) * np.float64(factor)
            lattice = lattice_from(lowest_product, np.float64(factor), np.float64(bases[index]))
            misses = _count_misses(lattice, values, places, fewest_misses)
            if misses < fewest_misses:
                best, fewest_misses = lattice, misses
            if fewest_misses <= _NEGLIGIBLE_MISSES * len(values):
                return best, fewest_misses
    return best, fewest_misses


@search_part
def _candidates(
    first_zero: int,
    factor: np.float32,
    lowest: float,
    step: float,
    least_value: float,
    least_place: float,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each place that the integer 0 may have had, and the offset that was then added.

    That lies on the line. But if a value is no larger than it, that value tells its last bits too.
    """
    count = max(_INT16_REACH + 1 - first_zero, 0)
    zeros, bases = np.empty(count, np.float32), np.empty(count, np.float32)
    for index in range(count):
        zero = np.float32(np.int32(first_zero + index))
        on_line = np.float32(lowest + zero * step)
        from_value = np.float32(least_value) - (np.float32(least_place) - zero) * factor
        zeros[index] = zero
        bases[index] = from_value if abs(least_value) <= abs(on_line) else on_line
    return zeros, bases


@search_part
def _keep_giving(
    value: float,
    place: float,
    factor: np.float32,
    zeros: NDArray[np.float32],
    bases: NDArray[np.float32],
) -> int:
    """Move the candidates that give this value to the front, and return how many they are."""
    kept = 0
    for index in range(len(zeros)):
        zero, base = zeros[index], bases[index]
        zeros[kept], bases[kept] = zero, base
        kept += (np.float32(place) - zero) * factor + base == np.float32(value)
    return kept


@search_part
def _furthest(
    values: NDArray[np.float64], places: NDArray[np.float64], lowest: float, step: float
) -> int:
    """Return the index of the value that is furthest from a line, leaving out zero."""
    furthest, largest_distance = 0, 0.0
    for index, value in enumerate(values):
        distance = abs(value - lowest - step * places[index])
        if distance > largest_distance and value != 0:
            furthest, largest_distance = index, distance
    return furthest


@search_part
def _count_misses(
    lattice: Lattice, values: NDArray[np.float64], places: NDArray[np.float64], enough: int
) -> int:
    misses = 0
    for index, value in enumerate(values):
        misses += value_at(places[index], lattice) != value
        if misses >= enough:
            break
    return misses
