"""The optimizer and its learning rate, and the compiled functions that train on one batch."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Sharding

from wx_catalog.runtime import plugins
from wx_catalog.settings.training import TrainingSettings
from wx_training.model.repeatable import repeatable_jit
from wx_training.stream.loading.batch import Batch
from wx_training.train.forecaster import Forecaster

_LOWEST_RATE = 0.01  # As a share of the peak.


class Averaging(NamedTuple):
    """What a run with `ema` keeps besides the average, which is its model."""

    latest: Any  # The weights that the optimizer moves.
    updates: jax.Array  # How many are in the average.


class TrainState(NamedTuple):
    """All the arrays that an update changes.

    Checkpoints name arrays by their place in this tree, so the field names are part of the format.
    """

    params: Any
    optimizer: Any
    key: jax.Array  # The raw bits of the random key.
    averaging: Averaging | None = None


def learning_rate(settings: TrainingSettings) -> Any:
    """Make the schedule of the learning rate: a linear warm-up, then a cosine decay.

    It ignores `steps`, so that a longer run repeats a shorter one exactly. For `schedule: fit`,
    `decay_steps` is set when the run starts.
    """
    lowest = _LOWEST_RATE * settings.learning_rate
    return optax.warmup_cosine_decay_schedule(
        init_value=lowest,
        peak_value=settings.learning_rate,
        warmup_steps=max(settings.decay_steps // 20, 1),
        decay_steps=settings.decay_steps,
        end_value=lowest,
    )


def clipped_adamw(rate: Any, weight_decay: float = 0.1) -> Any:
    """Make the default optimizer: AdamW, on gradients that are clipped to a norm of 1.

    The order of the chain is part of the format, as it places the optimizer's arrays.
    """
    adamw = optax.adamw(rate, b2=0.95, weight_decay=weight_decay)
    return optax.chain(optax.clip_by_global_norm(1.0), adamw)


class Optimization:
    """Gradient descent on a forecaster's loss, one batch at a time.

    Each function compiles once for each length of rollout. Its results have the sharding
    `replicated`, which gives every device a full copy.
    """

    def __init__(
        self, forecaster: Forecaster, settings: TrainingSettings, replicated: Sharding
    ) -> None:
        self._forecaster = forecaster
        self._seed = settings.seed
        self._ema = settings.ema
        self._optimizer = plugins.call(
            "optimizer",
            settings.optimizer,
            clipped_adamw,
            learning_rate(settings),
            **settings.optimizer_options,
        )
        self._compiled_update = repeatable_jit(
            self._update, donate_argnums=0, out_shardings=replicated
        )
        self._compiled_loss_sums = repeatable_jit(self._loss_sums, out_shardings=replicated)

    def initial_state(self, params: Any) -> TrainState:
        """Make the state of a run that starts from these weights."""
        key = jax.random.fold_in(jax.random.key(self._seed), 1)
        averaging = None if self._ema is None else Averaging(params, jnp.zeros((), jnp.int32))
        return TrainState(params, self._optimizer.init(params), jax.random.key_data(key), averaging)

    def update(self, state: TrainState, batch: Batch) -> tuple[TrainState, jax.Array]:
        """Take one step, and return the new state and the batch's loss. It uses `state` up."""
        return self._compiled_update(state, batch.inputs, batch.targets, batch.forcings)

    def loss_sums(self, params: Any, batch: Batch, number: int) -> jax.Array:
        """Return a batch's sum of costs and sum of weights, without its padding.

        An ensemble's noise follows from the batch's `number`, so each validation has the same.
        """
        return self._compiled_loss_sums(
            params, np.int32(number), batch.mask, batch.inputs, batch.targets, batch.forcings
        )

    def _update(
        self, state: TrainState, inputs: jax.Array, targets: jax.Array, forcings: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        keys = jax.random.split(jax.random.wrap_key_data(state.key), 1 + len(inputs))
        next_key = keys[0]
        window_keys = keys[1:]

        def batch_loss(params: Any) -> jax.Array:
            for_each_window = jax.vmap(self._forecaster.loss_sums, (None, 0, 0, 0, 0))
            errors, weights = for_each_window(params, inputs, targets, forcings, window_keys)
            return errors.sum() / weights.sum()

        params = state.params if state.averaging is None else state.averaging.latest
        loss, gradient = jax.value_and_grad(batch_loss)(params)
        updates, optimizer_state = self._optimizer.update(gradient, state.optimizer, params)
        params = optax.apply_updates(params, updates)
        averaging = None
        if state.averaging is not None:
            averaging = Averaging(params, state.averaging.updates + 1)
            params = self._average(state.params, averaging)
        return TrainState(params, optimizer_state, jax.random.key_data(next_key), averaging), loss

    def _average(self, average: Any, averaging: Averaging) -> Any:
        """The next moving average. It forgets faster at first, or random weights would linger."""
        updates = averaging.updates.astype(jnp.float32)
        decay = jnp.minimum(cast(float, self._ema), updates / (updates + 9))
        moved = optax.incremental_update(averaging.latest, average, 1 - decay)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), moved, average)

    def _loss_sums(
        self,
        params: Any,
        number: jax.Array,
        mask: jax.Array,
        inputs: jax.Array,
        targets: jax.Array,
        forcings: jax.Array,
    ) -> jax.Array:
        for_each_window = jax.vmap(self._forecaster.loss_sums, (None, 0, 0, 0, 0))
        keys = None
        if self._forecaster.members > 1:
            key = jax.random.fold_in(jax.random.key(self._seed), 2)
            keys = jax.random.split(jax.random.fold_in(key, number), len(inputs))
        errors, weights = for_each_window(params, inputs, targets, forcings, keys)
        return jnp.stack([jnp.where(mask, errors, 0).sum(), jnp.where(mask, weights, 0).sum()])
