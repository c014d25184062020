"""A model that compiles several times faster than the reference network."""

import equinox as eqx
import jax
import jax.numpy as jnp


class Linear(eqx.Module):
    """Each output is a weighted sum of the features at its own point."""

    weight: jax.Array

    def __init__(self, inputs, outputs, grid, periodic, key):
        self.weight = jnp.zeros((outputs, inputs))

    def __call__(self, features, key=None):
        return jnp.tensordot(self.weight, features, 1)
