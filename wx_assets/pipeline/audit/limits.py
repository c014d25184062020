"""Telling from a channel's name and units which values it can have."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from wx_assets.pipeline.audit.quantities import (
    GEOPOTENTIAL,
    HEIGHTS_OF_LEVELS,
    NEVER_CHECKED,
    QUANTITIES,
    SHORT_NAMES,
    Quantity,
)
from wx_assets.pipeline.audit.units import PURE_NUMBER, plain_spelling

_NO_UNITS = ("", "-", "~", "none", "unknown")
_STANDARDIZED = 15  # Values without units may be in standard deviations, up to so many.
_NAME_AND_LEVEL = re.compile(r"(.+?)(?:_(\d+(?:\.\d+)?)|(\d{2,4}))")  # `z_500`, or `z500`.


class Limits(NamedTuple):
    """The lowest and the highest value that a channel can have, in its own units."""

    noun: str  # What the channel is.
    lowest: float
    highest: float
    highest_in_day: float = inf  # Of precipitation, unless it is a running total.

    @property
    def ceiling(self) -> float:
        """The lower of the two upper limits."""
        return min(self.highest, self.highest_in_day)


def limits_of(channel: str, units: str, source_channels: Sequence[str] = ()) -> Limits | None:
    """Return a channel's limits, or None if its name and units do not tell what it is.

    `source_channels` show whether the variable's levels are pressures.
    """
    variable, level = split_level(channel)
    spelling = plain_spelling(units)
    units_tell_little = spelling in _NO_UNITS or spelling in PURE_NUMBER
    is_ambiguous = variable.lower() in SHORT_NAMES.split() and level is None and units_tell_little
    if is_ambiguous or variable in NEVER_CHECKED:
        return None
    quantities = _quantities_named(variable)
    if quantities == [GEOPOTENTIAL] and level and _has_pressure_levels(variable, source_channels):
        quantities = [_geopotential_at(level)]
    if quantities and spelling in _NO_UNITS:
        return _limits_in_any_units(quantities)
    for quantity in quantities:
        unit = quantity.units.get(spelling)
        if unit is not None:
            ends = (quantity.lowest, quantity.highest, quantity.highest_in_day)
            return Limits(quantity.noun, *map(unit.express, ends))
    return None


def split_level(channel: str) -> tuple[str, float | None]:
    """Return a channel's variable, and its level if it has one."""
    match = _NAME_AND_LEVEL.fullmatch(channel)
    if match is None or _quantities_named(channel):
        return channel, None
    return match[1], float(match[2] or match[3])


@lru_cache(1024)
def _quantities_named(name: str) -> list[Quantity]:
    return [quantity for quantity in QUANTITIES if name.lower() in quantity.names.split()]


def _has_pressure_levels(variable: str, source_channels: Sequence[str]) -> bool:
    """Whether its levels are in hPa. Those in Pa pass 1000, and isentropic ones are not round."""
    siblings = [channel for channel in source_channels if channel.startswith(variable)]
    for name, level in map(split_level, siblings):
        if name == variable and level and (level > 1000 or (level > 250 and level % 25)):
            return False
    return True


def _geopotential_at(level: float) -> Quantity:
    if level not in HEIGHTS_OF_LEVELS:
        return GEOPOTENTIAL
    lowest, highest = HEIGHTS_OF_LEVELS[int(level)]
    noun = f"geopotential at {level:g} hPa"
    return GEOPOTENTIAL._replace(noun=noun, lowest=lowest, highest=highest)


def _limits_in_any_units(quantities: list[Quantity]) -> Limits:
    """The widest limits. The noise below zero of rain in millimetres a month would be too wide."""
    ends = [-_STANDARDIZED, float(_STANDARDIZED)]
    for quantity in quantities:
        for unit in set(quantity.units.values()):
            ends += [unit.express(quantity.lowest), unit.express(quantity.highest)]
    is_rain = quantities[0].noun == "precipitation"
    return Limits(quantities[0].noun, -_STANDARDIZED if is_rain else min(ends), max(ends))
