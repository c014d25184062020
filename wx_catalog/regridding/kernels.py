"""The loops that apply weights to one field, as plain functions that `machine_code` compiles.

They add in float64, in one fixed order and without fused operations, so the same weights give the
same bits on any machine. Sums start at -0.0, the one number that leaves every other as it is.

A weight is a share of the target cell. A target is NaN if those of its values come to less than
`least`. But an infinite value always shows in the targets that it touches, as +inf where both
signs meet, so that the audit finds it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

Values = NDArray[np.float32]
Places = NDArray[np.uint32]  # Unsigned, as Numba would check every other index for a minus sign.

_TIE = 1e-6  # Classes whose shares differ by less are as common as each other.


class SparseRows(NamedTuple):
    """A matrix in CSR form. The entries of row `r` are `starts[r]` up to `starts[r + 1]`."""

    starts: Places
    indices: Places
    weights: Values


class TargetRows(NamedTuple):
    """The points of a target grid row by row, for weights that are separable."""

    starts: Places  # Where each row starts in `points`.
    points: Places  # Indices into the flattened grid.
    patterns: Places  # For each row, where its points' weights start among those of longitude.


@cache
def machine_code(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function compiled. Numba is imported only now, as wx_catalog must load without it."""
    return compiled(error_model="numpy")(function)


def weighted_means(field: Values, matrix: SparseRows, least: float, out: Values) -> None:
    """Give each target the weighted mean of its sources in the flat `field`."""
    starts, indices, weights = matrix
    for target in range(len(out)):
        total = -0.0
        share = 0.0
        for entry in range(starts[target], starts[target + 1]):
            value = field[indices[entry]]
            if not np.isnan(value):
                weight = np.float64(weights[entry])
                total += weight * value
                share += weight
        if np.isfinite(total):
            out[target] = total / share if share >= least else np.nan
        else:
            out[target] = -np.inf if total < 0 else np.inf


def commonest_values(field: Values, matrix: SparseRows, least: float, out: Values) -> None:
    """Give each target the value that has the largest share of it, or the lowest of several."""
    starts, indices, weights = matrix
    longest = 0
    for target in range(len(out)):
        longest = max(longest, np.int64(starts[target + 1] - starts[target]))
    classes = np.empty(longest, np.float32)
    shares = np.empty(longest)
    for target in range(len(out)):
        count = 0
        share = 0.0
        for entry in range(starts[target], starts[target + 1]):
            value = field[indices[entry]]
            if np.isnan(value):
                continue
            slot = 0
            while slot < count and classes[slot] != value:
                slot += 1
            if slot == count:
                classes[slot] = value
                shares[slot] = 0.0
                count += 1
            shares[slot] += np.inf if np.isinf(value) else weights[entry]
            share += np.inf if np.isinf(value) else weights[entry]
        largest = 0.0
        for slot in range(count):
            largest = max(largest, shares[slot])
        out[target] = np.nan
        for slot in range(count if share >= least else 0):
            if shares[slot] >= largest - _TIE and not out[target] <= classes[slot]:
                out[target] = classes[slot]


def separable_means(
    field: Values,
    by_lat: SparseRows,
    by_lon: SparseRows,
    lon_shares: NDArray[np.float64],
    rows: TargetRows,
    least: float,
    out: Values,
) -> None:
    """The `weighted_means` of a `field` (row, column), taken down its columns and then along.

    Nothing looks for NaN beforehand. A target row that meets one is summed again without it, while
    its part of the field is still in the processor's cache.
    """
    lat_starts, lat_indices, lat_weights = by_lat
    lon_starts, lon_indices, lon_weights = by_lon
    width = field.shape[1]
    sums = np.empty(width)
    shares = np.empty(width)
    for row in range(len(rows.patterns)):
        points = rows.points[rows.starts[row] : rows.starts[row + 1]]
        starts = lon_starts[rows.patterns[row] :]
        whole_shares = lon_shares[rows.patterns[row] :]
        lat_share = 0.0
        for column in range(width):
            sums[column] = -0.0
        for entry in range(lat_starts[row], lat_starts[row + 1]):
            weight = np.float64(lat_weights[entry])
            line = field[lat_indices[entry]]
            lat_share += weight
            for column in range(width):
                sums[column] += weight * line[column]
        met_nan = False
        for place in range(len(points)):
            total = -0.0
            for entry in range(starts[place], starts[place + 1]):
                total += lon_weights[entry] * sums[lon_indices[entry]]
            share = lat_share * whole_shares[place]
            met_nan |= np.isnan(total)
            out[points[place]] = total / share if share >= least or np.isinf(total) else np.nan
        if not met_nan:
            continue

        for column in range(width):
            sums[column] = -0.0
            shares[column] = 0.0
        for entry in range(lat_starts[row], lat_starts[row + 1]):
            weight = np.float64(lat_weights[entry])
            line = field[lat_indices[entry]]
            for column in range(width):
                is_missing = np.isnan(line[column])
                sums[column] += -0.0 if is_missing else weight * line[column]
                shares[column] += 0.0 if is_missing else weight
        for place in range(len(points)):
            if not np.isnan(out[points[place]]):
                continue
            total = -0.0
            share = 0.0
            for entry in range(starts[place], starts[place + 1]):
                total += lon_weights[entry] * sums[lon_indices[entry]]
                share += lon_weights[entry] * shares[lon_indices[entry]]
            if not np.isfinite(total):
                out[points[place]] = -np.inf if total < 0 else np.inf
            elif share >= least:
                out[points[place]] = total / share
