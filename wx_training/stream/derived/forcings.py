"""Forcings: model inputs that follow from time and place alone, such as the height of the Sun."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError, suggestion
from wx_catalog.grids.grid import Grid
from wx_catalog.times import DAY, GREGORIAN, TimeAxis

_J2000 = 946_728_000  # 2000-01-01T12:00, in seconds since 1970.
_TROPICAL_YEAR = 365.2422  # Days.


class _SolarAngles:
    """Angles in radians for some times on a grid, in shapes that broadcast to (time, lat, lon)."""

    def __init__(self, times: TimeAxis, grid: Grid) -> None:
        lat, lon = grid.mesh
        self._times = times
        self._lat = np.deg2rad(lat)
        utc_phase = 2 * np.pi * (times.seconds % DAY / DAY)[:, None, None]
        self.day_phase = utc_phase + np.deg2rad(lon)  # Zero at local mean midnight.

    @cached_property
    def year_phase(self) -> NDArray[np.float64]:
        """The time of year, which is zero at the start of January."""
        return 2 * np.pi * self._times.year_progress[:, None, None]

    def cos_zenith(self) -> NDArray[np.float64]:
        """The cosine of the solar zenith angle, which is negative at night.

        These are the Astronomical Almanac's short formulae for the Sun, good to about 0.01 degrees.
        """
        days = self._days_since_j2000()
        mean_longitude = np.deg2rad(280.460 + 0.9856474 * days)
        mean_anomaly = np.deg2rad(357.528 + 0.9856003 * days)
        equation_of_centre = 1.915 * np.sin(mean_anomaly) + 0.020 * np.sin(2 * mean_anomaly)
        longitude = mean_longitude + np.deg2rad(equation_of_centre)
        obliquity = np.deg2rad(23.439 - 4e-7 * days)
        declination = np.arcsin(np.sin(obliquity) * np.sin(longitude))
        right_ascension = np.arctan2(np.cos(obliquity) * np.sin(longitude), np.cos(longitude))
        hour_angle = self.day_phase - np.pi + mean_longitude - right_ascension
        diurnal = np.cos(declination) * np.cos(hour_angle)
        return np.sin(self._lat) * np.sin(declination) + np.cos(self._lat) * diurnal

    def _days_since_j2000(self) -> NDArray[np.float64]:
        if self._times.calendar == GREGORIAN:
            return ((self._times.seconds - _J2000) / DAY)[:, None, None]
        # A model's year is stretched over the real orbit.
        return self.year_phase / (2 * np.pi) * _TROPICAL_YEAR - 0.5


_FORMULAS: dict[str, Callable[[_SolarAngles], NDArray[np.float64]]] = {
    "cos_zenith": _SolarAngles.cos_zenith,
    "sin_day": lambda angles: np.sin(angles.day_phase),
    "cos_day": lambda angles: np.cos(angles.day_phase),
    "sin_year": lambda angles: np.sin(angles.year_phase),
    "cos_year": lambda angles: np.cos(angles.year_phase),
}
FORCINGS = tuple(_FORMULAS)


def check_forcings(names: Sequence[str]) -> None:
    """Refuse a name that is not in `FORCINGS`."""
    for name in names:
        if name not in _FORMULAS:
            raise WxError(f"There is no forcing {name!r}. {suggestion(name, FORCINGS)}")


def fill_forcings(
    names: Sequence[str], times: TimeAxis, grid: Grid, out: NDArray[np.float32]
) -> None:
    """Compute the named forcings into `out`, (time, forcing, lat, lon). Each is within -1 to 1."""
    angles = _SolarAngles(times, grid)
    for index, name in enumerate(names):
        out[:, index] = _FORMULAS[name](angles)
