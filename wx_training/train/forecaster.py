"""Around any network: what it sees of a window, and how its outputs become the next state."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.normalizer import safe_divisor
from wx_catalog.channels import channel_indices
from wx_catalog.errors import WxError
from wx_catalog.runtime import plugins
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.derived.forcings import FORCINGS
from wx_training.train.network import Network


class Forecaster:
    """Works on one window, normalized, with NaN where a point is missing.

    `params` are the network's floating-point arrays, and all that a checkpoint must hold of it.
    """

    def __init__(self, ds: Dataset, settings: TrainingSettings) -> None:
        parts, self._dtype = artifacts_of(ds), jnp.dtype(settings.precision)
        stats, grid = parts.stats, parts.store.grid
        given = _chosen(ds, settings, "input_only") | stats.is_categorical
        unseen = _chosen(ds, settings, "output_only")
        if (given & unseen).any() or given.all() or unseen.all():
            raise WxError(
                "`input_only` and `output_only` must leave a channel to see and one to predict, "
                "and may share none. Categorical channels are input-only."
            )
        self.predicted: NDArray[np.intp] = np.flatnonzero(~given)
        self.interior = _interior(grid.shape, settings.rim, periodic=grid.is_periodic)
        self.needs_truth = bool(given.any() or settings.rim)
        self._seen = np.flatnonzero(~(unseen | stats.is_categorical))
        self._classes = {
            at: stats.methods[at]["top"] + 1 for at in np.flatnonzero(stats.is_categorical)
        }
        self._is_change = ~unseen[:, None, None]
        self._scale = np.where(unseen, np.float32(1), stats.change_scale(1))[:, None, None]
        self._own = ~given[:, None, None] & self.interior
        self._static = _standardized(list(ds.static.values()), grid.shape)
        self._weights = _channel_weights(ds, settings, given)[:, None, None]
        self._area = ds.area_weights * self.interior
        features = settings.history * len(self._seen) + sum(self._classes.values())
        features += len(FORCINGS) + len(self._static)
        shape = features, len(self.predicted), grid.shape, grid.is_periodic
        key, options = jax.random.key(settings.seed), settings.model_options
        network = plugins.call("model", settings.model, Network, *shape, key, **options)
        self.params, self._rest = eqx.partition(network, eqx.is_inexact_array)

    def step(self, params: Any, history: Any, forcings: Any, truth: Any, key: Any = None) -> Any:
        """The next state. `truth` at that time gives only input-only channels and the rim."""
        cast = jax.tree.map(lambda leaf: leaf.astype(self._dtype), params)
        features = self._features(history, forcings).astype(self._dtype)
        outputs = eqx.combine(cast, self._rest)(features, key=key)
        if outputs.shape != (expected := (len(self.predicted), *self.interior.shape)):
            raise WxError(f"The model returned shape {outputs.shape}, not {expected}. Correct it.")
        last = history[-1]
        outputs = jnp.zeros_like(last).at[self.predicted].set(outputs.astype(last.dtype))
        state = jnp.where(self._is_change, jnp.nan_to_num(last), 0) + outputs * self._scale
        state = jnp.where(jnp.isnan(last) & self._is_change, jnp.nan, state)
        return jnp.where(self._own, state, truth) if self.needs_truth else state

    def errors(self, params: Any, inputs: Any, targets: Any, forcings: Any, key: Any = None) -> Any:
        """A rollout's weighted sum of squared errors, in usual changes, and its total weight."""

        def advance(history: Any, given: Any) -> tuple[Any, Any]:
            lead, target, forcing = given
            own_key = None if key is None else jax.random.fold_in(key, lead)
            state = self.step(params, history, forcing, target, own_key)
            missing = jnp.isnan(target) | (jnp.isnan(inputs[-1]) & self._is_change)
            weights = jnp.where(missing, 0, self._weights * self._area[None])
            error = jnp.where(weights > 0, state - target, 0) / self._scale
            # Errors grow with the lead, and would otherwise leave the first steps no say.
            return advanced(history, state), ((weights * error**2).sum() / lead, weights.sum())

        given = jnp.arange(1, len(targets) + 1), targets, forcings[len(inputs) :]
        _, (totals, weights) = jax.lax.scan(advance, inputs, given)
        return totals.sum(), weights.sum()

    def _features(self, history: Any, forcings: Any) -> Any:
        seen = history[:, self._seen]
        changes = jnp.diff(seen, axis=0) / self._scale[None, self._seen]
        classes = [
            history[-1:, at] == np.arange(n)[:, None, None] for at, n in self._classes.items()
        ]
        return jnp.nan_to_num(
            jnp.concatenate([seen[-1], *changes, *classes, forcings, self._static])
        )


def advanced(history: Any, state: Any) -> Any:
    """On the time axis, which is -4."""
    return jnp.concatenate([history[..., 1:, :, :, :], state[..., None, :, :, :]], -4)


def _chosen(ds: Dataset, settings: TrainingSettings, key: str) -> NDArray[np.bool_]:
    names = list(getattr(settings, key))
    try:
        return np.isin(
            np.arange(len(ds.channels)), channel_indices(ds.channels, names) if names else []
        )
    except WxError as error:
        raise WxError(f"`training.{key}` does not fit the dataset. {error}") from None


def _channel_weights(ds: Dataset, settings: TrainingSettings, given: Any) -> NDArray[np.float32]:
    _chosen(ds, settings, "channel_weights")
    weights = np.array([settings.channel_weights.get(name, 1) for name in ds.channels], np.float32)
    if not (weights := weights * ~given).any():
        raise WxError("`channel_weights` is zero for every predicted channel. Raise one.")
    return weights


def _interior(shape: tuple[int, int], rim: int, *, periodic: bool) -> NDArray[np.bool_]:
    """A band around the globe has a rim only to its north and south."""
    side = 0 if periodic else rim
    if 2 * rim >= shape[0] or 2 * side >= shape[1]:
        raise WxError(f"A `rim` of {rim} leaves nothing of {shape[0]}x{shape[1]} points. Lower it.")
    return np.pad(np.ones((shape[0] - 2 * rim, shape[1] - 2 * side), bool), [(rim,), (side,)])


def _standardized(fields: list[NDArray[np.float32]], shape: tuple[int, int]) -> NDArray[np.float32]:
    values = np.ma.masked_invalid(np.array(fields, np.float64).reshape(-1, *shape))
    mean, std = (each(axis=(1, 2), keepdims=True).filled(0) for each in (values.mean, values.std))
    return ((values - mean) / safe_divisor(std)).filled(0).astype(np.float32)
