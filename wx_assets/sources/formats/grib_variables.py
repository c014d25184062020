"""Which variable a GRIB message holds, and the name that tells it from the others in its file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from wx_assets.sources.formats.grib_decoding import GribMessage
from wx_assets.sources.formats.grib_grids import grid_hash
from wx_assets.sources.formats.grib_qualifiers import joined, read_qualifiers
from wx_assets.sources.formats.grib_vectors import read_component
from wx_assets.sources.model.protocol import level_names
from wx_assets.sources.model.vectors import Component

_PARAMETER_KEYS = ("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter")
_FIRST_LOCAL_NUMBER = {1: 128, 2: 192}  # By edition. From here on, each centre has its own tables.
_NO_SURFACE = 255
# What turns GRIB 1's levels into GRIB 2's units, by the type of level. They are SI units.
_GRIB1_LEVEL_UNITS = {
    **{101: 1000, 104: 100, 106: 100, 107: 1e-4, 108: 0.01},
    **{111: 0.01, 112: 0.01, 115: 100, 116: 100, 117: 1e-9},
}
# These names say all about the level, to which the editions give different types and numbers.
_NAMES_WITH_LEVEL = re.compile(r"msl|tp|(swvl|stl|istl)\d")
# These say that they are a minimum or a maximum, which GRIB 1 often does not.
_NAMES_OF_EXTREMES = re.compile(r"(mx|mn|fg).*\d.*|p?10fg\d*")
# As CF's `cell_methods` spells them: by ecCodes' step type, and by WMO's table 4.10.
_METHODS = {
    **dict.fromkeys(("avg", "avgd", "avgfc", "avgua", "avgad", "avgid", "6", "7"), "mean"),
    **{"max": "maximum", "min": "minimum", "accum": "sum", "sd": "standard_deviation"},
}
_METHODS_BY_CODE = {0: "mean", 1: "sum", 2: "maximum", 3: "minimum", 6: "standard_deviation"}
_SEASONAL_METHODS = {"fcmax": "maximum", "fcmin": "minimum", "fcstdev": "standard_deviation"}


class GribVariable(NamedTuple):
    """A variable on one level and one grid: what the fields of one time series have in common."""

    name: str  # As cfgrib and Copernicus' NetCDF files have it, with the type of a numbered level.
    level: float | None  # In hPa for pressure. None for a single-level variable, such as t2m.
    level_type: str
    surfaces: str  # The exact level, or both ends of a layer, as in "0.1-0.4".
    step_type: str  # Such as "instant", "avg" or "accum".
    method: str  # The statistic over time, such as "mean" or "sum". Empty for an instant.
    qualifiers: tuple[str, ...]  # The rest of its product definition, such as a percentile.
    units: str
    grid_hash: str
    is_level_corrected: bool  # Whether ecCodes rounds its level.
    component: Component | None  # Of a vector that is relative to its grid.

    @property
    def kind(self) -> str:
        """What another file must share to continue this variable, besides its name."""
        words = [self._statistic()]
        if not self._is_level_in_name():
            words += ["at", self.level_type, self.surfaces]
        if self.qualifiers:
            words.append(f"({', '.join(self.qualifiers)})")
        return " ".join(filter(None, words))

    def _statistic(self) -> str:
        if self.name == "tp":  # Older messages do not mark it as a sum.
            return self.method or "sum"
        if _NAMES_OF_EXTREMES.fullmatch(self.name) and self.method != "mean":
            return "an extreme"
        return self.method or "instant"

    def _is_level_in_name(self) -> bool:
        """t2m is t2m, whatever level each edition gives it, but o3 may be at any height."""
        if _NAMES_WITH_LEVEL.fullmatch(self.name):
            return True
        if not _has_digits(self.name) or self.name.startswith("param"):
            return False
        if self.level_type == "heightAboveGround":
            return self.surfaces in ("", *re.findall(r"\d+", self.name))
        return self.level_type == "surface"


class GribName(NamedTuple):
    """What a variable is called in one file."""

    variable: str
    channel: str
    is_qualified: bool  # Whether it needs more than its type of level and step to be told apart.


def read_variable(message: GribMessage) -> GribVariable:
    """The variable that a message holds."""
    name, tables = _parameter(message)
    level_type = message.text("typeOfLevel")
    stated_level = message.get("level", 0, float)
    is_on_pressure = level_type.startswith("isobaricIn")
    has_levels = (
        is_on_pressure
        or level_type.startswith("hybrid")
        or (stated_level != 0 and not _has_digits(name))
    )
    surfaces = _surfaces(message)
    if level_type == "isobaricInPa":
        stated_level /= 100
    level = stated_level
    if is_on_pressure:
        level_type = "pressure"
        if message.edition == 2 and surfaces:
            level = surfaces[0] / 100  # ecCodes cuts 1.5 hPa to 1.
        surfaces = [level]
    elif has_levels:
        name += f"_{level_type}"
    if level_type == "unknown":
        level_type = "level" + joined(_surface_types(message))
    step_type = message.text("stepType", "instant")
    return GribVariable(
        name=name,
        level=level if has_levels else None,
        level_type=level_type,
        surfaces=joined(surfaces) if any(surfaces) else "",
        step_type=step_type,
        method=_method(message, name, step_type),
        qualifiers=tables + read_qualifiers(message),
        units=message.text("units").replace("unknown", ""),
        grid_hash=grid_hash(message),
        is_level_corrected=f"{level:g}" != f"{stated_level:g}",
        component=read_component(message),
    )


def distinct_names(variables: Iterable[GribVariable]) -> dict[GribVariable, GribName]:
    """Name the variables of a file, each with as much as it takes to tell it from the others."""
    namesakes = defaultdict(list)
    for variable in variables:
        levels = None if variable.level is None else [variable.level]
        namesakes[variable.name, *level_names(variable.name, levels)].append(variable)
    return {
        variable: _distinct_name(variable, group)
        for group in namesakes.values()
        for variable in group
    }


def _distinct_name(variable: GribVariable, namesakes: list[GribVariable]) -> GribName:
    name = variable.name
    others = [other for other in namesakes if other.level_type == variable.level_type]
    if len(others) < len(namesakes):
        name += f"_{variable.level_type}"
    if variable.step_type != "instant" and any(o.step_type != variable.step_type for o in others):
        name += f"_{variable.step_type}"
    others = [other for other in others if other.step_type == variable.step_type]
    plain_name = name
    if variable.method and any(other.method != variable.method for other in others):
        name += f"_{variable.method}"
    for qualifier in variable.qualifiers:
        if any(qualifier not in other.qualifiers for other in others):
            name += f"_{qualifier}"
    if all(other.surfaces == variable.surfaces for other in others):
        [channel] = level_names(name, None if variable.level is None else [variable.level])
        return GribName(name, channel, is_qualified=name != plain_name)
    if variable.level is None and f"_{variable.level_type}" not in name:
        name += f"_{variable.level_type}"
    channel = f"{name}_{variable.surfaces or 0}"
    return GribName(channel if variable.level is None else name, channel, is_qualified=True)


def _parameter(message: GribMessage) -> tuple[str, tuple[str, ...]]:
    """The parameter's name and, if it has only numbers, qualifiers that say whose they are."""
    for key in ("cfVarName", "shortName"):
        name = message.text(key, "~")
        if name not in ("unknown", "~"):
            return name, ()
    numbers = [message.get(key) for key in _PARAMETER_KEYS]
    numbers = [number for number in numbers if number is not None]
    table = message.get("table2Version", 0)
    tables = []
    if max(table, *numbers) >= _FIRST_LOCAL_NUMBER[message.edition]:
        tables.append(f"centre{message.get('centre')}")
        if message.edition == 1:
            tables.append(f"table{table}")
    return f"param{joined(numbers)}", tuple(tables)


