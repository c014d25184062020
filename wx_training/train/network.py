"""The reference network: dilated convolutions at half resolution, then a small MLP at each point.

Features lie on the last axis, and a convolution is a matrix product of shifted copies: on a CPU,
XLA's own convolution is several times slower inside the loop of a rollout.

Checkpoints name arrays by their place in the tree, so the names of the fields that hold weights
are part of the format.
"""

from itertools import product

import equinox as eqx
import jax
import jax.numpy as jnp

from wx_catalog.errors import WxError

_POSITION_FEATURES = 4
_MIN_POINT_FEATURES = 8


def check_size_option(name: str, value: object, least: int = 1) -> None:
    """Refuse an entry of `model_options` that is no whole number from `least` on."""
    if not isinstance(value, int) or value < least:
        raise WxError(f"`model_options.{name}` is {value!r}. Give a whole number from {least}.")


class Dense(eqx.Module):
    """A linear layer at each grid point: (lat, lon, inputs) to (lat, lon, outputs)."""

    weight: jax.Array
    bias: jax.Array

    def __init__(self, inputs: int, outputs: int, key: jax.Array, gain: float = 1.0) -> None:
        self.weight = gain * inputs**-0.5 * jax.random.normal(key, (inputs, outputs))
        self.bias = jnp.zeros((1, 1, outputs))

    def __call__(self, features: jax.Array) -> jax.Array:
        return features @ self.weight + self.bias


class Network(eqx.Module):
    """The default model. Like any other, it maps (inputs, lat, lon) to (outputs, lat, lon).

    `width` is the number of features at half resolution, and `depth` the number of convolutions.
    If `periodic`, they wrap around in longitude.
    """

    position: jax.Array  # Learned features of each grid point.
    encode: Dense  # From a patch of points to one point at half resolution.
    layers: list[Dense]  # 3x3 convolutions, dilated by 1, 2 and 4 in turn.
    decode: Dense  # Back to the points of the patch.
    mix: Dense  # Joins the result with each point's own inputs.
    head: Dense
    patch: tuple[int, int] = eqx.field(static=True)  # Rows and columns.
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
        check_size_option("width", width)
        check_size_option("depth", depth, least=0)
        _, columns = grid
        patch_rows = 2
        # An odd number of columns would need padding, which would break the ring of longitudes.
        patch_columns = 1 if periodic and columns % 2 else 2
        self.patch = patch_rows, patch_columns
        self.periodic = periodic

        patch_points = patch_rows * patch_columns
        point_inputs = inputs + _POSITION_FEATURES
        point_features = max(_MIN_POINT_FEATURES, 2 * outputs)
        keys = iter(jax.random.split(key, depth + 5))
        self.position = 0.1 * jax.random.normal(next(keys), (*grid, _POSITION_FEATURES))
        self.encode = Dense(patch_points * point_inputs, width, next(keys))
        self.layers = [Dense(9 * width, width, next(keys), depth**-0.5) for _ in range(depth)]
        self.decode = Dense(width, patch_points * point_features, next(keys))
        self.mix = Dense(point_inputs + point_features, 2 * point_features, next(keys))
        # With a last layer of zeros, training starts from persistence.
        self.head = Dense(3 * point_features, outputs, next(keys), gain=0)

    def __call__(self, features: jax.Array, key: jax.Array | None = None) -> jax.Array:
        _, rows, columns = features.shape
        fine = jnp.concatenate([features.transpose(1, 2, 0), self.position], -1)
        coarse = self.encode(self._join_patches(fine))
        for number, layer in enumerate(self.layers):
            dilation = 2 ** (number % 3)
            coarse += layer(self._neighbourhoods(jax.nn.silu(coarse), dilation))
        decoded = self._split_patches(self.decode(coarse))[:rows, :columns]
        mixed = jax.nn.silu(self.mix(jnp.concatenate([fine, decoded], -1)))
        outputs = self.head(jnp.concatenate([decoded, mixed], -1))
        return outputs.transpose(2, 0, 1)

    def _neighbourhoods(self, features: jax.Array, dilation: int) -> jax.Array:
        """Give each point the features of the 3x3 points around it, `dilation` apart."""
        rows, columns, _ = features.shape
        margin = (dilation, dilation)
        east_west = "wrap" if self.periodic else "constant"
        padded = jnp.pad(features, ((0, 0), margin, (0, 0)), east_west)
        padded = jnp.pad(padded, (margin, (0, 0), (0, 0)))
        corners = product((0, dilation, 2 * dilation), repeat=2)
        shifted = [padded[top : top + rows, left : left + columns] for top, left in corners]
        return jnp.concatenate(shifted, -1)

    def _join_patches(self, fine: jax.Array) -> jax.Array:
        """Make each patch of points one point, with all of their features."""
        patch_rows, patch_columns = self.patch
        rows, columns, _ = fine.shape
        padding = ((0, -rows % patch_rows), (0, -columns % patch_columns), (0, 0))
        padded = jnp.pad(fine, padding, "edge")
        coarse_rows = padded.shape[0] // patch_rows
        coarse_columns = padded.shape[1] // patch_columns
        patches = padded.reshape(coarse_rows, patch_rows, coarse_columns, patch_columns, -1)
        return patches.swapaxes(1, 2).reshape(coarse_rows, coarse_columns, -1)

    def _split_patches(self, coarse: jax.Array) -> jax.Array:
        """Undo `_join_patches`, but for its padding."""
        patch_rows, patch_columns = self.patch
        rows, columns, _ = coarse.shape
        patches = coarse.reshape(rows, columns, patch_rows, patch_columns, -1)
        return patches.swapaxes(1, 2).reshape(rows * patch_rows, columns * patch_columns, -1)
