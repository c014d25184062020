"""Spherical harmonics on a Gaussian grid, on the unit sphere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import sph_legendre_p_all

Field = NDArray[np.float64]  # (..., lat, lon)
Spectrum = NDArray[np.complex128]  # (..., order m, degree n)


class Sphere:
    def __init__(self, rows: int) -> None:
        """Keeps as many waves as `rows` latitudes can multiply without aliasing."""
        sines, weights = np.polynomial.legendre.leggauss(rows)
        waves = (2 * rows - 1) // 3
        self.lat = np.arcsin(sines[::-1])[:, None]
        self.lon = np.arange(2 * rows) * np.pi / rows
        self.order = np.arange(waves + 1)[:, None]
        self.laplacian = -np.arange(waves + 1.0) * np.arange(1, waves + 2)
        table = sph_legendre_p_all(waves, waves, np.pi / 2 - self.lat[:, 0], diff_n=1)
        values, slopes = table[:, :, : waves + 1].transpose(0, 2, 1, 3).astype(complex)  # m, n, lat
        self._values, self._northward = values, -slopes
        self._analysis = 2 * np.pi * (values * weights).transpose(0, 2, 1)

    def to_spectrum(self, field: Field) -> Spectrum:
        waves = np.fft.rfft(field, norm="forward")[..., : len(self.order)]
        return _by_order(waves.swapaxes(-1, -2), self._analysis)

    def to_field(self, spectrum: Spectrum) -> Field:
        return self._synthesize(spectrum, self._values)

    def gradient(self, spectrum: Spectrum) -> tuple[Field, Field]:
        """Eastward and northward."""
        eastward = self.to_field(1j * self.order * spectrum) / np.cos(self.lat)
        return eastward, self._synthesize(spectrum, self._northward)

    def _synthesize(self, spectrum: Spectrum, basis: Spectrum) -> Field:
        waves = _by_order(spectrum, basis).swapaxes(-1, -2)
        return np.fft.irfft(waves, len(self.lon), norm="forward")


def _by_order(vectors: NDArray[Any], matrices: NDArray[Any]) -> NDArray[Any]:
    return (vectors[..., None, :] @ matrices)[..., 0, :]
