"""A one-layer atmosphere: the barotropic vorticity equation, carrying a temperature.

The flow relaxes towards two jets, and slow seeded noise stirs it as storms would. The temperature
is blown along, and relaxes towards a climate with seasons, days and nights. Time is in days.
"""

from collections.abc import Iterator

import numpy as np

from wx_assets.demo.sphere import Field, Spectrum, Sphere

CHANNELS = {"u": "m s-1", "v": "m s-1", "t": "K"}
_UNIT_SPEED = 6.371e6 / 86_400  # One Earth radius a day, in metres a second.
_ROTATION = 2 * np.pi
_HOUR = 1 / 24
_STIRRING = 0.25
_RELAXATION = np.array([1 / 8, 1 / 4])[:, None, None]  # Of vorticity and temperature, a day.


class Atmosphere:
    def __init__(self, rows: int = 24) -> None:
        self.sphere = sphere = Sphere(rows)
        lat, lon = sphere.lat, sphere.lon
        self._inverse_laplacian = np.concatenate([[0], 1 / sphere.laplacian[1:]])
        self._damping = 2 * (sphere.laplacian / sphere.laplacian[-1]) ** 4
        self._planetary = sphere.to_spectrum(2 * _ROTATION * np.sin(lat) + 0 * lon)
        offset = (np.abs(lat) - np.deg2rad(45)) / 0.3 + 0 * lon
        self._storm_tracks = np.exp(-(offset**2))
        shear = 2 * offset / 0.3 * self._storm_tracks * np.sign(lat)
        self._jets = sphere.to_spectrum(20 / _UNIT_SPEED * shear)
        self._stirred = (sphere.order >= 3) & (sphere.laplacian >= -110)
        self._random = np.random.default_rng(0)
        self._noise = np.zeros_like(self._jets)

    def run(self, spin_up_days: int, hours: int) -> Iterator[Field]:
        """Yield (channel, lat, lon) every `hours`, from midnight on 1 January."""
        state = np.stack([self._jets, self.sphere.to_spectrum(self._climate(0))])
        hour = -24 * spin_up_days
        recent = [self._tendency(state, hour * _HOUR)] * 2
        while True:
            if hour >= 0 and hour % hours == 0:
                yield self._observe(state)
            self._stir()
            now = self._tendency(state, hour * _HOUR)
            # Third-order Adams-Bashforth.
            state = state + _HOUR / 12 * (23 * now - 16 * recent[0] + 5 * recent[1])
            recent, hour = [now, recent[0]], hour + 1

    def _stir(self) -> None:
        """Red noise in the scales of storms, with a memory of two days."""
        memory = np.exp(-_HOUR / 2)
        real, imaginary = self._random.standard_normal((2, *self._noise.shape))
        fresh = self._stirred * (real + 1j * imaginary)
        self._noise = memory * self._noise + np.sqrt(1 - memory**2) * fresh

    def _tendency(self, state: Spectrum, day: float) -> Spectrum:
        vorticity, temperature = state
        stream = vorticity * self._inverse_laplacian
        east, north = self.sphere.gradient(
            np.stack([stream, vorticity + self._planetary, temperature])
        )
        advection = north[0] * east[1:] - east[0] * north[1:]
        advection[0] += _STIRRING * self._storm_tracks * self.sphere.to_field(self._noise)
        *carried, climate = self.sphere.to_spectrum(np.stack([*advection, self._climate(day)]))
        pull = _RELAXATION * (np.stack([self._jets, climate]) - state)
        return np.stack(carried) + pull - self._damping * state

    def _climate(self, day: float) -> Field:
        lat, lon = self.sphere.lat, self.sphere.lon
        season = -14 * np.sin(lat) * np.cos(2 * np.pi * (day - 15) / 365.25)
        sunshine = -50 * np.cos(lat) * np.cos(2 * np.pi * day + lon)
        return 300 - 50 * np.sin(lat) ** 2 + season + sunshine

    def _observe(self, state: Spectrum) -> Field:
        east, north = self.sphere.gradient(state[0] * self._inverse_laplacian)
        return np.stack([-north * _UNIT_SPEED, east * _UNIT_SPEED, self.sphere.to_field(state[1])])
