"""Averaging fields over square blocks of grid points, for the setting `coarsen`."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray


def block_means(
    fields: NDArray[Any], weights: NDArray[np.float64], factor: int
) -> NDArray[np.float64]:
    """The weighted mean of each block of `factor` x `factor` points of `fields` (..., y, x).

    Missing points are left out, and a block without any value is NaN. The order of adding never
    depends on the array's shape, so a field gives the same bits however it is cut into reads.
    """
    weights = np.broadcast_to(weights, fields.shape[-2:])
    coarse_shape = fields[..., ::factor, ::factor].shape
    weighted_sum = np.zeros(coarse_shape)
    sum_of_weights = np.zeros(coarse_shape)
    for row, column in product(range(factor), repeat=2):
        values = fields[..., row::factor, column::factor]
        weight = weights[row::factor, column::factor]
        present = ~np.isnan(values)
        weighted_sum += np.where(present, values, 0) * weight
        sum_of_weights += present * weight
    with np.errstate(invalid="ignore"):
        return weighted_sum / sum_of_weights
