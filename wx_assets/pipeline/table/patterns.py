"""A field's pattern: the means of 4x4 blocks, in 16 bytes, for the audit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.table import BLOCKS
from wx_catalog.runtime.compiled import compiled

# A block's distance from the field's mean is kept in this many parts of the field's deviation.
# A sixteenth of the points cannot lie four deviations away, so that fits a byte.
PARTS = 32


@compiled(error_model="numpy")
def fill_patterns(
    fields: NDArray[np.float32], moments: NDArray[np.float64], patterns: NDArray[np.int8]
) -> None:
    """`moments` are each field's unweighted ones. Turning a field over turns its pattern over."""
    height, width = fields.shape[1:]
    sums = np.empty((BLOCKS, width), np.float32)
    counts = np.empty((BLOCKS, width), np.float32)
    for at in range(len(fields)):
        sums[:], counts[:] = 0, 0
        count, mean, squares = moments[at]
        for y in range(height):
            if 2 * y != height - 1:  # A middle row belongs to neither half.
                band = BLOCKS * min(y, height - 1 - y) // height
                band = band if 2 * y < height else BLOCKS - 1 - band
                _add_row(fields[at, y], np.float32(mean), sums[band], counts[band])
        for band in range(BLOCKS):
            for block in range(BLOCKS):
                total = points = 0.0
                for x in range(block * width // BLOCKS, (block + 1) * width // BLOCKS):
                    total, points = total + sums[band, x], points + counts[band, x]
                parts = PARTS * total / points / np.sqrt(squares / count)
                if parts == parts:
                    patterns[at, band, block] = np.rint(min(max(parts, -127), 127))


@compiled()
def _add_row(row: Any, mean: Any, sums: Any, counts: Any) -> None:
    for x in range(len(row)):
        anomaly = row[x] - mean
        present = anomaly == anomaly
        sums[x] += anomaly if present else np.float32(0)
        counts[x] += np.float32(present)
