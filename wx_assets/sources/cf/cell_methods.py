"""Telling from a variable's attributes which statistic over time its values are."""

import re

from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.model.quantities import is_described_as_sum

_COMMENT = re.compile(r"\([^()]*\)")
_WORD = re.compile(r"(\w+) *(:?)")  # With a colon it names an axis.
_MAX_LENGTH = 2000
_CF_SPELLING = {
    **dict.fromkeys(("avg", "ave", "average", "averaged"), "mean"),
    **dict.fromkeys(("accum", "accumulated", "accumulation", "total"), "sum"),
    **dict.fromkeys(("instant", "instantaneous"), "point"),
    "max": "maximum",
    "min": "minimum",
}
# Where cfgrib, NetCDF-Java and NCL keep GRIB's type of statistical processing.
_GRIB_ATTRIBUTES = (
    "GRIB_stepType",
    "Grib_Statistical_Interval_Type",
    "type_of_statistical_processing",
)


def cell_method(variable: Variable) -> str | None:
    """The last method that `cell_methods` applies over time, such as "mean" or "point".

    One method may follow several names, as in "area: time: mean (interval: 1 hour)".
    """
    text = _COMMENT.sub(" ", variable.array.text("cell_methods")[:_MAX_LENGTH])
    method = None
    is_over_time = False
    for word, colon in _WORD.findall(text):
        if colon:
            is_over_time |= _names_time(word, variable)
        elif is_over_time:
            method = _CF_SPELLING.get(word.lower(), word.lower())
            is_over_time = False
    return method


def time_method(variable: Variable) -> str | None:
    """A variable's statistic over time by any of its attributes, or None if they do not say."""
    array = variable.array
    method = cell_method(variable) or _grib_method(variable)
    if method in (None, "point"):  # Some call a running total a point value.
        descriptions = [array.text(key) for key in ("standard_name", "long_name", "description")]
        if is_described_as_sum(variable.name, array.text("units"), " ".join(descriptions)):
            return "sum"
    return method


def methods_in_group(variable: Variable) -> set[str]:
    """The methods over time that `cell_methods` gives to any variable beside this one."""
    group = variable.group
    if "time methods" not in group.decoded:
        names = [name for name in group.arrays if group.is_data(name)]
        methods = {cell_method(Variable(name, group)) for name in names}
        group.decoded["time methods"] = methods - {None}
    found: set[str] = group.decoded["time methods"]
    return found


def _names_time(name: str, variable: Variable) -> bool:
    """CF allows a dimension, a scalar coordinate, or the standard name."""
    group = variable.group
    if name.lower().endswith("time"):
        return True
    return (group.types.get(name) or group.axis_type(name)) in ("time", "lead")


def _grib_method(variable: Variable) -> str | None:
    for attribute in _GRIB_ATTRIBUTES:
        text = variable.array.text(attribute).lower()
        method = _CF_SPELLING.get(text, text)
        if method in ("point", "sum", "mean", "maximum", "minimum"):
            return method
    return None
