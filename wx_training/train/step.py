"""The loss, the optimizer, and one compiled update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from numpy.typing import NDArray

from wx_training.train.model import Forecaster, rollout
from wx_training.train.settings import TrainingSettings


class State(NamedTuple):
    model: Forecaster
    optimizer: Any


Update = Callable[[State, jax.Array, jax.Array, jax.Array], tuple[State, jax.Array]]


def make_optimizer(settings: TrainingSettings) -> Any:
    """The schedule ignores `steps`, so that a longer run repeats a shorter one exactly."""
    peak = settings.learning_rate
    warm_up = max(settings.decay_steps // 20, 1)
    rate = optax.warmup_cosine_decay_schedule(
        peak / 20, peak, warm_up, settings.decay_steps, peak / 20
    )
    return optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate))


def loss(
    model: Forecaster, inputs: jax.Array, targets: jax.Array, forcings: jax.Array, area: Any
) -> jax.Array:
    """Area-weighted squared error in units of a usual change, over the points that are present."""
    forecast = jax.vmap(rollout, (None, 0, 0))(model, inputs, forcings)
    present = ~(jnp.isnan(targets) | jnp.isnan(inputs[:, -1:]))
    error = (forecast - jnp.nan_to_num(targets)) / model.scale[None, None]
    weights = present * area[None, None, None]
    return (weights * error**2).sum() / weights.sum()


def make_update(optimizer: Any, area: NDArray[Any], replicated: Any) -> Update:
    def update(
        state: State, inputs: jax.Array, targets: jax.Array, forcings: jax.Array
    ) -> tuple[State, jax.Array]:
        value, gradient = jax.value_and_grad(loss)(state.model, inputs, targets, forcings, area)
        changes, moments = optimizer.update(gradient, state.optimizer, state.model)
        return State(eqx.apply_updates(state.model, changes), moments), value

    return jax.jit(update, donate_argnums=0, out_shardings=replicated)
