"""Mergeable float64 moments of fields, over their finite points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

# Each weighting has three columns: total weight, mean, and weighted sum of squared deviations.
WEIGHT, MEAN, SQUARES = range(3)


def merge(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Combine moments (part, ..., 3) over their first axis."""
    weights, means, squares = np.moveaxis(moments, -1, 0)
    weight = weights.sum(0)
    # Measured from one part's mean, equal means merge exactly and a large offset does no harm.
    origin = np.take_along_axis(means, weights.argmax(0)[None], 0)[0]
    mean = origin + (weights * (means - origin)).sum(0) / np.where(weight > 0, weight, 1)
    return np.stack([weight, mean, (squares + weights * (means - mean) ** 2).sum(0)], -1)


def mean_and_deviation(moments: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """NaN where there were no points."""
    weight = np.where(moments[..., WEIGHT] > 0, moments[..., WEIGHT], np.nan)
    mean = np.where(np.isnan(weight), np.nan, moments[..., MEAN])
    return mean, np.sqrt(moments[..., SQUARES] / weight)


@compiled(fastmath={"reassoc"})
def _add_up(row: NDArray[Any], origin: float) -> tuple[int, float, float]:
    total = squares = 0.0
    for x in range(len(row)):
        deviation = np.float64(row[x]) - origin
        total += deviation
        squares += deviation * deviation
    return len(row), total, squares


@compiled()
def _first_finite(field: NDArray[Any]) -> float:
    for value in field.flat:
        if np.isfinite(value):
            return np.float64(value)
    return 0.0


@compiled()
def _add_up_finite(row: NDArray[Any], origin: float) -> tuple[int, float, float]:
    count, total, squares = 0, 0.0, 0.0
    for value in row:
        if np.isfinite(value):
            deviation = np.float64(value) - origin
            count += 1
            total += deviation
            squares += deviation * deviation
    return count, total, squares


@compiled()
def fill_moments(
    fields: NDArray[Any], row_weights: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """Put the moments of (field, lat, lon) into `out` (field, weighting, 3), which holds zeros."""
    for at in range(len(fields)):
        origin = _first_finite(fields[at])
        sums = out[at]
        for y in range(len(row_weights)):
            count, total, squares = _add_up(fields[at, y], origin)
            if not np.isfinite(squares):
                count, total, squares = _add_up_finite(fields[at, y], origin)
            for kind, weight in enumerate((1.0, row_weights[y])):
                sums[kind, WEIGHT] += weight * count
                sums[kind, MEAN] += weight * total
                sums[kind, SQUARES] += weight * squares
        for kind in range(len(sums)):
            if sums[kind, WEIGHT] > 0:
                shift = sums[kind, MEAN] / sums[kind, WEIGHT]
                sums[kind, SQUARES] = max(sums[kind, SQUARES] - shift * sums[kind, MEAN], 0.0)
                sums[kind, MEAN] = origin + shift


@compiled(fastmath={"reassoc"})
def _add_up_changes(later: NDArray[Any], earlier: NDArray[Any], origin: float) -> tuple[float, ...]:
    count = total = squares = 0.0
    for x in range(len(later)):
        deviation = _change(later[x], earlier[x], origin)
        present = deviation == deviation
        deviation = deviation if present else 0.0
        count += present
        total += deviation
        squares += deviation * deviation
    return count, total, squares


@compiled(fastmath=False)
def _change(later: float, earlier: float, origin: float) -> float:
    """Apart from the sums, so that the compiler may not reorder these subtractions."""
    return np.float64(later) - np.float64(earlier) - origin


@compiled()
def change_moments(
    values: NDArray[Any],
    later: NDArray[np.intp],
    earlier: NDArray[np.intp],
    row_weights: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Moments (pair, channel, 3) of `values[later] - values[earlier]`. A place of -1 means zero."""
    out = np.zeros((len(later), values.shape[1], 3))
    zeros = np.zeros(values.shape[2:], values.dtype)
    for pair in range(len(later)):
        for channel in range(values.shape[1]):
            after = values[later[pair], channel]
            before = values[earlier[pair], channel] if earlier[pair] >= 0 else zeros
            origin = _first_finite(after) - _first_finite(before)
            weight = total = squares = 0.0
            for y, row_weight in enumerate(row_weights):
                count, row_total, row_squares = _add_up_changes(after[y], before[y], origin)
                weight += row_weight * count
                total += row_weight * row_total
                squares += row_weight * row_squares
            if weight > 0:
                shift = total / weight
                out[pair, channel] = weight, origin + shift, max(squares - shift * total, 0.0)
    return out
