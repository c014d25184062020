"""The units in which producers write the common variables, and how to convert them.

Each table holds the units of one kind of quantity, under their `plain_spelling`.
"""

import re
from typing import NamedTuple

from wx_assets.formulas.meteorology import GRAVITY


class Unit(NamedTuple):
    """A value in this unit, times `scale` and plus `offset`, is in its table's first unit."""

    scale: float
    offset: float = 0.0

    def express(self, value: float) -> float:
        """Convert a value from the table's first unit to this one."""
        return (value - self.offset) / self.scale


Units = dict[str, Unit]


def plain_spelling(units: str) -> str:
    """Return one spelling for `kg/m^2/s`, `kg m**-2 s**-1`, `kg/(m2 s)` and `Kg.m-2.s-1`."""
    text = re.sub(r"\*\*|[\^{}\[\]]", "", units.lower()).replace(" per ", "/")
    text = text.translate(str.maketrans("⁻¹²³", "-123"))
    numerator, _, denominator = text.partition("/")
    denominator = re.sub(r"([a-z]+)(\d*)", lambda term: f"{term[1]}-{term[2] or 1}", denominator)
    return re.sub(r"[\s*._()/·]", "", numerator + denominator)


def _spelled(spellings: str, scale: float, offset: float = 0.0) -> Units:
    return dict.fromkeys(spellings.split(), Unit(scale, offset))


def _degrees(letter: str, name: str) -> str:
    prefixes = ("", "°", "deg", "degree", "degrees")
    return " ".join(f"{prefix}{letter} {prefix}{name}" for prefix in prefixes)


def _divided(amounts: Units, durations: Units) -> Units:
    rates = {}
    for amount, amount_unit in amounts.items():
        for duration, duration_unit in durations.items():
            rates[f"{amount}{duration}-1"] = Unit(amount_unit.scale / duration_unit.scale)
    return rates


_DURATION = (
    _spelled("s sec second", 1)
    | _spelled("h hr hour", 3600)
    | _spelled("d day", 86_400)
    | _spelled("mon month", 30 * 86_400)
)
TEMPERATURE = (
    _spelled(_degrees("k", "kelvin") + " kelvins", 1)
    | _spelled(_degrees("c", "celsius"), 1, 273.15)
    | _spelled(_degrees("f", "fahrenheit"), 5 / 9, 459.67 * 5 / 9)
)
PRESSURE = (
    _spelled("pa pascal pascals nm-2", 1)
    | _spelled("hpa hectopascal hectopascals mb mbar millibar millibars", 100)
    | _spelled("kpa", 1000)
)
LENGTH = (
    _spelled("m meter meters metre metres", 1)
    | _spelled("cm", 0.01)
    | _spelled("mm millimeter millimeters millimetre millimetres", 0.001)
    | _spelled("in inch inches", 0.0254)
)
# A kilogram of water on a square metre is a millimetre deep.
WATER_DEPTH = LENGTH | _spelled("mofwaterequivalent mofwater mwe", 1) | _spelled("kgm-2", 0.001)
WATER_RATE = _divided(WATER_DEPTH, _DURATION)
SPEED = (
    _divided(_spelled("m meter meters metre metres", 1) | _spelled("km", 1000), _DURATION)
    | _spelled("cms-1", 0.01)
    | _spelled("kt kts kn knot knots", 0.514444)
    | _spelled("mph", 0.44704)
)
SPECIFIC_ENERGY = _spelled("m2s-2 jkg-1", 1)
HEIGHT = (
    _spelled("m meter meters metre metres gpm", 1)
    | _spelled("dam gpdm gpdam", 10)
    | _spelled("m2s-2 jkg-1", 1 / GRAVITY)
)
PURE_NUMBER = _spelled("1 0-1 01 fraction proportion dimensionless unitless", 1)
FRACTION = PURE_NUMBER | _spelled("% percent percentage 0-100", 0.01)
MASS_FRACTION = _spelled("kgkg-1 gg-1 1", 1) | _spelled("gkg-1", 0.001)
VOLUME_FRACTION = _spelled("m3m-3", 1) | FRACTION
ENERGY_FLUX = _spelled("wm-2 wattm-2 wattsm-2 jm-2s-1", 1)
ENERGY_PER_AREA = (
    _spelled("jm-2 wm-2s wsm-2", 1)
    | _spelled("kjm-2", 1e3)
    | _spelled("whm-2", 3600)
    | _spelled("mjm-2", 1e6)
)
