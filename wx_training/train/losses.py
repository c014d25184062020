"""The losses that `training.loss` chooses from.

A loss only says what a forecast costs at each point. The `Forecaster` weights that cost by area,
channel and lead, and keeps it as a sum, so that batches and devices merge exactly. To add a loss,
write it here, and list it in `_BUILT_IN` and in `LOSS_NAMES`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.runtime import plugins


@dataclass(frozen=True)
class Outcome:
    """A forecast of one lead beside the truth, normalized.

    Attributes:
        forecast: (channel, lat, lon), or for an ensemble (member, channel, lat, lon).
        truth: (channel, lat, lon).
        counts: (channel, lat, lon), false where a point is missing or has no weight.
        scale: (channel, 1, 1), each channel's typical change.
    """

    forecast: jax.Array
    truth: jax.Array
    counts: jax.Array
    scale: jax.Array

    @property
    def error(self) -> jax.Array:
        """Forecast minus truth, in the shape of the forecast. See `scaled`."""
        return self.scaled(self.forecast - jnp.broadcast_to(self.truth, self.forecast.shape))

    def scaled(self, values: jax.Array) -> jax.Array:
        """Values in units of their channel's typical change, and zero where they do not count."""
        return jnp.where(self.counts, values, 0) / jnp.broadcast_to(self.scale, values.shape)


# Gives the cost (channel, lat, lon), or that of each member, of which the mean is then taken.
Loss = Callable[[Outcome], jax.Array]


def squared_error(outcome: Outcome) -> jax.Array:
    """The cost that the mean of all possible outcomes keeps lowest."""
    return outcome.error**2


def absolute_error(outcome: Outcome) -> jax.Array:
    """The cost that their median keeps lowest."""
    return jnp.abs(outcome.error)


def fair_crps(outcome: Outcome) -> jax.Array:
    """The cost that members keep lowest if they are drawn as the outcomes are, however few."""
    errors = outcome.error
    members = len(errors)
    distances = jnp.abs(errors[:, None] - errors[None]).sum((0, 1))
    return jnp.abs(errors).mean(0) - distances / (2 * members * (members - 1))


_BUILT_IN: dict[str, Loss] = {"mse": squared_error, "mae": absolute_error, "crps": fair_crps}


def make_loss(name: str, grid: Grid) -> Loss:
    """Return a built-in loss, or the user's own function that `name` gives as module:name."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    function = plugins.resolve("loss", name, Path.cwd())
    try:
        inspect.signature(function).bind("forecast", "truth")
    except TypeError as error:
        raise WxError(
            f"`loss: {name}` cannot be called with a forecast and the truth ({error}). Correct it."
        ) from None

    def own_loss(outcome: Outcome) -> jax.Array:
        forecast = grid.as_fields(outcome.scaled(outcome.forecast))
        truth = grid.as_fields(outcome.scaled(outcome.truth))
        cost = jnp.asarray(function(forecast, truth))
        if cost.shape not in (truth.shape, forecast.shape):
            raise WxError(
                f"`loss: {name}` returned shape {cost.shape}, not {truth.shape}. Return the cost "
                "at each point: wx takes the mean, by area, channel and lead."
            )
        return cost.reshape(*cost.shape[: -len(grid.dims)], *grid.shape)

    return own_loss
