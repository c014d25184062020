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
_SOLAR_CONSTANT = 1361.0  # W m-2.
_HOUR = 3600


class _SolarAngles:
    """Angles in radians for some times on a grid, in shapes that broadcast to (time, lat, lon)."""

    def __init__(self, times: TimeAxis, grid: Grid) -> None:
        lat, lon = grid.mesh
        self._times = times
        self._grid = grid
        self.lat = np.deg2rad(lat)
        self.lon = np.deg2rad(lon)
        utc_phase = 2 * np.pi * (times.seconds % DAY / DAY)[:, None, None]
        self.day_phase = utc_phase + np.deg2rad(lon)  # Zero at local mean midnight.

    @cached_property
    def year_phase(self) -> NDArray[np.float64]:
        """The time of year, which is zero at the start of January."""
        return 2 * np.pi * self._times.year_progress[:, None, None]

    def cos_zenith(self) -> NDArray[np.float64]:
        """The cosine of the solar zenith angle, which is negative at night."""
        declination, hour_angle, _ = self._sun()
        diurnal = np.cos(declination) * np.cos(hour_angle)
        return np.sin(self.lat) * np.sin(declination) + np.cos(self.lat) * diurnal

    def tisr(self) -> NDArray[np.float64]:
        """The sunlight at the top of the atmosphere over the hour before, in J m-2."""
        halfway = TimeAxis(self._times.seconds - _HOUR // 2, self._times.calendar)
        declination, hour_angle, distance = _SolarAngles(halfway, self._grid)._sun()
        steady = np.sin(self.lat) * np.sin(declination)
        swing = np.cos(self.lat) * np.cos(declination)
        sunset = np.arccos(np.clip(-steady / swing, -1, 1))
        start = (hour_angle - np.pi / 24 + np.pi) % (2 * np.pi) - np.pi
        total = np.zeros(1)
        for first in (start, start - 2 * np.pi):  # The hour may reach past midnight.
            rise, fall = (np.clip(angle, -sunset, sunset) for angle in (first, first + np.pi / 12))
            total = total + steady * (fall - rise) + swing * (np.sin(fall) - np.sin(rise))
        return np.maximum(total, 0) * _SOLAR_CONSTANT / distance**2 * DAY / (2 * np.pi)

    def _sun(self) -> tuple[NDArray[np.float64], ...]:
        """The Sun's declination, hour angle and distance in astronomical units.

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
        distance = 1.00014 - 0.01671 * np.cos(mean_anomaly) - 0.00014 * np.cos(2 * mean_anomaly)
        return declination, hour_angle, distance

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
    "tisr": _SolarAngles.tisr,
    "sin_lat": lambda angles: np.sin(angles.lat),
    "cos_lat": lambda angles: np.cos(angles.lat),
    "sin_lon": lambda angles: np.sin(angles.lon),
    "cos_lon": lambda angles: np.cos(angles.lon),
}
ALL_FORCINGS = tuple(_FORMULAS)
# Those that the reference model takes. Its checkpoints depend on them, so never add to these.
FORCINGS = ("cos_zenith", "sin_day", "cos_day", "sin_year", "cos_year")


def check_forcings(names: Sequence[str]) -> None:
    """Refuse a name that is not in `ALL_FORCINGS`."""
    for name in names:
        if name not in _FORMULAS:
            raise WxError(f"There is no forcing {name!r}. {suggestion(name, ALL_FORCINGS)}")


def fill_forcings(
    names: Sequence[str], times: TimeAxis, grid: Grid, out: NDArray[np.float32]
) -> None:
    """Compute the named forcings into `out`, (time, forcing, lat, lon)."""
    angles = _SolarAngles(times, grid)
    for index, name in enumerate(names):
        out[:, index] = _FORMULAS[name](angles)
