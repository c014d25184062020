"""Recognizing accumulated quantities by their names and units, where no file marks them as such."""

import re
from functools import lru_cache

_ECMWF_SUMS = re.compile(  # With NCEP's names for rain.
    r"tp|a?cp|apcp|lspf?|[lc]?sf|es?|pev|s{0,2}ro|smlt|tisr|[fc]dir|uvb|ewss|nsss|[lm]gws|bld|gwd"
    r"|[st][st]rd?c?|s[sl]hf|evaporation|potential_evaporation|snowmelt|(\w+_)?(snowfall|runoff)"
    r"|(total|convective|large_scale)_precipitation(_\d+hr)?|surface_(latent|sensible)_heat_flux"
    r"|(surface|top|toa)_(net_|incident_)?(solar|thermal)_radiation\w*",
    re.IGNORECASE,
)
_OTHER_SUMS = re.compile(  # Of WRF, ICON, wgrib2 and NCL.
    r"(i_)?(rain(c|nc|sh)|(snow|graupel|hail)nc|ac[sl]w(up|dn)[tb]c?)|ac(hfx|lhf|grdflx|sno[wm])"
    r"|(sf|ud)roff|(sfc|pot)evp|(prec|snow)_acc_n?c|tot_prec|(rain|snow)_(gsp|con)"
    r"|(a_?pcp|acpcp|ncpcp)(_\w+)?|\w+_acc(\d+h)?",
    re.IGNORECASE,
)
_WATER_NAMES = re.compile(r"pr|pre|prec|prcp|ppt|rr|rain|p?et|evap", re.IGNORECASE)
_WATER_WORDS = re.compile(r"precip(?!itable)|rain_?fall|\brain\b|snow_?fall|runoff|evapo|melt\b")
_ENERGY_WORDS = re.compile(r"radiation|irradiance|flux|short_?wave|long_?wave")
_SUM_WORDS = re.compile(r"accumulated|cumulative|_accumulation\b|integral_\w*wrt_time|sunshine")
_STATE_WORDS = re.compile(r"content|column|path|integral of|canopy|vertical")
# Units without spaces, `*` and `^`.
_WATER_AMOUNT = re.compile(r"[mc]?m|millimet(er|re)s?|in(ch(es)?)?|kg\.?(m-2|/m2)|mofwater\w*")
_ENERGY_AMOUNT = re.compile(r"[km]?j\.?(m-2|/m2)|w(m-2|/m2)s|w[sh](m-2|/m2)")
_RATE = re.compile(r".*(/(s|h|hr|hour|d|day)|(s|h|hr|d|day)-1)|w(m-2|/m2)")

_NEVER_NEGATIVE = re.compile(
    r"tp|a?cp|a_?pcp\w*|acpcp|ncpcp|lsp|[lc]?sf|smlt|tisr|[fc]dir|uvb|[st]srd?c?|strdc?|pr|pre|prcp"
    r"|ppt|rr|ac[sl]w(up|dn)[tb]c?|acsno[wm]|(snow|graupel|hail)nc|snow_(acc_nc|gsp|con)"
    r"|\w*(rain|prec|snowfall|solar|sunshine|radiation_downwards)\w*",
    re.IGNORECASE,
)
_OF_EITHER_SIGN = re.compile(
    r"es?|p?et|pev|s[sl]hf|[st]trc?|ewss|nsss|[lm]gws|gwd|ac(hfx|lhf|grdflx)|(sfc|pot)evp"
    r"|\w*(evap|flux|flx|heat|stress|net_thermal|balance)\w*",
    re.IGNORECASE,
)


def has_ecmwf_name_of_sum(name: str) -> bool:
    """Whether ECMWF accumulates a field of this name, which it may do over any period."""
    return bool(_ECMWF_SUMS.fullmatch(name))


@lru_cache(4096)  # It is asked for each channel of each file.
def has_name_of_sum(name: str, units: str) -> bool:
    """Whether a field is an accumulation by its name. "rain" is one in mm, but not in mm/h."""
    if has_ecmwf_name_of_sum(name):
        return True
    if _OTHER_SUMS.fullmatch(name):
        return not _RATE.fullmatch(_compact(units))
    if _WATER_NAMES.fullmatch(name) and _WATER_AMOUNT.fullmatch(_compact(units)):
        return True
    return is_described_as_sum(name, units, "")


def is_described_as_sum(name: str, units: str, description: str) -> bool:
    """Whether a field's name or description, with its units, shows an amount gathered over time."""
    words = f"{name} {description}".lower()
    units = _compact(units)
    if _RATE.fullmatch(units):
        return False
    if _SUM_WORDS.search(words):
        return True
    if _STATE_WORDS.search(words):
        return False
    is_water = _WATER_WORDS.search(words) and _WATER_AMOUNT.fullmatch(units)
    is_energy = _ENERGY_WORDS.search(words) and _ENERGY_AMOUNT.fullmatch(units)
    return bool(is_water or is_energy)


def may_be_negative(names: list[str]) -> bool | None:
    """Whether the quantity of these names has either sign, as evaporation has. None if unknown."""
    if any(_OF_EITHER_SIGN.fullmatch(name) for name in names):
        return True
    if any(_NEVER_NEGATIVE.fullmatch(name) for name in names):
        return False
    return None


def _compact(units: str) -> str:
    return re.sub(r"[\s*^]", "", units).lower()
