"""Forcings: model inputs that follow from time and place alone, such as the height of the Sun.

Each is one formula, `field_of`, with six numbers that depend on the time alone. So no sine is taken
for a point, and NumPy, the compiled kernel and a device all give the same bits.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError, suggestion
from wx_catalog.grids.grid import Grid
from wx_catalog.times import DAY, GREGORIAN, TimeAxis

_J2000 = 946_728_000  # 2000-01-01T12:00, in seconds since 1970.
_TROPICAL_YEAR = 365.2422  # Days.
_SOLAR_CONSTANT = 1361.0  # W m-2.
_HOUR = 3600
_HALF_HOUR_ANGLE = math.pi / 24
_MAX_KEPT = 1 << 20  # Sets of terms, of 48 bytes each.

Floats = NDArray[np.float64]


class ForcingTerms(NamedTuple):
    """The numbers of one forcing at some times. With a wave around the globe,

    wave = cos_lon * cos(lon) + sin_lon * sin(lon) + steady, the forcing is

    sin_lat * sin(lat) + (cos_lat * cos(lat) + everywhere) * wave
    """

    sin_lat: Any = 0.0
    cos_lat: Any = 0.0
    everywhere: Any = 0.0
    cos_lon: Any = 0.0
    sin_lon: Any = 0.0
    steady: Any = 0.0


class Places(NamedTuple):
    """The sines and cosines of some points' coordinates, in shapes that broadcast to a field."""

    sin_lat: Any
    cos_lat: Any
    sin_lon: Any
    cos_lon: Any

    @classmethod
    def of(cls, grid: Grid) -> "Places":
        """Those of a whole grid."""
        lat, lon = map(np.deg2rad, grid.mesh)
        return cls(np.sin(lat), np.cos(lat), np.sin(lon), np.cos(lon))


def field_of(terms: ForcingTerms, places: Places, zero: Any) -> Any:
    """A forcing's float64 values. `zero` is as in `mirrored_logarithm`."""
    wave = (places.cos_lon * terms.cos_lon + zero) + (places.sin_lon * terms.sin_lon + zero)
    swing = (places.cos_lat * terms.cos_lat + zero) + terms.everywhere
    return (places.sin_lat * terms.sin_lat + zero) + (swing * (wave + terms.steady) + zero)


def by_day_only(mean: Any, terms: ForcingTerms, places: Places, zero: Any) -> Any:
    """Turn `field_of` for `tisr`, which counts the night as negative, into the sunlight.

    In an hour with a sunrise or a sunset, the cosine of the zenith angle is taken to change evenly.
    """
    slope = (places.sin_lon * terms.cos_lon + zero) - (places.cos_lon * terms.sin_lon + zero)
    half_range = abs(places.cos_lat * slope) * _HALF_HOUR_ANGLE + zero
    lowest, highest = _positive(mean - half_range), _positive(mean + half_range)
    lit_range = highest - lowest
    return lowest + lit_range * lit_range / (half_range * 4.0 + 1e-30)


def _positive(values: Any) -> Any:
    return (values + abs(values)) * 0.5


