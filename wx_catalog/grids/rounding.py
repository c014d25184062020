"""Rounding coordinates, so that a grid is the same one whichever precision a file kept it in."""

import numpy as np

from wx_catalog.grids.sphere import Floats

FLOAT32_ERROR = 4e-5  # Degrees: a little over the spacing of float32 near 360.
SAME_DEGREES = 3 * FLOAT32_ERROR  # Two rounded coordinates that differ by less are the same.


def round_off_float32(degrees: Floats) -> Floats:
    """The same numbers whether a file kept them in float32 or in float64."""
    single = degrees.astype(np.float32).astype(np.float64)
    rounded = single.round(3)
    is_round_number = np.abs(single - rounded) < FLOAT32_ERROR
    return np.where(is_round_number, rounded, single) + 0.0  # Adding 0 turns -0 into 0.
