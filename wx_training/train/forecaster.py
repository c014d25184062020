"""Turning any network into a forecast model, and the loss that it is trained on.

The network sees the last state, its recent changes, the forcings and the static fields, and in an
ensemble some noise. For each predicted channel it gives one step's change, in units of that
channel's typical change.
"""

from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.normalizer import safe_divisor
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid, PointGrid
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.derived.forcings import check_forcings
from wx_training.train.channel_roles import ChannelRoles
from wx_training.train.losses import Outcome, make_loss
from wx_training.train.models import explaining_point_shapes, make_network
from wx_training.train.noise import NOISE_FIELDS, Noise

# Forcings lie within -1 to 1, but for these, which the network sees over their largest value.
_LARGEST_FORCINGS = {"tisr": 5e6}  # J m-2 in an hour.


class Forecaster:
    """A network, with what it needs to step a dataset's state forward in time.

    It works on one window, with no batch axis. Values are normalized, and NaN where missing.
    A point grid is one row here, and only the network sees it with the single axis `point`.

    Attributes:
        params: The network's first floating-point arrays. A checkpoint holds only these of it.
        predicted: The numbers of the channels that are not input-only.
        interior: (lat, lon), true for the points inside the rim.
        needs_truth: Whether a forecast takes true values, for a rim or input-only channels.
        members: How many forecasts are made from each window in training. 1 is no ensemble.
    """

    def __init__(self, ds: Dataset, settings: TrainingSettings) -> None:
        stats = artifacts_of(ds).stats
        grid = artifacts_of(ds).store.grid
        self._grid = grid
        roles = ChannelRoles(ds, settings)
        is_input_only = roles.is_input_only
        is_output_only = roles.is_output_only
        self.predicted: NDArray[np.intp] = np.flatnonzero(~is_input_only)
        self.interior = _interior(grid, settings.rim)
        self.needs_truth = bool(is_input_only.any() or settings.rim)

        self.members = settings.members
        if settings.loss == "crps" and self.members == 1:
            raise WxError("`loss: crps` scores an ensemble. Set `members` to 2 or more.")

        # What the network sees.
        self._continuous_inputs = np.flatnonzero(~(is_output_only | stats.is_categorical))
        categorical = np.flatnonzero(stats.is_categorical)
        self._class_counts = {channel: stats.methods[channel]["top"] + 1 for channel in categorical}
        self._static = _standardized(list(ds.static.values()), grid.shape)
        self._forcing_scales = _forcing_scales(settings.forcings)
        self._noise = Noise(grid) if self.members > 1 else None

        # What its outputs mean. An output-only channel is predicted outright, not as a change.
        self._predicts_change = ~is_output_only[:, None, None]
        self._scale = np.where(is_output_only, np.float32(1), stats.change_scale(1))[:, None, None]
        self._is_predicted = ~is_input_only[:, None, None] & self.interior

        # What each error counts in the loss.
        self._loss = make_loss(settings.loss, grid)
        self._weights_fall_with_lead = settings.lead_weights == "falling"
        self._channel_weights = roles.weights[:, None, None]
        self._area_weights = self.as_rows(ds.area_weights) * self.interior

        self._recomputes = settings.recompute
        self._dtype = jnp.dtype(settings.precision)
        features = self._feature_count(settings.history)
        network = make_network(settings, features, len(self.predicted), grid)
        self.params, self._untrained_parts = eqx.partition(network, eqx.is_inexact_array)

    def as_rows(self, fields: Any) -> Any:
        """Reshape a stream's array to (..., lat, lon), with a point grid as one row. None stays."""
        if fields is None:
            return None
        return fields.reshape(*fields.shape[: -len(self._grid.dims)], *self._grid.shape)

    def step(
        self,
        params: Any,
        history: jax.Array,
        forcings: jax.Array | None,
        truth: jax.Array,
        key: jax.Array | None = None,
    ) -> jax.Array:
        """Predict the state (channel, lat, lon) that follows `history` (time, channel, lat, lon).

        `forcings` and `truth` are for the predicted time. `truth` gives only the input-only
        channels and the rim. There is a random `key` in training, and always in an ensemble.
        """
        outputs = self._run_network(params, history, forcings, key)
        last = history[-1]
        outputs = jnp.zeros_like(last).at[self.predicted].set(outputs.astype(last.dtype))
        baseline = jnp.where(self._predicts_change, jnp.nan_to_num(last), 0)
        state = baseline + outputs * self._scale
        state = jnp.where(jnp.isnan(last) & self._predicts_change, jnp.nan, state)
        if self.needs_truth:
            return jnp.where(self._is_predicted, state, truth)
        return state

    def loss_sums(
        self,
        params: Any,
        inputs: jax.Array,
        targets: jax.Array,
        forcings: jax.Array | None,
        key: jax.Array | None = None,
    ) -> tuple[jax.Array, jax.Array]:
        """Roll the model out over one window, and return the two sums whose ratio is the loss.

        They are the weighted sum of what the errors cost, and the sum of the weights. The arrays
        are as a stream gives them: `forcings` covers the times of both `inputs` and `targets`, and
        is None if the model sees none.
        """
        inputs, targets, forcings = map(self.as_rows, (inputs, targets, forcings))

        def advance(history: jax.Array, at_lead: Any) -> tuple[jax.Array, Any]:
            lead, target, lead_forcings = at_lead
            lead_key = None if key is None else jax.random.fold_in(key, lead)
            state = self._step_members(params, history, lead_forcings, target, lead_key)
            is_missing = jnp.isnan(target) | (jnp.isnan(inputs[-1]) & self._predicts_change)
            weights = jnp.where(is_missing, 0, self._channel_weights * self._area_weights[None])
            costs = self._loss(Outcome(state, target, weights > 0, jnp.asarray(self._scale)))
            if costs.ndim > weights.ndim:
                costs = costs.mean(0)
            history = shift_history(history, state)
            cost = (weights * costs).sum()
            if self._weights_fall_with_lead:  # Errors grow with it, and leave early steps no say.
                cost /= lead
            return history, (cost, weights.sum())

        leads = jnp.arange(1, len(targets) + 1)
        by_lead = leads, targets, None if forcings is None else forcings[len(inputs) :]
        start = inputs if self.members == 1 else jnp.stack([inputs] * self.members)
        # The gradient then keeps only each lead's state, and runs the network on it once more.
        recomputes = self._recomputes and len(targets) > 1
        body = jax.checkpoint(advance, prevent_cse=False) if recomputes else advance
        _, (costs, weights) = jax.lax.scan(body, start, by_lead)
        return costs.sum(), weights.sum()

    def _step_members(
        self, params: Any, history: jax.Array, forcings: Any, truth: jax.Array, key: Any
    ) -> jax.Array:
        """`step`, but in an ensemble with the members on a first axis of history and result."""
        if self.members == 1:
            return self.step(params, history, forcings, truth, key)
        for_each_member = jax.vmap(self.step, (None, 0, None, None, 0))
        keys = jax.random.split(key, self.members)
        return for_each_member(params, history, forcings, truth, keys)

    def _run_network(
        self, params: Any, history: jax.Array, forcings: jax.Array | None, key: jax.Array | None
    ) -> jax.Array:
        """The network's outputs, computed in the run's `precision`."""
        params = jax.tree.map(lambda leaf: leaf.astype(self._dtype), params)
        features = self._features(history, forcings)
        if self._noise is not None:
            noise_key, key = jax.random.split(cast(jax.Array, key))
            features = jnp.concatenate([features, self._noise.draw(noise_key)])
        features = features.astype(self._dtype)
        network = eqx.combine(params, self._untrained_parts)
        with explaining_point_shapes(self._grid):
            outputs = network(self._grid.as_fields(features), key=key)
        expected = (len(self.predicted), *self._grid.field_shape)
        if outputs.shape != expected:
            raise WxError(f"The model returned shape {outputs.shape}, not {expected}. Correct it.")
        return self.as_rows(outputs)

    def _features(self, history: jax.Array, forcings: jax.Array | None) -> jax.Array:
        """The network's inputs, (feature, lat, lon), with zero where a value is missing."""
        states = history[:, self._continuous_inputs]
        changes = jnp.diff(states, axis=0) / self._scale[None, self._continuous_inputs]
        one_hot = []
        for channel, count in self._class_counts.items():
            one_hot.append(history[-1:, channel] == np.arange(count)[:, None, None])
        given = [] if forcings is None else [forcings * self._forcing_scales]
        features = jnp.concatenate([states[-1], *changes, *one_hot, *given, self._static])
        return jnp.nan_to_num(features)

    def _feature_count(self, history: int) -> int:
        states_and_changes = history * len(self._continuous_inputs)
        one_hot = sum(self._class_counts.values())
        noise = 0 if self._noise is None else NOISE_FIELDS
        return states_and_changes + one_hot + len(self._forcing_scales) + len(self._static) + noise