class _Clock:
    """Some times as angles in radians, and where the Sun is then."""

    def __init__(self, times: TimeAxis) -> None:
        self.times = times

    @cached_property
    def day_phase(self) -> Floats:
        """The time of day, which is zero at midnight in Greenwich."""
        return 2 * np.pi * (self.times.seconds % DAY / DAY)

    @cached_property
    def year_phase(self) -> Floats:
        """The time of year, which is zero at the start of January."""
        return 2 * np.pi * self.times.year_progress

    def sun(self) -> tuple[Floats, Floats, Floats]:
        """The Sun's declination, its hour angle in Greenwich, and its mean anomaly.

        These are the Astronomical Almanac's short formulae, good to about 0.01 degrees.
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
        return declination, hour_angle, mean_anomaly

    def _days_since_j2000(self) -> Floats:
        if self.times.calendar == GREGORIAN:
            return (self.times.seconds - _J2000) / DAY
        # A model's year is stretched over the real orbit.
        return self.year_phase / (2 * np.pi) * _TROPICAL_YEAR - 0.5


def _sun_terms(steady: Floats, swing: Floats, hour_angle: Floats) -> ForcingTerms:
    """Those of steady * sin(lat) + swing * cos(lat) * cos(hour_angle + lon)."""
    cos_lon, sin_lon = swing * np.cos(hour_angle), -swing * np.sin(hour_angle)
    return ForcingTerms(sin_lat=steady, cos_lat=1, cos_lon=cos_lon, sin_lon=sin_lon)


def _cos_zenith(clock: _Clock) -> ForcingTerms:
    """The cosine of the solar zenith angle, which is negative at night."""
    declination, hour_angle, _ = clock.sun()
    return _sun_terms(np.sin(declination), np.cos(declination), hour_angle)


def _tisr(clock: _Clock) -> ForcingTerms:
    """The sunlight at the top of the atmosphere over the hour before, in J m-2."""
    halfway = TimeAxis(clock.times.seconds - _HOUR // 2, clock.times.calendar)
    declination, hour_angle, anomaly = _Clock(halfway).sun()
    distance = 1.00014 - 0.01671 * np.cos(anomaly) - 0.00014 * np.cos(2 * anomaly)  # In AU.
    overhead = _SOLAR_CONSTANT * _HOUR / distance**2
    hourly_mean = math.sin(_HALF_HOUR_ANGLE) / _HALF_HOUR_ANGLE  # Of a cosine, over its middle.
    swing = overhead * hourly_mean * np.cos(declination)
    return _sun_terms(overhead * np.sin(declination), swing, hour_angle)


def _sin_day(clock: _Clock) -> ForcingTerms:
    return ForcingTerms(
        everywhere=1, cos_lon=np.sin(clock.day_phase), sin_lon=np.cos(clock.day_phase)
    )


def _cos_day(clock: _Clock) -> ForcingTerms:
    return ForcingTerms(
        everywhere=1, cos_lon=np.cos(clock.day_phase), sin_lon=-np.sin(clock.day_phase)
    )


_FORMULAS: dict[str, Callable[[_Clock], ForcingTerms]] = {
    "cos_zenith": _cos_zenith,
    "sin_day": _sin_day,
    "cos_day": _cos_day,
    "sin_year": lambda clock: ForcingTerms(everywhere=1, steady=np.sin(clock.year_phase)),
    "cos_year": lambda clock: ForcingTerms(everywhere=1, steady=np.cos(clock.year_phase)),
    "tisr": _tisr,
    "sin_lat": lambda _: ForcingTerms(sin_lat=1),
    "cos_lat": lambda _: ForcingTerms(cos_lat=1, steady=1),
    "sin_lon": lambda _: ForcingTerms(everywhere=1, sin_lon=1),
    "cos_lon": lambda _: ForcingTerms(everywhere=1, cos_lon=1),
}
ALL_FORCINGS = tuple(_FORMULAS)
SUNLIGHT = "tisr"  # The one that needs `by_day_only`.


def check_forcings(names: Sequence[str]) -> None:
    """Refuse a name that is not in `ALL_FORCINGS`."""
    for name in names:
        if name not in _FORMULAS:
            raise WxError(f"There is no forcing {name!r}. {suggestion(name, ALL_FORCINGS)}")


class ForcingTable:
    """The `ForcingTerms` of some forcings, for the frames of a time axis.

    Working them out for one batch takes as long as reading a small one, so they are all kept,
    unless that would take much memory.
    """

    def __init__(self, names: Sequence[str], times: TimeAxis) -> None:
        self._names = names
        self._times = times
        self._all = _terms_of(names, times) if len(names) * len(times) <= _MAX_KEPT else None

    def at(self, frames: NDArray[np.int64]) -> Floats:
        """Those of some frames, (*frames.shape, forcing, term)."""
        if self._all is not None:
            return self._all.take(frames, axis=0)
        times = TimeAxis(self._times.seconds[frames].ravel(), self._times.calendar)
        return _terms_of(self._names, times).reshape(*frames.shape, len(self._names), -1)


def _terms_of(names: Sequence[str], times: TimeAxis) -> Floats:
    clock = _Clock(times)
    table = np.empty((len(times), len(names), len(ForcingTerms._fields)))
    for index, name in enumerate(names):
        for term, values in enumerate(_FORMULAS[name](clock)):
            table[:, index, term] = values
    return table


def forcing_field(name: str, terms: Any, places: Places, zero: Any) -> Any:
    """One forcing as float32 (..., lat, lon), from NumPy's or JAX's array (..., term)."""
    own_terms = ForcingTerms(*(terms[..., term, None, None] for term in range(terms.shape[-1])))
    field = field_of(own_terms, places, zero)
    if name == SUNLIGHT:
        field = by_day_only(field, own_terms, places, zero)
    return field.astype(np.float32)


def fill_forcings(
    names: Sequence[str], times: TimeAxis, grid: Grid, out: NDArray[np.float32]
) -> None:
    """Compute the named forcings with NumPy into `out`, (time, forcing, lat, lon)."""
    terms = _terms_of(names, times)
    places = Places.of(grid)
    for index, name in enumerate(names):
        out[:, index] = forcing_field(name, terms[:, index], places, -0.0)
