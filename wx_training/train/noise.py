"""The random fields from which the members of an ensemble differ.

A network sees them as further inputs, drawn afresh for each member and step, and learns what to
make of them. Noise at single points alone would not do: errors of a forecast are as large as
weather systems, and a small network cannot build such shapes from it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from wx_catalog.grids.grid import Grid

# How many radians each wave turns through, at most, from the grid's centre to its edge.
# The weights of ensembles depend on these, so they never change.
_WAVENUMBERS = (0.0, 0.5, 1.0, 1.5, 2.0, 4.0, 8.0)
NOISE_FIELDS = len(_WAVENUMBERS) + 1


class Noise:
    """Draws waves of several sizes in random directions, and one field of white noise.

    At each point, each field is normal with mean 0 and deviation 1.
    """

    def __init__(self, grid: Grid) -> None:
        offsets = grid.vectors() - grid.vectors().mean(0)
        radius = np.linalg.norm(offsets, axis=1).max() or 1.0
        self._places = (offsets / radius).T.astype(np.float32)  # (3, point)
        self._shape = grid.shape

    def draw(self, key: jax.Array) -> jax.Array:
        """Return the fields of one random key, as (field, lat, lon)."""
        waves = len(_WAVENUMBERS)
        numbers = jax.random.normal(key, (5 * waves + self._places.shape[1],), jnp.float32)
        of_waves = numbers[: 5 * waves].reshape(waves, 5)
        directions, cosines, sines = of_waves[:, :3], of_waves[:, 3:4], of_waves[:, 4:]
        white = numbers[None, 5 * waves :]

        directions /= jnp.linalg.norm(directions, axis=1, keepdims=True)
        phases = (np.array(_WAVENUMBERS, np.float32)[:, None] * directions) @ self._places
        smooth = cosines * jnp.cos(phases) + sines * jnp.sin(phases)
        return jnp.concatenate([smooth, white]).reshape(NOISE_FIELDS, *self._shape)
