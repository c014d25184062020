"""The demo's weather: the barotropic vorticity equation on a sphere, carrying a temperature.

The flow relaxes towards two jets, and slow seeded noise stirs it as storms would. The temperature
is blown along, and relaxes towards a climate with seasons, days and nights. Time is in days, and
lengths are in Earth radii. The model's state is the spectra of vorticity and temperature, stacked.
"""

from collections.abc import Iterator

import numpy as np

from wx_assets.demo.sphere import Field, Spectrum, Sphere

CHANNELS = {"u": "m s-1", "v": "m s-1", "t": "K"}
_UNIT_SPEED = 6.371e6 / 86_400  # One Earth radius a day, in metres a second.
_ROTATION = 2 * np.pi  # Of the Earth, in radians a day.
_HOUR = 1 / 24  # The time step.
_JET_SPEED = 20  # Metres a second.
_JET_LATITUDE = np.deg2rad(45)
_JET_WIDTH = 0.3  # Radians.
_STIRRING = 0.25  # The amplitude of the random forcing of vorticity, per day squared.
_RELAXATION = np.array([1 / 8, 1 / 4])[:, None, None]  # Of vorticity and temperature, per day.


class Atmosphere:
    """A one-layer spectral model on a Gaussian grid of `rows` rows. Each instance runs alike."""

    def __init__(self, rows: int = 24) -> None:
        sphere = Sphere(rows)
        self.sphere = sphere
        lat = np.broadcast_to(sphere.lat, (rows, len(sphere.lon)))
        self._inverse_laplacian = np.concatenate([[0], 1 / sphere.laplacian[1:]])
        self._hyperdiffusion = 2 * (sphere.laplacian / sphere.laplacian[-1]) ** 4
        self._planetary_vorticity = sphere.to_spectrum(2 * _ROTATION * np.sin(lat))

        # Each jet is a bell curve in latitude, and the stirring is strongest along it.
        from_jet = (np.abs(lat) - _JET_LATITUDE) / _JET_WIDTH
        self._storm_tracks = np.exp(-(from_jet**2))
        shear = 2 * from_jet / _JET_WIDTH * self._storm_tracks * np.sign(lat)
        self._jet_vorticity = sphere.to_spectrum(_JET_SPEED / _UNIT_SPEED * shear)

        # Zonal wavenumbers from 3, and total wavenumbers up to 10.
        self._is_stirred = (sphere.order >= 3) & (sphere.laplacian >= -110)
        self._random = np.random.default_rng(0)
        self._noise = np.zeros_like(self._jet_vorticity)

    def run(self, spin_up_days: int, hours: int) -> Iterator[Field]:
        """Yield the `CHANNELS` as (channel, lat, lon) every `hours`, from midnight on 1 January."""
        state = np.stack([self._jet_vorticity, self.sphere.to_spectrum(self._climate(0))])
        hour = -24 * spin_up_days
        previous = self._tendency(state, hour * _HOUR)
        before_previous = previous
        while True:
            if hour >= 0 and hour % hours == 0:
                yield self._wind_and_temperature(state)
            self._stir()
            tendency = self._tendency(state, hour * _HOUR)
            # Third-order Adams-Bashforth.
            state = state + _HOUR / 12 * (23 * tendency - 16 * previous + 5 * before_previous)
            before_previous = previous
            previous = tendency
            hour += 1

    def _stir(self) -> None:
        """Advance the red noise in the scales of storms, which has a memory of two days."""
        memory = np.exp(-_HOUR / 2)
        real, imaginary = self._random.standard_normal((2, *self._noise.shape))
        fresh = self._is_stirred * (real + 1j * imaginary)
        self._noise = memory * self._noise + np.sqrt(1 - memory**2) * fresh

    def _tendency(self, state: Spectrum, day: float) -> Spectrum:
        """The state's rate of change: advection, stirring, relaxation and diffusion."""
        vorticity, temperature = state
        streamfunction = vorticity * self._inverse_laplacian
        absolute_vorticity = vorticity + self._planetary_vorticity
        d_dx, d_dy = self.sphere.gradient(
            np.stack([streamfunction, absolute_vorticity, temperature])
        )
        u = -d_dy[0]
        v = d_dx[0]
        vorticity_change, temperature_change = -u * d_dx[1:] - v * d_dy[1:]
        vorticity_change += _STIRRING * self._storm_tracks * self.sphere.to_field(self._noise)
        # One transform of three fields is cheaper than three.
        fields = np.stack([vorticity_change, temperature_change, self._climate(day)])
        *changes, climate = self.sphere.to_spectrum(fields)
        relaxation = _RELAXATION * (np.stack([self._jet_vorticity, climate]) - state)
        return np.stack(changes) + relaxation - self._hyperdiffusion * state

    def _climate(self, day: float) -> Field:
        """The temperature, in K, that the air relaxes towards."""
        lat = self.sphere.lat
        season = -14 * np.sin(lat) * np.cos(2 * np.pi * (day - 15) / 365.25)
        sunshine = -50 * np.cos(lat) * np.cos(2 * np.pi * day + self.sphere.lon)
        return 300 - 50 * np.sin(lat) ** 2 + season + sunshine

    def _wind_and_temperature(self, state: Spectrum) -> Field:
        vorticity, temperature = state
        d_dx, d_dy = self.sphere.gradient(vorticity * self._inverse_laplacian)
        u = -d_dy * _UNIT_SPEED
        v = d_dx * _UNIT_SPEED
        return np.stack([u, v, self.sphere.to_field(temperature)])