def _surface_types(message: GribMessage) -> list[int]:
    if message.edition == 1:
        return [message.get("indicatorOfTypeOfLevel")]
    types = [message.get(f"typeOf{which}FixedSurface") for which in ("First", "Second")]
    return [code for code in types if code not in (None, _NO_SURFACE)]


def _surfaces(message: GribMessage) -> list[float]:
    """The level, or both ends of a layer, in GRIB 2's units."""
    if message.edition == 1:
        unit = _GRIB1_LEVEL_UNITS.get(message.get("indicatorOfTypeOfLevel"), 1)
        keys = ("topLevel", "bottomLevel") if message.has("levels") else ("level",)
        return [unit * value for key in keys for value in message.integers(key)]
    surfaces = message.scaled("FirstFixedSurface")
    if message.get("typeOfSecondFixedSurface", _NO_SURFACE) != _NO_SURFACE:
        surfaces = (surfaces or [0]) + message.scaled("SecondFixedSurface")
    return surfaces


def _method(message: GribMessage, name: str, step_type: str) -> str:
    if message.edition == 2:
        codes = message.integers("typeOfStatisticalProcessing")
        if not codes or codes[0] == 255:
            return "" if step_type == "instant" else _METHODS.get(step_type, step_type)
        if len(codes) == 1 and step_type == "accum":
            return "sum"
        return _METHODS_BY_CODE.get(codes[0], f"statistic{codes[0]}")  # The first is outermost.
    if message.get("verifyingMonth"):
        return _SEASONAL_METHODS.get(message.text("marsType"), "mean")
    if message.get("timeRangeIndicator") == 2:  # It says only "within the period".
        if name.startswith(("mn", "tmin")):
            return "minimum"
        if name.startswith(("mx", "tmax")):
            return "maximum"
    return "" if step_type == "instant" else _METHODS.get(step_type, step_type)


def _has_digits(name: str) -> bool:
    """Whether a name may say where its variable is, as t2m and u10 do."""
    return re.search(r"\d", name) is not None
