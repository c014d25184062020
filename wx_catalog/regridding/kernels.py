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

from wx_catalog.grids.polygons import expand
from wx_catalog.grids.sphere import Floats
from wx_catalog.runtime.compiled import compiled

Values = NDArray[np.float32]
Places = NDArray[np.uint32]  # Unsigned, as Numba would check every other index for a minus sign.

_TIE = 1e-6  # Classes whose shares differ by less are as common as each other.


class SparseRows(NamedTuple):
    """A matrix in CSR form. The entries of row `r` are `starts[r]` up to `starts[r + 1]`."""

    starts: Places
    indices: Places
    weights: Values


def row_sums(starts: NDArray[Any], weights: NDArray[Any]) -> Floats:
    """The sum of each row of a matrix in CSR form, added one by one in float64."""
    rows, _ = expand(np.diff(starts).astype(np.intp))
    return np.bincount(rows, weights, minlength=len(starts) - 1).astype(np.float64)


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
    longest = np.int64(0)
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
