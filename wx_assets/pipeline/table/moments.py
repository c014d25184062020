"""The mean and variance of fields over their finite points, in a form that can be merged.

Moments are three float64 numbers on an array's last axis: the total weight, the mean, and the
weighted sum of squared deviations from it. Sums are taken from an origin near the values, so that
a large offset, as of pressure in Pa, costs no precision.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

WEIGHT, MEAN, SQUARES = range(3)


def merge(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Combine moments (part, ..., 3) over their first axis."""
    weights, means, squares = np.moveaxis(moments, -1, 0)
    weight = weights.sum(0)
    # Measured from one part's mean, equal means merge exactly and a large offset does no harm.
    heaviest_part = weights.argmax(0)
    origin = np.take_along_axis(means, heaviest_part[None], 0)[0]
    mean = origin + (weights * (means - origin)).sum(0) / np.where(weight > 0, weight, 1)
    merged_squares = (squares + weights * (means - mean) ** 2).sum(0)
    return np.stack([weight, mean, merged_squares], -1)


def mean_and_deviation(moments: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the mean and the standard deviation of moments (..., 3), or NaN without points."""
    weight = np.where(moments[..., WEIGHT] > 0, moments[..., WEIGHT], np.nan)
    mean = np.where(np.isnan(weight), np.nan, moments[..., MEAN])
    return mean, np.sqrt(moments[..., SQUARES] / weight)


@compiled()
def fill_moments(
    fields: NDArray[Any], row_weights: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """Put the moments of `fields` (field, lat, lon) into `out` (field, weighting, 3).

    `out` must hold zeros. The first weighting counts all points alike, and the second by their row.
    """
    for field in range(len(fields)):
        origin = first_finite(fields[field])
        sums = out[field]
        for row in range(len(row_weights)):
            count, total, squares = _sum_row(fields[field, row], origin)
            if not np.isfinite(squares):  # Only such a row pays for a test of each value.
                count, total, squares = _sum_finite_in_row(fields[field, row], origin)
            for weighting, weight in enumerate((1.0, row_weights[row])):
                sums[weighting, WEIGHT] += weight * count
                sums[weighting, MEAN] += weight * total
                sums[weighting, SQUARES] += weight * squares
        for weighting in range(len(sums)):
            if sums[weighting, WEIGHT] > 0:
                shift = sums[weighting, MEAN] / sums[weighting, WEIGHT]
                about_mean = sums[weighting, SQUARES] - shift * sums[weighting, MEAN]
                sums[weighting, SQUARES] = max(about_mean, 0.0)
                sums[weighting, MEAN] = origin + shift


@compiled()
def change_moments(
    later: NDArray[Any],
    in_later: NDArray[np.intp],
    earlier: NDArray[Any],
    in_earlier: NDArray[np.intp],
    row_weights: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the weighted moments (pair, channel, 3) of `later[in_later] - earlier[in_earlier]`.

    Both arrays are (frame, channel, lat, lon). Where `in_earlier` is -1, nothing is subtracted.
    """
    out = np.zeros((len(in_later), later.shape[1], 3))
    zeros = np.zeros(later.shape[2:] if in_earlier.min() < 0 else (0, 0), later.dtype)
    for pair in range(len(in_later)):
        for channel in range(later.shape[1]):
            after = later[in_later[pair], channel]
            before = earlier[in_earlier[pair], channel] if in_earlier[pair] >= 0 else zeros
            origin = first_finite(after) - first_finite(before)
            weight = total = squares = 0.0
            for row, row_weight in enumerate(row_weights):
                count, row_total, row_squares = _sum_row_changes(after[row], before[row], origin)
                weight += row_weight * count
                total += row_weight * row_total
                squares += row_weight * row_squares
            put_moments(weight, total, squares, origin, out[pair, channel])
    return out


@compiled()
def put_moments(
    weight: float, total: float, squares: float, origin: float, out: NDArray[np.float64]
) -> None:
    """Turn weighted sums from an `origin` into moments. Without weight, `out` stays as it is."""
    if weight > 0:
        shift = total / weight
        out[WEIGHT] = weight
        out[MEAN] = origin + shift
        out[SQUARES] = max(squares - shift * total, 0.0)


@compiled()
def first_finite(field: NDArray[Any]) -> float:
    """Return a field's first finite value, or 0: an origin that lies near its values."""
    for value in field.flat:
        if np.isfinite(value):
            return np.float64(value)
    return 0.0


@compiled(fastmath={"reassoc"})
def _sum_row(row: NDArray[Any], origin: float) -> tuple[int, float, float]:
    """Return the count, the sum and the sum of squares of `row - origin`."""
    total = squares = 0.0
    for column in range(len(row)):
        deviation = np.float64(row[column]) - origin
        total += deviation
        squares += deviation * deviation
    return len(row), total, squares


@compiled()
def _sum_finite_in_row(row: NDArray[Any], origin: float) -> tuple[int, float, float]:
    """As `_sum_row`, leaving out NaN and infinities."""
    count = 0
    total = squares = 0.0
    for value in row:
        if np.isfinite(value):
            deviation = np.float64(value) - origin
            count += 1
            total += deviation
            squares += deviation * deviation
    return count, total, squares


@compiled(fastmath={"reassoc"})
def _sum_row_changes(
    later: NDArray[Any], earlier: NDArray[Any], origin: float
) -> tuple[float, ...]:
    """As `_sum_row` for `later - earlier`, leaving out NaN."""
    count = total = squares = 0.0
    for column in range(len(later)):
        deviation = change_from(later[column], earlier[column], origin)
        present = deviation == deviation  # False for NaN.
        deviation = deviation if present else 0.0
        count += present
        total += deviation
        squares += deviation * deviation
    return count, total, squares


@compiled(fastmath=False)
def change_from(later: float, earlier: float, origin: float) -> float:
    """Subtract in a function apart from the sums, so that the compiler may not reorder this."""
    return np.float64(later) - np.float64(earlier) - origin
