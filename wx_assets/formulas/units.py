"""Converting between units, through cf-units, with the spellings that weather centres write.

UDUNITS, which cf-units wraps, takes `C` for coulomb, `mb` for millibarn and `ms-1` for one per
millisecond. It also converts a unit to its reciprocal, and an angle to a percentage. None of
that gets past this module.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError

_MAX_LENGTH = 200
_BLOCK = 32_768  # Values converted at once, so that they stay in the processor's cache.
_DEGREES = r"(?:°|deg(?:rees?|\.)?)[ _]?"
# Whole texts, and what they mean. Case is ignored.
_PHRASES = {
    r"\(?0 ?- ?1\)?|fraction|proportion|area/area|dimensionless|unitless|numeric": "1",
    r"\(?0 ?- ?100\)?|percentage": "%",
}
# Each pattern is replaced, in this order, where it stands as a word. Case is ignored.
_WORDS = {
    r"o[ck]tas?": "(0.125)",
    r"tenths": "(0.1)",
    r"of water(?: equivalent)?|water equivalent|w\.e\.": "",
    rf"{_DEGREES}k(?:elvin)?|k": "K",
    rf"{_DEGREES}c(?:elsius|entigrade)?|c": "degC",
    rf"{_DEGREES}f(?:ahrenheit)?|f": "degF",
    rf"{_DEGREES}true|degs?|degrees": "degree",
    r"mb|mbar|hpa": "hPa",
    r"pa": "Pa",
    r"gpm|geopotential met(?:er|re)s?": "m",
    r"gpdam|gpdm": "dam",
    r"kts?|kn": "knot",
    r"mph": "(mile/hour)",
    r"kg": "kg",
    r"mm": "mm",
    r"m": "m",
    r"(?<=^m/)s$": "s",
    r"ms(?=\^?-[12])": "m s",
}
_DIFFERENCE = "delta_"  # Before a temperature that is a difference, and so takes no offset.
# UDUNITS takes all of these for plain numbers, but one kind does not convert to another.
_KINDS_OF_RATIO = {
    "a ratio of masses": r"[mkuµ]?g ?[ ./] ?k?g(\^?-1)?",
    "a ratio of volumes": r"pp[mbt]v|[mun]?mol ?[ ./] ?mol(\^?-1)?|m\^?3 ?[ ./] ?m\^?-?3",
}
_WATER = (("kg m-2", "mm"), ("kg m-2 s-1", "mm s-1"))  # Each pair is the same amount.


@dataclass(frozen=True)
class Conversion:
    """A change of units: the new value is the old one times `scale`, plus `offset`."""

    scale: float = 1.0
    offset: float = 0.0

    @property
    def is_identity(self) -> bool:
        """Whether it changes no value, as between two spellings of one unit."""
        return self.scale == 1 and self.offset == 0

    def apply(self, values: NDArray[np.floating[Any]]) -> None:
        """Convert `values` in place. Each is computed in float64, and rounded once."""
        if self.is_identity:
            return
        blocks = np.nditer(
            [values],
            flags=["external_loop", "buffered", "zerosize_ok"],
            op_flags=[["readwrite"]],
            op_dtypes=[np.float64],
            casting="same_kind",
            buffersize=_BLOCK,
        )
        with blocks, np.errstate(all="ignore"):
            for block in cast(Iterable[NDArray[np.float64]], blocks):
                if self.scale != 1:
                    np.multiply(block, self.scale, out=block)
                if self.offset != 0:
                    np.add(block, self.offset, out=block)


@lru_cache(1024)  # It is asked for each channel of each file.
def conversion(from_units: str, to_units: str) -> Conversion:
    """How to turn values in one unit into another, or a WxError that says why there is no way."""
    source, target = _parse(from_units), _parse(to_units)
    cause = _cause_for_refusal(from_units, to_units)
    if cause is None:
        found = _linear(source, target) or _of_water(source, target)
        if found is not None:
            is_difference = _DIFFERENCE in from_units + to_units
            return Conversion(found.scale) if is_difference else found
        cause = "they measure different things. Check both units"
    raise WxError(f"{from_units!r} cannot be converted to {to_units!r}: {cause}.")


@lru_cache(1024)
def conversion_or_none(from_units: str, to_units: str) -> Conversion | None:
    """The conversion, or None where `conversion` refuses."""
    with suppress(WxError):
        return conversion(from_units, to_units)
    return None


def same_units(first: str, second: str) -> bool:
    """Whether two texts are the same, or spell units in which each value is the same."""
    return first.strip() == second.strip() or conversion_or_none(first, second) == Conversion()


def kind_of_ratio(units: str) -> str | None:
    """What a unit such as `kg/kg` or `ppmv` is a ratio of, in words. None for any other."""
    for kind, pattern in _KINDS_OF_RATIO.items():
        if re.fullmatch(pattern, _respelled(units)):
            return kind
    return None


@lru_cache(1024)
def is_geopotential_and_height(first: str, second: str) -> bool:
    """Whether one unit is of geopotential and the other of a length."""
    with suppress(WxError):
        for geopotential, height in ((first, second), (second, first)):
            if _linear(_parse(geopotential), _parse("m2 s-2")):
                return _linear(_parse(height), _parse("m")) is not None
    return False


@lru_cache(1024)
def product_units(*factors: tuple[str, float]) -> str:
    """The units of a product of (units, power) pairs, or "" if they have no plain name in SI."""
    import cf_units

    try:
        with cf_units.suppress_errors():
            product = cf_units.Unit("1")
            for units, power in factors:
                unit = _parse(units)
                if "@" in unit.definition:  # It counts from an offset, as degC does.
                    return ""
                product = product * unit**power
    except (WxError, ValueError):
        return ""
    is_plain = re.fullmatch(r"1|[A-Za-z][A-Za-z0-9.-]*", product.definition)
    if not is_plain:
        return ""
    symbols = product.symbol.split(".")
    return " ".join(sorted(symbols, key=lambda symbol: "-" in symbol))


@lru_cache(1024)
def _respelled(units: str) -> str:
    """The units as UDUNITS must have them to take them as they were meant."""
    text = " ".join(units.replace(_DIFFERENCE, "").split())
    text = re.sub(r"[{}]", "", text).replace("**", "^")
    text = re.sub(r"(?<=[a-z])\((-?\d)\)", r"\1", text)  # As in WRF's kg kg(-1).
    for pattern, meaning in _PHRASES.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            return meaning
    for pattern, spelling in _WORDS.items():
        text = re.sub(rf"(?<![\w°^-])(?:{pattern})(?![^\W\d])", spelling, text, flags=re.IGNORECASE)
    text = re.sub(r"/ ?(\d+) ?([a-z]+)$", r"/(\1 \2)", text)  # As in mm/3hr.
    return " ".join(text.split())


@lru_cache(1024)
def _parse(units: str) -> Any:
    """The `cf_units.Unit` that a text means."""
    import cf_units

    if not units.strip():
        raise WxError("no units are stated. Set `units` on the source, as in `units: {t2m: K}`.")
    if len(units) <= _MAX_LENGTH and units.strip().isprintable():
        with suppress(ValueError), cf_units.suppress_errors():
            unit = cf_units.Unit(_respelled(units))
            if unit.is_udunits() and not unit.is_time_reference():
                return unit
    raise WxError(
        f"the units {units[:_MAX_LENGTH]!r} are unknown. Write them as in K, degC, hPa, mm or "
        "m s-1. To overrule a file's units, set `units` on its source."
    )


def _cause_for_refusal(from_units: str, to_units: str) -> str | None:
    """Why two known units must not be converted, where the reason is not plain from them."""
    both = (from_units, to_units)
    if is_geopotential_and_height(*both):
        return (
            "geopotential and height differ by gravity. "
            "Use the function geopotential_height, or geopotential, under `derive`"
        )
    kinds = [kind_of_ratio(units) for units in both]
    if None not in kinds and kinds[0] != kinds[1]:
        return f"one is {kinds[0]}, and the other {kinds[1]}. Write a formula under `derive`"
    for period in ("month", "year|yr"):
        if len({bool(re.search(period, units.lower())) for units in both}) > 1:
            return "months and years differ in length. Write a formula under `derive`"
    if len({"rad" in _parse(units).definition for units in both}) > 1:
        return "only one of them holds an angle. Check both units"
    return None


def _linear(source: Any, target: Any) -> Conversion | None:
    """The conversion between two `cf_units.Unit`s, if a scale and an offset make it."""
    if not source.is_convertible(target):
        return None
    far = 2.0**30  # So far from zero that the offset costs the scale no digits.
    with np.errstate(all="ignore"):
        offset, halfway, end = source.convert(np.array([0, far / 2, far]), target)
        is_linear = np.isfinite(offset + end) and abs(halfway - (offset + end) / 2) < 1e-9 * abs(
            end
        )
    if not is_linear:  # As between reciprocal units, or to decibels.
        return None
    # UDUNITS errs in the last digits, which would make 1 hPa other than 100 Pa.
    return Conversion(float(f"{(end - offset) / far:.14g}"), round(float(offset), 11) + 0.0)


def _of_water(source: Any, target: Any) -> Conversion | None:
    """The conversion between a mass of water on an area and its depth, or between their rates."""
    for mass, depth in _WATER:
        for leaving, arriving in ((mass, depth), (depth, mass)):
            first, second = _linear(source, _parse(leaving)), _linear(_parse(arriving), target)
            if first and second:
                return Conversion(float(f"{first.scale * second.scale:.14g}"))
    return None