def shift_history(history: jax.Array, state: jax.Array) -> jax.Array:
    """Drop the oldest step of `history` (..., time, channel, lat, lon), and append `state`."""
    return jnp.concatenate([history[..., 1:, :, :, :], state[..., None, :, :, :]], axis=-4)


def _forcing_scales(names: list[str]) -> NDArray[np.float32]:
    """The factors (forcing, 1, 1) that bring each forcing within about -1 to 1."""
    try:
        check_forcings(names)
    except WxError as error:
        raise WxError(f"`training.forcings` must be corrected. {error}") from None
    scales = [1 / _LARGEST_FORCINGS.get(name, 1) for name in names]
    return np.array(scales, np.float32)[:, None, None]


def _interior(grid: Grid, rim: int) -> NDArray[np.bool_]:
    """True inside the rim. A band around the globe has a rim only to its north and south."""
    if rim and isinstance(grid, PointGrid):
        raise WxError(
            f"`training.rim` counts rows and columns, which the grid {grid} lacks. Leave it out."
        )
    rows, columns = grid.shape
    side_rim = 0 if grid.is_periodic else rim
    if 2 * rim >= rows or 2 * side_rim >= columns:
        raise WxError(f"A `rim` of {rim} leaves nothing of {rows}x{columns} points. Lower it.")
    interior = np.zeros(grid.shape, bool)
    interior[rim : rows - rim, side_rim : columns - side_rim] = True
    return interior


def _standardized(fields: list[NDArray[np.float32]], shape: tuple[int, int]) -> NDArray[np.float32]:
    """Stack the fields, each with a mean of 0 and a deviation of 1, and 0 where missing."""
    values = np.ma.masked_invalid(np.array(fields, np.float64).reshape(-1, *shape))
    mean = values.mean(axis=(1, 2), keepdims=True).filled(0)
    std = values.std(axis=(1, 2), keepdims=True).filled(0)
    return ((values - mean) / safe_divisor(std)).filled(0).astype(np.float32)
