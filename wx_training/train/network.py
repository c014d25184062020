"""The reference network: dilated convolutions at half resolution, then a small MLP at each point.

Features lie on the last axis, and a convolution is a matrix product of shifted copies: on a CPU,
XLA's own convolution is several times slower inside the loop of a rollout.
"""

import equinox as eqx
import jax
import jax.numpy as jnp

_POSITION_FEATURES = 4
_POINT_FEATURES = 8


class Dense(eqx.Module):
    weight: jax.Array
    bias: jax.Array

    def __init__(self, inputs: int, outputs: int, key: jax.Array, gain: float = 1.0) -> None:
        self.weight = gain * inputs**-0.5 * jax.random.normal(key, (inputs, outputs))
        self.bias = jnp.zeros((1, 1, outputs))

    def __call__(self, x: jax.Array) -> jax.Array:
        return x @ self.weight + self.bias


class Network(eqx.Module):
    """Maps (inputs, lat, lon) to (outputs, lat, lon), as a model of your own must."""

    position: jax.Array
    encode: Dense
    layers: list[Dense]
    decode: Dense
    mix: Dense
    head: Dense
    patch: tuple[int, int] = eqx.field(static=True)
    periodic: bool = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        outputs: int,
        grid: tuple[int, int],
        periodic: bool,
        key: jax.Array,
        width: int = 32,
        depth: int = 6,
    ) -> None:
        keys = iter(jax.random.split(key, depth + 5))
        self.periodic = periodic
        self.patch = 2, 1 if periodic and grid[1] % 2 else 2  # Padding would break the ring.
        points, inputs = self.patch[0] * self.patch[1], inputs + _POSITION_FEATURES
        detail = max(_POINT_FEATURES, 2 * outputs)
        self.position = 0.1 * jax.random.normal(next(keys), (*grid, _POSITION_FEATURES))
        self.encode = Dense(points * inputs, width, next(keys))
        self.layers = [Dense(9 * width, width, next(keys), depth**-0.5) for _ in range(depth)]
        self.decode = Dense(width, points * detail, next(keys))
        self.mix = Dense(inputs + detail, 2 * detail, next(keys))
        # With a last layer of zeros, training starts from persistence.
        self.head = Dense(3 * detail, outputs, next(keys), gain=0)

    def __call__(self, features: jax.Array, key: jax.Array | None = None) -> jax.Array:
        fine = jnp.concatenate([features.transpose(1, 2, 0), self.position], -1)
        hidden = self.encode(self._fold(fine))
        for number, layer in enumerate(self.layers):
            hidden += layer(self._neighbours(jax.nn.silu(hidden), 2 ** (number % 3)))
        detail = self._unfold(self.decode(hidden))[: len(fine), : fine.shape[1]]
        local = jax.nn.silu(self.mix(jnp.concatenate([fine, detail], -1)))
        return self.head(jnp.concatenate([detail, local], -1)).transpose(2, 0, 1)

    def _neighbours(self, x: jax.Array, reach: int) -> jax.Array:
        height, width, _ = x.shape
        x = jnp.pad(x, ((0, 0), (reach, reach), (0, 0)), "wrap" if self.periodic else "constant")
        x = jnp.pad(x, ((reach, reach), (0, 0), (0, 0)))
        shifts = (0, reach, 2 * reach)
        return jnp.concatenate(
            [x[y : y + height, z : z + width] for y in shifts for z in shifts], -1
        )

    def _fold(self, x: jax.Array) -> jax.Array:
        """Each patch of points becomes one point, with all of their features."""
        tall, wide = self.patch
        x = jnp.pad(x, ((0, -len(x) % tall), (0, -x.shape[1] % wide), (0, 0)), "edge")
        height, width = len(x) // tall, x.shape[1] // wide
        return x.reshape(height, tall, width, wide, -1).swapaxes(1, 2).reshape(height, width, -1)

    def _unfold(self, x: jax.Array) -> jax.Array:
        (tall, wide), (height, width, _) = self.patch, x.shape
        x = x.reshape(height, width, tall, wide, -1).swapaxes(1, 2)
        return x.reshape(height * tall, width * wide, -1)
