"""Quantile sketches: small stand-ins for many values, which can be merged and give quantiles.

A sketch is `POINTS` values that each stand for an equal share of some weight. A sketch of values
errs in rank by at most `_HEAVIEST_BIN` + 1 / (2 * POINTS), and each merge adds 1 / (2 * POINTS).
Through a block and a year that is 0.0017 in all. Nothing here is random.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

POINTS = 2048
_POINT_LEVELS = (np.arange(POINTS) + 0.5) / POINTS  # The middle of each point's share.
_PUBLISHED_LEVELS = np.linspace(0, 1, 1001)
_BINS = 1 << 14
_HEAVIEST_BIN = 0.001  # The greatest share of the weight that one bin of a histogram may hold.
VALUES_PER_SKETCH = 1 << 20  # So many stay in a core's cache.


class Sketch(NamedTuple):
    """`POINTS` ascending values, and the total weight of the values that they stand for."""

    weight: float
    points: NDArray[np.float32]


def merge_sketches(sketches: Sequence[Sketch]) -> Sketch:
    """Make one sketch that stands for the values of all."""
    if len(sketches) == 1:
        return sketches[0]
    weight = sum(sketch.weight for sketch in sketches)
    return Sketch(weight, _joint_quantiles(sketches, _POINT_LEVELS))


def quantiles_of(sketches: Sequence[Sketch]) -> NDArray[np.float32]:
    """Estimate the quantiles 0, 0.001, ... 1 of the values of all these sketches."""
    return _joint_quantiles(sketches, _PUBLISHED_LEVELS)


def sketch_of(fields: NDArray[np.float32], row_weights: NDArray[np.float64]) -> Sketch:
    """Sketch the values of (time, lat, lon), without NaN.

    That is done from a histogram, which is quick, or by sorting where that would be too coarse.
    """
    low = float(np.fmin.reduce(fields, None))
    high = float(np.fmax.reduce(fields, None))
    if low < high:
        points = np.empty(POINTS, np.float32)
        weight = _fill_from_histogram(fields, row_weights, low, high, points)
        if weight:
            return Sketch(float(weight), points)
    # Rain is mostly one value, and an outlier crowds all other values into one bin.
    present = ~np.isnan(fields)
    weights = np.broadcast_to(row_weights[:, None], fields.shape)[present]
    return Sketch(
        float(weights.sum()), _weighted_quantiles(fields[present], weights, _POINT_LEVELS)
    )


def _joint_quantiles(sketches: Sequence[Sketch], levels: NDArray[Any]) -> NDArray[np.float32]:
    points = np.concatenate([sketch.points for sketch in sketches])
    weights = np.repeat([sketch.weight for sketch in sketches], POINTS)
    return _weighted_quantiles(points, weights, levels)


def _weighted_quantiles(
    values: NDArray[np.float32], weights: NDArray[np.float64], levels: NDArray[Any]
) -> NDArray[np.float32]:
    order = _sort_order(values)
    ranks = weights[order].cumsum()
    positions = np.searchsorted(ranks, levels * ranks[-1]).clip(max=len(order) - 1)
    return values[order[positions]]


def _sort_order(values: NDArray[np.float32]) -> NDArray[np.int64]:
    """A stable `argsort`, but faster: each value's bits are sorted together with its position."""
    bits = values.view(np.int32)
    # Inverting all but the sign of a negative number makes the integers sort as the floats do.
    sortable = bits ^ (bits >> 31 & 0x7FFFFFFF)
    keys = sortable.astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@compiled()
def _fill_from_histogram(
    fields: NDArray[np.float32],
    row_weights: NDArray[np.float64],
    low: float,
    high: float,
    points: NDArray[np.float32],
) -> float:
    """Fill `points` and return the weight, or return 0 if a bin is too heavy to go by."""
    bins_per_unit = (_BINS - 1) / (high - low)
    bins = np.zeros(_BINS + 1)  # The extra one takes NaN.
    _, rows, columns = fields.shape
    flat_fields = fields.reshape(len(fields), -1)
    run = rows if columns == 1 else columns  # Rows of a single point are binned all together.
    bins_of_run = np.empty(run, np.uint32)
    for time in range(len(fields)):
        for start in range(0, rows * columns, run):
            values = flat_fields[time, start : start + run]
            for x in range(run):
                position = (np.float64(values[x]) - low) * bins_per_unit
                bins_of_run[x] = np.int32(position if position == position else _BINS)
            if columns == 1:
                for x in range(run):
                    bins[bins_of_run[x]] += row_weights[x]
            else:
                weight = row_weights[start // run]
                for number in bins_of_run:
                    bins[number] += weight
    total = bins[:_BINS].sum()
    if bins[:_BINS].max() > _HEAVIEST_BIN * total:
        return 0.0

    current_bin = 0
    weight_below = 0.0
    for point in range(POINTS):
        rank = (point + 0.5) / POINTS * total
        while weight_below + bins[current_bin] < rank:
            weight_below += bins[current_bin]
            current_bin += 1
        share_of_bin = (rank - weight_below) / bins[current_bin]
        points[point] = min(low + (current_bin + share_of_bin) / bins_per_unit, high)
    return total
