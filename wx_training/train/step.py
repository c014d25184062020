"""The optimizer, and the compiled update and validation of a batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from wx_catalog.runtime import plugins
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.loading.batch import Batch
from wx_training.train.forecaster import Forecaster

_LEAST_RATE = 0.01  # Of the peak.


class State(NamedTuple):
    params: Any
    optimizer: Any
    key: jax.Array  # Its raw bits.


def learning_rate(settings: TrainingSettings) -> Any:
    """The schedule ignores `steps`, so that a longer run repeats a shorter one exactly."""
    peak, warm_up = settings.learning_rate, max(settings.decay_steps // 20, 1)
    least = _LEAST_RATE * peak
    return optax.warmup_cosine_decay_schedule(least, peak, warm_up, settings.decay_steps, least)


def clipped_adamw(rate: Any, weight_decay: float = 0.1) -> Any:
    adamw = optax.adamw(rate, b2=0.95, weight_decay=weight_decay)
    return optax.chain(optax.clip_by_global_norm(1.0), adamw)


class Stepper:
    """Each function compiles once for each length of rollout."""

    def __init__(self, forecaster: Forecaster, settings: TrainingSettings, replicated: Any) -> None:
        self._forecaster = forecaster
        rate, options = learning_rate(settings), settings.optimizer_options
        self._optimizer = plugins.call(
            "optimizer", settings.optimizer, clipped_adamw, rate, **options
        )
        self._seed = settings.seed
        self._update = jax.jit(self._updated, donate_argnums=0, out_shardings=replicated)
        self._errors = jax.jit(self._masked_errors, out_shardings=replicated)

    def start(self, params: Any) -> State:
        key = jax.random.fold_in(jax.random.key(self._seed), 1)
        return State(params, self._optimizer.init(params), jax.random.key_data(key))

    def update(self, state: State, batch: Batch) -> tuple[State, jax.Array]:
        return self._update(state, batch.inputs, batch.targets, batch.forcings)

    def errors(self, params: Any, batch: Batch) -> jax.Array:
        """The sums of squared errors and of weights, without the batch's padding."""
        return self._errors(params, batch.mask, batch.inputs, batch.targets, batch.forcings)

    def _updated(self, state: State, *arrays: jax.Array) -> tuple[State, jax.Array]:
        keys = jax.random.split(jax.random.wrap_key_data(state.key), 1 + len(arrays[0]))

        def loss(params: Any) -> jax.Array:
            of_windows: Any = jax.vmap(self._forecaster.errors, (None, 0, 0, 0, 0))
            errors, weights = of_windows(params, *arrays, keys[1:])
            return errors.sum() / weights.sum()

        value, gradient = jax.value_and_grad(loss)(state.params)
        changes, moments = self._optimizer.update(gradient, state.optimizer, state.params)
        params = optax.apply_updates(state.params, changes)
        return State(params, moments, jax.random.key_data(keys[0])), value

    def _masked_errors(self, params: Any, mask: jax.Array, *arrays: jax.Array) -> jax.Array:
        sums = jax.vmap(self._forecaster.errors, (None, 0, 0, 0))(params, *arrays)
        return jnp.stack([jnp.where(mask, each, 0).sum() for each in sums])
