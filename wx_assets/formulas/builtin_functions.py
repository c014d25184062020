"""The table of built-in functions: their names, their inputs with units, and their options."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from wx_assets.formulas import meteorology, operations
from wx_catalog.errors import listing, suggestion


class Argument(NamedTuple):
    """One input of a built-in function."""

    quantity: str
    units: str  # Those it is converted to. Empty if any will do.


class Signature(NamedTuple):
    """One list of inputs that a built-in function takes. Their units tell which one is meant."""

    arguments: tuple[Argument, ...]
    compute: Callable[..., Any]

    def __str__(self) -> str:
        return f"[{', '.join(argument.quantity for argument in self.arguments)}]"

    @property
    def may_use_level(self) -> bool:
        """Whether its last input is a pressure, for which the level may stand."""
        return self.arguments[-1] == PRESSURE

    @property
    def options(self) -> list[str]:
        """The names of the options that it takes."""
        names = ["phase"] if "phase" in inspect.signature(self.compute).parameters else []
        if self.compute is meteorology.column_integral:
            return ["top", "bottom", "level_units"]
        return [*names, "level_units"] if self.may_use_level else names

    def takes(self, count: int) -> bool:
        """Whether it can be given so many inputs."""
        return count in (len(self.arguments), len(self.arguments) - self.may_use_level)


class Builtin(NamedTuple):
    """A built-in function."""

    units: str  # Of its result. Empty if they follow from its first input.
    signatures: tuple[Signature, ...]
    other_names: tuple[str, ...]


PRESSURE = Argument("pressure", "Pa")
SPECIFIC_HUMIDITY = Argument("specific humidity", "kg kg-1")
RELATIVE_HUMIDITY = Argument("relative humidity", "%")
_TEMPERATURE = Argument("temperature", "K")
_DEWPOINT = Argument("dew point", "K")
_WIND = (Argument("eastward wind", "m s-1"), Argument("northward wind", "m s-1"))
_DIRECTION = Argument("direction", "degree")
_ON_LEVELS = Argument("variable on levels", "")


def _builtin(units: str, other_names: str, *forms: tuple[Any, ...]) -> Builtin:
    """Each form is a function followed by its arguments."""
    signatures = tuple(Signature(tuple(arguments), compute) for compute, *arguments in forms)
    return Builtin(units, signatures, tuple(other_names.split()))


BUILTINS = {
    "relative_humidity": _builtin(
        "%",
        "rh relative_humidity_from_specific_humidity relative_humidity_from_dewpoint",
        (meteorology.relative_humidity, _TEMPERATURE, SPECIFIC_HUMIDITY, PRESSURE),
        (meteorology.relative_humidity_from_dewpoint, _TEMPERATURE, _DEWPOINT),
    ),
    "specific_humidity": _builtin(
        "kg kg-1",
        "specific_humidity_from_relative_humidity specific_humidity_from_dewpoint",
        (meteorology.specific_humidity, _TEMPERATURE, RELATIVE_HUMIDITY, PRESSURE),
        (meteorology.specific_humidity_from_dewpoint, _DEWPOINT, PRESSURE),
    ),
    "dewpoint": _builtin(
        "K",
        "dewpoint_temperature dewpoint_from_specific_humidity dewpoint_from_relative_humidity",
        (meteorology.dewpoint, SPECIFIC_HUMIDITY, PRESSURE),
        (meteorology.dewpoint_from_relative_humidity, _TEMPERATURE, RELATIVE_HUMIDITY),
    ),
    "potential_temperature": _builtin(
        "K", "theta", (meteorology.potential_temperature, _TEMPERATURE, PRESSURE)
    ),
    "geopotential_height": _builtin(
        "m",
        "geopotential_to_height",
        (meteorology.geopotential_height, Argument("geopotential", "m2 s-2")),
    ),
    "geopotential": _builtin(
        "m2 s-2",
        "height_to_geopotential",
        (meteorology.geopotential, Argument("geopotential height", "m")),
    ),
    "wind_speed": _builtin("m s-1", "speed", (operations.hypot, *_WIND)),
    "wind_direction": _builtin(
        "degree", "direction wind_from_direction", (meteorology.wind_direction, *_WIND)
    ),
    "sin_direction": _builtin(
        "1",
        "sin sine direction_sin direction_sine sin_wind_direction wind_direction_sin",
        (meteorology.sin_direction, _DIRECTION),
        (meteorology.sin_wind_direction, *_WIND),
    ),
    "cos_direction": _builtin(
        "1",
        "cos cosine direction_cos direction_cosine cos_wind_direction wind_direction_cos",
        (meteorology.cos_direction, _DIRECTION),
        (meteorology.cos_wind_direction, *_WIND),
    ),
    "vertical_velocity": _builtin(
        "m s-1",
        "w_from_omega omega_to_w geometric_vertical_velocity",
        (meteorology.vertical_velocity, Argument("omega", "Pa s-1"), _TEMPERATURE, PRESSURE),
    ),
    "column_integral": _builtin(
        "",
        "vertical_integral total_column",
        (meteorology.column_integral, _ON_LEVELS),
        (meteorology.column_integral, _ON_LEVELS, Argument("surface pressure", "Pa")),
    ),
    "fill": _builtin(
        "",
        "fill_missing fillna fill_nan",
        (operations.fill, Argument("field", ""), Argument("field or number", "")),
    ),
}
_CHOICES = {"phase": ("mixed", "water", "ice"), "level_units": ("hPa", "Pa")}


def builtin_name(typed: str) -> str | None:
    """The built-in function that a name means, whatever its case and underscores, or None."""

    def letters(name: str) -> str:
        return re.sub(r"[\s_-]", "", name.lower())

    for name, builtin in BUILTINS.items():
        if letters(typed) in map(letters, (name, *builtin.other_names)):
            return name
    return None


def usage(name: str) -> str:
    """A sentence that lists the inputs that a built-in function takes."""
    signatures = BUILTINS[name].signatures
    text = f"{name} takes {' or '.join(map(str, signatures))}"
    if any(signature.may_use_level for signature in signatures):
        text += ". On pressure levels, the pressure may be left out"
    return text


def with_constant(
    name: str, inputs: Sequence[str | float], options: Mapping[str, Any]
) -> tuple[list[str | float], dict[str, Any]]:
    """The inputs and options of a call, with the option `value` of `fill` as its last input."""
    others = dict(options)
    if name != "fill" or not _is_number(others.get("value")):
        return list(inputs), others
    return [*inputs, float(others.pop("value"))], others


def check_call(typed: str, inputs: Sequence[str | float], options: Mapping[str, Any]) -> None:
    """Raise a ValueError for a call that is wrong whatever the sources hold."""
    name = builtin_name(typed)
    if name is None:
        advice = suggestion(typed, BUILTINS)
        raise ValueError(f"there is no function {typed!r}. {advice} Write your own as module:name")
    inputs, options = with_constant(name, inputs, options)
    signatures = BUILTINS[name].signatures
    known = {option for signature in signatures for option in signature.options}
    for option, value in options.items():
        _check_option(name, option, value, known | ({"value"} if name == "fill" else set()))
    must_be_names = inputs[:1] if name == "fill" else inputs
    has_names = all(isinstance(each, str) for each in must_be_names)
    if not has_names or not any(signature.takes(len(inputs)) for signature in signatures):
        raise ValueError(f"`inputs` is [{listing(inputs)}], but {usage(name)}")


def _check_option(name: str, option: str, value: Any, known: set[str]) -> None:
    if option not in known:
        raise ValueError(f"{name} has no option {option!r}. Its options: {listing(sorted(known))}")
    if option in _CHOICES and value not in _CHOICES[option]:
        raise ValueError(f"`{option}` is {value!r}. Choose from: {listing(_CHOICES[option])}")
    if option not in _CHOICES and not _is_number(value):
        raise ValueError(f"`{option}` is {value!r}. Write a number")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
