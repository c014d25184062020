"""Zonal spectra, which show at which scales a forecast is smoother than the weather."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid, RectilinearGrid

_EARTH_RADIUS = 6_371_000  # Metres.
_FEWEST_COLUMNS = 4


@dataclass(frozen=True)
class ZonalRows:
    """The rows of a grid, as waves are counted along them."""

    degrees: float  # The length of each: 360 on a global grid.
    is_periodic: bool
    columns: int
    metres: NDArray[np.float32]  # (lat,)
    areas: NDArray[np.float32]  # (lat,)

    @classmethod
    def of(cls, grid: Grid, interior: NDArray[np.bool_]) -> "ZonalRows | None":
        """Those inside the rim. None unless the grid's rows are evenly spaced along latitudes."""
        columns = int(interior.any(0).sum())
        if not isinstance(grid, RectilinearGrid) or columns < _FEWEST_COLUMNS:
            return None
        gaps = np.diff(grid.lon)
        if not np.allclose(gaps, gaps.mean(), rtol=0.01):
            return None
        rows = interior.any(1)
        degrees = 360.0 if grid.is_periodic else float(gaps.mean() * columns)
        metres = _EARTH_RADIUS * np.deg2rad(degrees) * np.cos(np.deg2rad(grid.lat[rows]))
        areas = grid.areas[rows].mean(1)
        return cls(degrees, grid.is_periodic, columns, metres.astype("f4"), areas.astype("f4"))

    @property
    def wavenumbers(self) -> list[float]:
        """For each entry of a spectrum, how many such waves would fit around the globe."""
        return (np.arange(self.columns // 2 + 1) * 360 / self.degrees).round(6).tolist()

    def spectra(self, members: Any, truth: Any) -> jax.Array:
        """Return (forecast, channel, 2, wavenumber): the members' mean spectrum, and the truth's.

        `members` is (forecast, member, channel, lat, lon) and `truth` lacks the members. Each is
        the area mean over the rows that have no missing point in either, or NaN without any.
        """
        fields = jnp.concatenate([members, truth[:, None]], axis=1)
        is_whole = jnp.isfinite(fields).all((1, -1))
        weights = jnp.where(is_whole, self.areas[None, None], 0)
        weights *= self.metres[None, None] / weights.sum(-1, keepdims=True)
        energy = self._energy(jnp.where(is_whole[:, None, ..., None], fields, 0))
        means = (energy * weights[:, None, ..., None]).sum(-2)
        return jnp.stack([means[:, :-1].mean(1), means[:, -1]], axis=2)

    def _energy(self, rows: jax.Array) -> jax.Array:
        """The energy of each wave of each row. Together they are about its mean square."""
        mean = rows.mean(-1, keepdims=True)
        anomalies = rows - mean  # In float32, a large mean would drown the shortest waves.
        if not self.is_periodic:  # The jump between a row's ends would pass for short waves.
            ramp = jnp.broadcast_to(jnp.linspace(-0.5, 0.5, self.columns), rows.shape)
            anomalies -= (rows[..., -1:] - rows[..., :1]) * ramp
        waves = jnp.fft.rfft(anomalies, norm="forward")[..., 1:]
        return jnp.concatenate([mean**2, 2 * (waves.real**2 + waves.imag**2)], axis=-1)
