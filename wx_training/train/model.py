"""The reference model: a residual stack of dilated convolutions that predicts one step's change."""

import equinox as eqx
import jax
import jax.numpy as jnp

from wx_training.artifacts.dataset import Dataset, parts_of
from wx_training.stream.forcings import FORCINGS
from wx_training.train.settings import TrainingSettings

_POSITION_FEATURES = 4


class Forecaster(eqx.Module):
    """Maps one window's normalized inputs to the next normalized state. NaN means missing."""

    position: jax.Array
    encode: eqx.nn.Conv2d
    layers: list[eqx.nn.Conv2d]
    decode: eqx.nn.Conv2d
    change_scale: tuple[float, ...] = eqx.field(static=True)
    periodic: bool = eqx.field(static=True)

    def __init__(self, ds: Dataset, settings: TrainingSettings) -> None:
        parts, width, channels = parts_of(ds), settings.width, len(ds.channels)
        keys = iter(jax.random.split(jax.random.key(settings.seed), settings.depth + 3))
        features = settings.history * channels + len(FORCINGS) + _POSITION_FEATURES
        shape = (_POSITION_FEATURES, *parts.store.grid.shape)
        self.position = 0.1 * jax.random.normal(next(keys), shape)
        self.encode = eqx.nn.Conv2d(features, width, 1, key=next(keys))
        self.layers = [
            eqx.nn.Conv2d(width, width, 3, dilation=2 ** (layer % 3), key=next(keys))
            for layer in range(settings.depth)
        ]
        # With a last layer of zeros, training starts from persistence.
        self.decode = jax.tree.map(
            jnp.zeros_like, eqx.nn.Conv2d(width, channels, 1, key=next(keys))
        )
        self.change_scale = tuple(parts.stats.change_scale(1).tolist())
        self.periodic = parts.store.grid.is_periodic

    @property
    def scale(self) -> jax.Array:
        """The usual size of each channel's change in a step, (channel, 1, 1)."""
        return jnp.array(self.change_scale)[:, None, None]

    def __call__(self, inputs: jax.Array, forcings: jax.Array) -> jax.Array:
        """`inputs` is (history, channel, lat, lon); `forcings` are those of the time to predict."""
        changes = jnp.diff(inputs, axis=0) / self.scale[None]
        known = jnp.nan_to_num(jnp.concatenate([inputs[-1], *changes]))
        hidden = self.encode(jnp.concatenate([known, forcings, self.position]))
        for layer in self.layers:
            hidden += layer(self._pad(jax.nn.silu(hidden), layer.dilation[0]))
        return known[: inputs.shape[1]] + self.decode(hidden) * self.scale

    def _pad(self, hidden: jax.Array, rim: int) -> jax.Array:
        around = "wrap" if self.periodic else "constant"
        hidden = jnp.pad(hidden, ((0, 0), (0, 0), (rim, rim)), around)
        return jnp.pad(hidden, ((0, 0), (rim, rim), (0, 0)))


def rollout(model: Forecaster, inputs: jax.Array, forcings: jax.Array) -> jax.Array:
    """Forecast one window, feeding each step back. `forcings` covers input and target times."""
    # Not a `scan`: XLA's convolutions on a CPU are several times slower inside one, even unrolled.
    history, states = inputs, []
    for forcing in forcings[len(inputs) :]:
        states.append(model(history, forcing))
        fed_back = jnp.where(jnp.isnan(history[-1]), jnp.nan, states[-1])
        history = jnp.concatenate([history[1:], fed_back[None]])
    return jnp.stack(states)
