"""Fields that follow from time and place alone."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError, suggestion
from wx_catalog.grids.grid import Grid
from wx_catalog.times import DAY, GREGORIAN, TimeAxis

Floats = NDArray[np.float64]
_J2000 = 946_728_000  # 2000-01-01T12:00, in seconds since 1970.
_TROPICAL_YEAR = 365.2422


class _Clock:
    """Angles for some times, in shapes that broadcast to (time, lat, lon)."""

    def __init__(self, times: TimeAxis, grid: Grid) -> None:
        lat, lon = grid.mesh
        self._times, self._lat = times, np.deg2rad(lat)
        self.day = 2 * np.pi * (times.seconds % DAY / DAY)[:, None, None] + np.deg2rad(lon)

    @cached_property
    def year(self) -> Floats:
        return 2 * np.pi * self._times.year_progress[:, None, None]

    def cos_zenith(self) -> Floats:
        """The Astronomical Almanac's short formulae for the Sun, good to about 0.01 degrees."""
        if self._times.calendar == GREGORIAN:
            days = ((self._times.seconds - _J2000) / DAY)[:, None, None]
        else:  # A model's year is stretched over the real orbit.
            days = self.year / (2 * np.pi) * _TROPICAL_YEAR - 0.5
        mean_longitude = np.deg2rad(280.460 + 0.9856474 * days)
        anomaly = np.deg2rad(357.528 + 0.9856003 * days)
        lead = np.deg2rad(1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
        longitude, tilt = mean_longitude + lead, np.deg2rad(23.439 - 4e-7 * days)
        declination = np.arcsin(np.sin(tilt) * np.sin(longitude))
        ascension = np.arctan2(np.cos(tilt) * np.sin(longitude), np.cos(longitude))
        hour_angle = self.day - np.pi + mean_longitude - ascension
        daily = np.cos(declination) * np.cos(hour_angle)
        return np.sin(self._lat) * np.sin(declination) + np.cos(self._lat) * daily


_FORCINGS: dict[str, Callable[[_Clock], Floats]] = {
    "cos_zenith": _Clock.cos_zenith,
    "sin_day": lambda clock: np.sin(clock.day),
    "cos_day": lambda clock: np.cos(clock.day),
    "sin_year": lambda clock: np.sin(clock.year),
    "cos_year": lambda clock: np.cos(clock.year),
}
FORCINGS = tuple(_FORCINGS)


def check_forcings(names: Sequence[str]) -> None:
    for name in names:
        if name not in _FORCINGS:
            raise WxError(f"There is no forcing {name!r}. {suggestion(name, FORCINGS)}")


def fill_forcings(
    names: Sequence[str], times: TimeAxis, grid: Grid, out: NDArray[np.float32]
) -> None:
    """Fill `out` (time, forcing, lat, lon)."""
    clock = _Clock(times, grid)
    for place, name in enumerate(names):
        out[:, place] = _FORCINGS[name](clock)
