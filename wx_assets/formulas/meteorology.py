"""The physics of the built-in functions, on blocks of float64 values in SI units.

It is earthkit-meteo's wherever that has it. Relative humidity is in percent, and a direction in
degrees. `phase` says over what air saturates: "water", "ice", or "mixed" as in ERA5, which is
water above 273.16 K, ice below 250.16 K, and a blend in between.
"""

import importlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from wx_assets.formulas.operations import Values, fill

GRAVITY = 9.80665  # The WMO's standard, in m s-2.


def _earthkit(subject: str) -> Any:
    return importlib.import_module(f"earthkit.meteo.{subject}.array")


def _saturation(temperature: Values, phase: str) -> Values:
    """The vapour pressure of saturated air."""
    return _earthkit("thermo").saturation_vapour_pressure(temperature, phase=phase)


def relative_humidity(t: Values, q: Values, p: Values, phase: str = "mixed") -> Values:
    """Relative humidity from temperature, specific humidity and pressure."""
    vapour_pressure = _earthkit("thermo").vapour_pressure_from_specific_humidity(q, p)
    return 100 * vapour_pressure / _saturation(t, phase)


def relative_humidity_from_dewpoint(t: Values, dewpoint: Values, phase: str = "water") -> Values:
    """Relative humidity from temperature and dew point, by default over water as at stations."""
    return 100 * _saturation(dewpoint, "water") / _saturation(t, phase)


def specific_humidity(t: Values, r: Values, p: Values, phase: str = "mixed") -> Values:
    """Specific humidity from temperature, relative humidity and pressure."""
    vapour_pressure = r / 100 * _saturation(t, phase)
    return _earthkit("thermo").specific_humidity_from_vapour_pressure(vapour_pressure, p)


def specific_humidity_from_dewpoint(dewpoint: Values, p: Values) -> Values:
    """Specific humidity from dew point and pressure."""
    return _earthkit("thermo").specific_humidity_from_dewpoint(dewpoint, p)


def dewpoint(q: Values, p: Values) -> Values:
    """The dew point from specific humidity and pressure. Air without vapour has none."""
    return _earthkit("thermo").dewpoint_from_specific_humidity(q, p)


def dewpoint_from_relative_humidity(t: Values, r: Values, phase: str = "mixed") -> Values:
    """The dew point from temperature and relative humidity."""
    vapour_pressure = r / 100 * _saturation(t, phase)
    return _earthkit("thermo").temperature_from_saturation_vapour_pressure(vapour_pressure)


def potential_temperature(t: Values, p: Values) -> Values:
    """The temperature that air would have if it were brought to 1000 hPa."""
    return _earthkit("thermo").potential_temperature(t, p)


def geopotential_height(geopotential: Values) -> Values:
    """Geopotential over standard gravity."""
    return geopotential / GRAVITY


def geopotential(height: Values) -> Values:
    """Geopotential height times standard gravity."""
    return height * GRAVITY


def wind_direction(u: Values, v: Values) -> Values:
    """Where the wind comes from, clockwise from north. It is 0 in a calm."""
    direction = _earthkit("wind").direction(u, v, convention="meteo")
    is_calm = (u == 0) & (v == 0)
    return np.where(is_calm, 0.0, direction)


def sin_direction(direction: Values) -> Values:
    """The sine of a direction."""
    return np.sin(np.radians(direction))


def cos_direction(direction: Values) -> Values:
    """The cosine of a direction."""
    return np.cos(np.radians(direction))


def sin_wind_direction(u: Values, v: Values) -> Values:
    """The sine of the direction that the wind comes from."""
    return sin_direction(wind_direction(u, v))


def cos_wind_direction(u: Values, v: Values) -> Values:
    """The cosine of the direction that the wind comes from."""
    return cos_direction(wind_direction(u, v))


def vertical_velocity(omega: Values, t: Values, p: Values) -> Values:
    """The upward speed of dry air in hydrostatic balance, from its change of pressure."""
    return _earthkit("wind").w_from_omega(omega, t, p)


def column_integral(*fields: Values, pressures: Sequence[float]) -> Values:
    """The integral over pressure, by trapezoids, divided by gravity.

    `fields` has one block for each of `pressures`, from the top down. A further block is the
    surface pressure, at which the integral then ends.
    """
    levels = list(zip(pressures, fields, strict=False))
    if len(fields) > len(pressures):
        return _integral_to_surface(levels, fields[-1]) / GRAVITY
    total = 0.0
    for (top, upper), (bottom, lower) in pairwise(levels):
        total = total + (upper + lower) / 2 * (bottom - top)
    return total / GRAVITY


def _integral_to_surface(levels: list[tuple[float, Values]], surface: Values) -> Values:
    """The layer that the ground cuts is interpolated, and the lowest level holds down to it."""
    total = np.where(surface > levels[0][0], 0.0, np.nan)
    for (top, upper), (bottom, lower) in pairwise(levels):
        depth = np.minimum(surface, bottom) - top
        # Some archives mask the levels under the ground.
        lower = np.where(surface < bottom, fill(lower, upper), lower)
        mean = upper + (lower - upper) * depth / (bottom - top) / 2
        total += np.where(depth > 0, mean * depth, 0.0)
    lowest_pressure, lowest = levels[-1]
    return total + np.where(surface > lowest_pressure, lowest * (surface - lowest_pressure), 0.0)
