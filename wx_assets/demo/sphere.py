"""Spherical harmonic transforms on a Gaussian grid, for the demo's atmosphere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import sph_legendre_p_all

Field = NDArray[np.float64]  # (..., lat, lon)
Spectrum = NDArray[np.complex128]  # (..., order m, degree n)


class Sphere:
    """The unit sphere on a grid of `rows` by 2 * `rows` points.

    It keeps as many waves as that grid can multiply without aliasing.

    Attributes:
        lat, lon: In radians, shaped (lat, 1) and (lon,) to broadcast against a field.
        order: The zonal wavenumbers, (m, 1).
        laplacian: The Laplacian's eigenvalue for each degree, (n,).
    """

    def __init__(self, rows: int) -> None:
        sines, quadrature_weights = np.polynomial.legendre.leggauss(rows)
        truncation = (2 * rows - 1) // 3
        self.lat = np.arcsin(sines[::-1])[:, None]
        self.lon = np.arange(2 * rows) * np.pi / rows
        self.order = np.arange(truncation + 1)[:, None]
        degree = np.arange(truncation + 1.0)
        self.laplacian = -degree * (degree + 1)

        # SciPy gives (derivative, n, m, lat), with the negative orders after the others.
        colatitude = np.pi / 2 - self.lat[:, 0]
        table = sph_legendre_p_all(truncation, truncation, colatitude, diff_n=1)
        legendre, slopes = table[:, :, : truncation + 1].transpose(0, 2, 1, 3).astype(complex)
        self._legendre = legendre  # (m, n, lat)
        self._northward_slopes = -slopes
        self._analysis = 2 * np.pi * (legendre * quadrature_weights).transpose(0, 2, 1)

    def to_spectrum(self, field: Field) -> Spectrum:
        """Transform values on the grid into spherical harmonics."""
        zonal_waves = np.fft.rfft(field, norm="forward")[..., : len(self.order)]
        return _multiply_by_order(zonal_waves.swapaxes(-1, -2), self._analysis)

    def to_field(self, spectrum: Spectrum) -> Field:
        """Transform spherical harmonics into values on the grid."""
        return self._synthesize(spectrum, self._legendre)

    def gradient(self, spectrum: Spectrum) -> tuple[Field, Field]:
        """Return the eastward and the northward derivative, on the grid."""
        eastward = self.to_field(1j * self.order * spectrum) / np.cos(self.lat)
        northward = self._synthesize(spectrum, self._northward_slopes)
        return eastward, northward

    def _synthesize(self, spectrum: Spectrum, basis: Spectrum) -> Field:
        zonal_waves = _multiply_by_order(spectrum, basis).swapaxes(-1, -2)
        return np.fft.irfft(zonal_waves, len(self.lon), norm="forward")


def _multiply_by_order(vectors: NDArray[Any], matrices: NDArray[Any]) -> NDArray[Any]:
    """Multiply each order's vector (..., m, i) by that order's matrix (m, i, j)."""
    return (vectors[..., None, :] @ matrices)[..., 0, :]
