"""Moments of fields on a point grid, where each point has a weight of its own.

`moments.py` weighs whole rows, and is several times slower with a row for each point.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table import moments
from wx_assets.pipeline.table.moments import change_from, first_finite, put_moments
from wx_catalog.runtime.compiled import compiled


def fill_point_moments(
    fields: NDArray[np.float32], weights: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """Do what `fill_moments` does, for `fields` (field, 1, point) and `weights` (point,)."""
    each = np.arange(len(fields))
    nothing = np.full(len(fields), -1)
    for weighting, of_points in enumerate((np.ones(len(weights)), weights)):
        out[:, weighting] = point_change_moments(fields, each, fields, nothing, of_points)[:, 0]


@compiled(uses=[moments])
def point_change_moments(
    later: NDArray[Any],
    in_later: NDArray[np.intp],
    earlier: NDArray[Any],
    in_earlier: NDArray[np.intp],
    weights: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Do what `change_moments` does, for arrays (frame, channel, point) and their `weights`."""
    out = np.zeros((len(in_later), later.shape[1], 3))
    zeros = np.zeros(later.shape[2] if in_earlier.min() < 0 else 0, later.dtype)
    for pair in range(len(in_later)):
        for channel in range(later.shape[1]):
            after = later[in_later[pair], channel]
            before = earlier[in_earlier[pair], channel] if in_earlier[pair] >= 0 else zeros
            origin = first_finite(after) - first_finite(before)
            weight, total, squares = _weighted_sums(after, before, origin, weights)
            put_moments(weight, total, squares, origin, out[pair, channel])
    return out


@compiled(uses=[moments], fastmath={"reassoc"})
def _weighted_sums(
    later: NDArray[Any], earlier: NDArray[Any], origin: float, weights: NDArray[np.float64]
) -> tuple[float, float, float]:
    """The weight, the sum and the sum of squares of the finite `later - earlier - origin`."""
    weight = total = squares = 0.0
    for point in range(len(later)):
        deviation = change_from(later[point], earlier[point], origin)
        is_finite = abs(deviation) < np.inf
        deviation = deviation if is_finite else 0.0
        weight += weights[point] if is_finite else 0.0
        total += weights[point] * deviation
        squares += weights[point] * deviation * deviation
    return weight, total, squares
