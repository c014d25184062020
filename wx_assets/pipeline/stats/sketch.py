"""Quantile sketches: `POINTS` values that each stand for an equal share of some weight.

A sketch of values errs in rank by at most `_HEAVIEST_BIN` + 1 / (2 * POINTS), and each merge adds
1 / (2 * POINTS). Through a block and a year that is 0.0017 in all. Nothing here is random.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled

POINTS = 2048
LEVELS = np.linspace(0, 1, 1001)
_MIDDLES = (np.arange(POINTS) + 0.5) / POINTS
_BINS = 1 << 14
_HEAVIEST_BIN = 0.001
_PIECE_VALUES = 1 << 20

Sketch = tuple[float, NDArray[np.float32]]  # Its weight, and its points.


def sketch(fields: NDArray[np.float32], row_weights: NDArray[np.float64]) -> list[Sketch]:
    """Of (time, lat, lon), in pieces that stay in a core's cache."""
    count, sketches = max(_PIECE_VALUES // fields[0].size, 1), []
    for piece in (fields[at : at + count] for at in range(0, len(fields), count)):
        points = np.empty(POINTS, np.float32)
        low, high = float(np.fmin.reduce(piece, None)), float(np.fmax.reduce(piece, None))
        weight = _from_histogram(piece, row_weights, low, high, points) if low < high else 0
        if not weight:  # Rain is mostly one value, and an outlier crowds all others into a bin.
            present = ~np.isnan(piece)
            weights = np.broadcast_to(row_weights[:, None], piece.shape)[present]
            weight, points = weights.sum(), _at_levels(piece[present], weights, _MIDDLES)
        sketches.append((float(weight), points))
    return sketches


def merge_sketches(sketches: Sequence[Sketch], levels: NDArray[Any] = _MIDDLES) -> Sketch:
    if len(sketches) == 1 and levels is _MIDDLES:
        return sketches[0]
    weights, points = zip(*sketches, strict=True)
    return sum(weights), _at_levels(np.concatenate(points), np.repeat(weights, POINTS), levels)


def _at_levels(
    values: NDArray[np.float32], weights: NDArray[np.float64], levels: NDArray[Any]
) -> NDArray[np.float32]:
    """Each value's bits are sorted with its place, which is faster than `argsort`, and stable."""
    bits = values.view(np.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    ranks = weights[keys].cumsum()
    return values[keys[np.searchsorted(ranks, levels * ranks[-1]).clip(max=len(keys) - 1)]]


@compiled()
def _from_histogram(
    piece: NDArray[np.float32],
    row_weights: NDArray[np.float64],
    low: float,
    high: float,
    points: NDArray[np.float32],
) -> float:
    """Fills `points` and returns the weight, or returns 0 if a bin is too heavy to go by."""
    scale, bins = (_BINS - 1) / (high - low), np.zeros(_BINS + 1)
    places = np.empty(piece.shape[2], np.uint32)
    for at in range(len(piece)):
        for y, weight in enumerate(row_weights):
            row = piece[at, y]
            for x in range(len(row)):
                place = (np.float64(row[x]) - low) * scale
                places[x] = np.int32(place if place == place else _BINS)
            for number in places:
                bins[number] += weight
    total = bins[:_BINS].sum()
    if bins[:_BINS].max() > _HEAVIEST_BIN * total:
        return 0.0
    at, below = 0, 0.0
    for point in range(POINTS):
        rank = (point + 0.5) / POINTS * total
        while below + bins[at] < rank:
            at, below = at + 1, below + bins[at]
        points[point] = min(low + (at + (rank - below) / bins[at]) / scale, high)
    return total
