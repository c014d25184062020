"""The losses that `training.loss` chooses from.

A loss only says what an error costs. The `Forecaster` weights that cost by area, channel and lead,
and keeps it as a sum, so that batches and devices merge exactly. To add a loss, write it here, and
list it in `LOSSES` and in `TrainingSettings.loss`.
"""

from typing import Protocol

import jax
import jax.numpy as jnp


class Loss(Protocol):
    """What a forecast's error costs at each point."""

    def __call__(self, error: jax.Array) -> jax.Array:
        """Map forecast minus truth, in units of each channel's typical change, to its cost.

        Both are (channel, lat, lon). The error is zero wherever the truth is missing.
        """


def squared_error(error: jax.Array) -> jax.Array:
    """The cost that the mean of all possible outcomes keeps lowest."""
    return error**2


def absolute_error(error: jax.Array) -> jax.Array:
    """The cost that their median keeps lowest."""
    return jnp.abs(error)


LOSSES: dict[str, Loss] = {"mse": squared_error, "mae": absolute_error}
