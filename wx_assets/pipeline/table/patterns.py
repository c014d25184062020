"""A field's pattern: a picture of it in 4x4 blocks and 16 bytes.

The audit compares the patterns of neighbouring times, to find fields that are upside down, shifted
or of another variable, without reading their values again.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.table import BLOCKS
from wx_catalog.grids.grid import Grid, PointGrid
from wx_catalog.runtime.compiled import compiled

# A block's mean anomaly is kept in this many parts of the field's standard deviation.
# A sixteenth of the points cannot lie four deviations away, so that fits a byte.
PARTS = 32
_MAX_POINTS_IN_BLOCK = 1024  # Of a point grid. An even sample of so many gives the block's mean.


def points_as_rows(grid: Grid) -> NDArray[np.intp] | None:
    """Lay a point grid's points out as rows and columns for `fill_patterns`. None for other grids.

    Each row holds a quarter of the points, from north to south, and runs from west to east. Of
    very few points, each stands in several places.
    """
    if not isinstance(grid, PointGrid):
        return None
    in_block = min(-(-len(grid.lat) // BLOCKS**2), _MAX_POINTS_IN_BLOCK)
    lon = np.sort(grid.lon % 360)
    widest_gap = np.diff(lon, append=lon[0] + 360).argmax()
    from_west = (grid.lon % 360 - lon[(widest_gap + 1) % len(lon)]) % 360
    from_north = np.argsort(-grid.lat, kind="stable")
    bands = _sample(from_north, BLOCKS * max(len(from_north) // BLOCKS, 1)).reshape(BLOCKS, -1)
    rows = [band[np.argsort(from_west[band], kind="stable")] for band in bands]
    return np.stack([_sample(row, BLOCKS * in_block) for row in rows])


def _sample(points: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """So many of the points, evenly spread over their list."""
    return points[(2 * np.arange(count) + 1) * len(points) // (2 * count)]


@compiled(error_model="numpy")
def fill_patterns(
    fields: NDArray[np.float32], moments: NDArray[np.float64], patterns: NDArray[np.int8]
) -> None:
    """Put the pattern of each of `fields` (field, lat, lon) into `patterns`, which holds zeros.

    `moments` (field, 3) are the unweighted ones. A block with no values stays zero, and so does
    all of a constant field.
    """
    height, width = fields.shape[1:]
    sums = np.empty((BLOCKS, width), np.float32)  # Of the anomalies in each band and column.
    counts = np.empty((BLOCKS, width), np.float32)
    for field in range(len(fields)):
        sums[:] = 0
        counts[:] = 0
        count, mean, squares = moments[field]
        for row in range(height):
            if 2 * row != height - 1:  # A middle row belongs to neither half.
                band = _band_of(row, height)
                _add_anomalies(fields[field, row], np.float32(mean), sums[band], counts[band])
        for band in range(BLOCKS):
            for block in range(BLOCKS):
                total = points = 0.0
                for column in range(block * width // BLOCKS, (block + 1) * width // BLOCKS):
                    total += sums[band, column]
                    points += counts[band, column]
                parts = PARTS * total / points / np.sqrt(squares / count)
                if not np.isnan(parts):
                    patterns[field, band, block] = np.rint(min(max(parts, -127), 127))


@compiled()
def _band_of(row: int, height: int) -> int:
    """Count from the nearer edge, so that turning a field over turns its pattern over."""
    from_edge = BLOCKS * min(row, height - 1 - row) // height
    return from_edge if 2 * row < height else BLOCKS - 1 - from_edge


@compiled()
def _add_anomalies(row: Any, mean: Any, sums: Any, counts: Any) -> None:
    for column in range(len(row)):
        anomaly = row[column] - mean
        present = anomaly == anomaly  # False for NaN.
        sums[column] += anomaly if present else np.float32(0)
        counts[column] += np.float32(present)
