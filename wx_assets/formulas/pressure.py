"""Taking the pressure from a channel's level, for built-in functions.

A level is only a number, which may as well count model levels or metres. So it is taken for a
pressure only if its variable's levels are those that pressure-level archives have, or if the
option `level_units` says so.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from wx_assets.formulas.fields import Operand
from wx_catalog.errors import WxError, listing

_PASCALS_IN = {"hPa": 100.0, "Pa": 1.0}
# In hPa. Model levels are counted to about 140, so few numbers below that can be trusted.
_USUAL_LEVELS = {1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 1101, 25)}


def pascals(level: float, units: str = "hPa") -> float:
    """A level in Pa, without the error that multiplying 0.07 by 100 leaves."""
    return round(level * _PASCALS_IN[units], 6)


def level_pressure(operand: Operand, options: Mapping[str, Any]) -> float:
    """The pressure of a field's level, in Pa."""
    if "level_units" not in options and not _look_like_pressures(operand.all_levels):
        levels = listing(f"{level:g}" for level in operand.all_levels)
        raise WxError(
            f"the levels of {operand.info.variable} ({levels}) do not look like pressures in hPa. "
            "If they are pressures, set `options: {level_units: hPa}`, or Pa. On other levels, "
            "a function of one level takes a field of pressure as the last of `inputs`."
        )
    return pascals(operand.info.level or 0, options.get("level_units", "hPa"))


def shared_pressure(name: str, operands: Sequence[Operand], options: Mapping[str, Any]) -> float:
    """The pressure, in Pa, of the level that all inputs of the function `name` are on."""
    levels = {operand.info.level for operand in operands}
    if len(levels) > 1 or None in levels:
        channels = listing(operand.channel for operand in operands)
        raise WxError(
            f"{name} needs a pressure, which {channels} cannot give without one level in common. "
            "Add the pressure as the last of `inputs`."
        )
    (pressure,) = {level_pressure(operand, options) for operand in operands}
    return pressure


def check_pressure_field(field: Operand, pressure: Operand) -> None:
    """Refuse the surface pressure as the pressure of a field on pressure levels."""
    is_aloft = _look_like_pressures(field.all_levels) and max(field.all_levels) > 200
    if is_aloft and pressure.info.level is None:
        raise WxError(
            f"{field.channel} is on a pressure level, so {pressure.channel} is not its pressure. "
            f"Remove {pressure.channel} from `inputs`."
        )


def _look_like_pressures(levels: Sequence[float]) -> bool:
    if not levels or min(levels) <= 0 or not 10 <= max(levels) <= 1100:
        return False
    return _USUAL_LEVELS.issuperset(levels) or {500, 850}.issubset(levels)
