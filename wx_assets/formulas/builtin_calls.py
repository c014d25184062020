"""Fitting a built-in function to its inputs: which form is meant, and how their units convert."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from wx_assets.formulas import meteorology, operations
from wx_assets.formulas.builtin_functions import (
    BUILTINS,
    RELATIVE_HUMIDITY,
    SPECIFIC_HUMIDITY,
    Argument,
    Signature,
    usage,
)
from wx_assets.formulas.evaluation import Field32, in_blocks, vector_length
from wx_assets.formulas.fields import Operand
from wx_assets.formulas.operations import Values
from wx_assets.formulas.pressure import (
    check_pressure_field,
    level_pressure,
    pascals,
    shared_pressure,
)
from wx_assets.formulas.units import (
    Conversion,
    conversion,
    conversion_or_none,
    kind_of_ratio,
    product_units,
    same_units,
)
from wx_catalog.errors import WxError, listing


@dataclass(frozen=True)
class BuiltinCalculation:
    """A built-in function, with all that it needs besides its inputs' values."""

    compute: Callable[..., Values]
    conversions: tuple[Conversion, ...]  # One for each input.
    constants: tuple[float, ...] = ()  # Arguments after the inputs, such as the level's pressure.
    options: tuple[tuple[str, Any], ...] = ()
    result: Conversion = field(default_factory=Conversion)  # To the units that the entry states.

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the values, besides the inputs."""
        changes = (*self.conversions, self.result)
        return {
            "builtin": self.compute.__name__,
            "conversions": [[change.scale, change.offset] for change in changes],
            "constants": list(self.constants),
            "options": {name: str(value) for name, value in self.options},
        }

    def __call__(self, fields: Sequence[Field32], out: Field32) -> None:
        """Compute one time step into `out`."""
        is_plain = all(change.is_identity for change in (*self.conversions, self.result))
        if self.compute is operations.hypot and is_plain:
            vector_length(fields[0], fields[1], out)
        else:
            in_blocks(self._evaluate, fields, out)

    def _evaluate(self, inputs: list[Values]) -> Values:
        for change, values in zip(self.conversions, inputs, strict=True):
            change.apply(values)
        result = self.compute(*inputs, *map(np.float64, self.constants), **dict(self.options))
        if self.compute not in (operations.fill, meteorology.column_integral):
            for values in inputs:
                np.copyto(result, np.nan, where=np.isnan(values))
        self.result.apply(result)
        return result


class FittedCall(NamedTuple):
    """A calculation, the fields that it takes, and the units of its result."""

    calculation: BuiltinCalculation
    operands: Sequence[Operand]
    units: str

    def in_units(self, wanted: str | None) -> "FittedCall":
        """The same call, with its result converted to the units that the entry states."""
        if wanted is None:
            return self
        if not self.units or same_units(self.units, wanted):
            return self._replace(units=wanted)
        calculation = replace(self.calculation, result=conversion(self.units, wanted))
        return FittedCall(calculation, self.operands, wanted)


def fit_pointwise(name: str, operands: Sequence[Operand], options: Mapping[str, Any]) -> FittedCall:
    """Fit a function of the values at one level."""
    signature, conversions = _matching_signature(name, operands)
    uses_level = len(operands) < len(signature.arguments)
    for option in options:
        if option not in signature.options or (option == "level_units" and not uses_level):
            raise WxError(f"{name} of {signature} has no use for `{option}`. Remove it.")
    constants = (shared_pressure(name, operands, options),) if uses_level else ()
    if signature.may_use_level and not uses_level:
        check_pressure_field(operands[0], operands[-1])
    phase = inspect.signature(signature.compute).parameters.get("phase")
    chosen = (("phase", options.get("phase", phase.default)),) if phase else ()
    calculation = BuiltinCalculation(signature.compute, conversions, constants, chosen)
    return FittedCall(calculation, operands, BUILTINS[name].units)


def fit_fill(operands: Sequence[Operand], constants: Sequence[float]) -> FittedCall:
    """Fit `fill`. A second field is converted to the first one's units, and a number is in them."""
    units = operands[0].info.units
    conversions = [Conversion()]
    for other in operands[1:]:
        if same_units(other.info.units, units):
            conversions.append(Conversion())
            continue
        try:
            conversions.append(conversion(other.info.units, units))
        except WxError as error:
            raise WxError(f"{other.channel} cannot fill {operands[0].channel}: {error}") from None
    calculation = BuiltinCalculation(operations.fill, tuple(conversions), tuple(constants))
    return FittedCall(calculation, operands, units)


def fit_column_integral(
    levels: Sequence[Operand], surface: Sequence[Operand], options: Mapping[str, Any]
) -> FittedCall:
    """Fit `column_integral` to a variable's levels, and to the surface pressure if there is one."""
    top = pascals(options.get("top", 0))
    bottom = pascals(options.get("bottom", np.inf))
    by_pressure = {level_pressure(operand, options): operand for operand in levels}
    pressures = tuple(sorted(pressure for pressure in by_pressure if top <= pressure <= bottom))
    for end in ("top", "bottom"):
        if end in options and pascals(options[end]) not in by_pressure:
            known = listing(f"{pressure / 100:g}" for pressure in sorted(by_pressure))
            raise WxError(f"`{end}: {options[end]}` is no level. Choose from: {known}.")
    if len(pressures) < 2:
        raise WxError("column_integral needs two or more levels. Check `levels` and its options.")
    if surface and "bottom" in options:
        raise WxError("the integral ends at `bottom` or at the surface pressure. Remove one.")
    operands = [by_pressure[pressure] for pressure in pressures]

    units = operands[0].info.units
    if conversion_or_none(units, "kg kg-1"):
        units = "kg kg-1"
    arguments = [Argument("variable on levels", units)] * len(operands)
    arguments += [Argument("surface pressure", "Pa")] * len(surface)
    operands += surface
    conversions = tuple(map(_input_conversion, operands, arguments))
    calculation = BuiltinCalculation(
        meteorology.column_integral, conversions, options=(("pressures", pressures),)
    )
    return FittedCall(calculation, operands, product_units((units, 1), ("kg m-2", 1)))


def _matching_signature(
    name: str, operands: Sequence[Operand]
) -> tuple[Signature, tuple[Conversion, ...]]:
    """The form of a function that the inputs' units fit, and the conversion of each input."""
    furthest = (-1, "")  # How many inputs the nearest form took, and why it took no more.
    for signature in BUILTINS[name].signatures:
        if not signature.takes(len(operands)):
            continue
        conversions: list[Conversion] = []
        try:
            for operand, argument in zip(operands, signature.arguments, strict=False):
                conversions.append(_input_conversion(operand, argument))
        except WxError as error:
            furthest = max(furthest, (len(conversions), str(error)), key=lambda each: each[0])
        else:
            return signature, tuple(conversions)
    raise WxError(f"{furthest[1]} {usage(name)}.")


def _input_conversion(operand: Operand, argument: Argument) -> Conversion:
    units = operand.info.units
    if units == argument.units:
        return Conversion()
    try:
        # Both humidities are plain numbers to a units library.
        if argument == SPECIFIC_HUMIDITY and same_units(units, "%"):
            raise WxError(f"it is in {units!r}, as a relative humidity is.")
        if argument == RELATIVE_HUMIDITY and kind_of_ratio(units):
            raise WxError(f"it is in {units!r}, as a specific humidity is.")
        return conversion(units, argument.units)
    except WxError as error:
        raise WxError(f"{operand.channel} cannot be the {argument.quantity}: {error}") from None
