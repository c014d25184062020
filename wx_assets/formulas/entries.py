"""Turning one entry of `derive`, at one level, into a `Derivation`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_assets.formulas.builtin_calls import (
    FittedCall,
    fit_column_integral,
    fit_fill,
    fit_pointwise,
)
from wx_assets.formulas.builtin_functions import builtin_name, with_constant
from wx_assets.formulas.custom import CustomCalculation
from wx_assets.formulas.evaluation import Calculation, FormulaCalculation
from wx_assets.formulas.fields import FieldInfo, Operand
from wx_assets.formulas.inference import formula_units
from wx_assets.formulas.syntax import LEVEL, FieldName, parse_formula
from wx_catalog.errors import WxError

REVISION = 1  # Raise it when this folder would give other values for the same entry and inputs.


class DeriveEntry(Protocol):
    """An entry of `derive`, as `DeriveConfig` in config/derive.py has checked it."""

    expr: str | None
    function: str | None
    inputs: list[str | float]
    units: str | None
    options: dict[str, Any]

    @property
    def field_names(self) -> tuple[FieldName, ...]:
        """The fields that it names, in order."""


@dataclass(frozen=True)
class Derivation:
    """How one derived channel or static field is made. Call it to compute its values."""

    variable: str
    level: float | None
    units: str  # Empty if they are neither stated nor certain.
    is_static: bool
    inputs: tuple[str, ...]  # Source fields, static fields and other derived channels.
    source_inputs: frozenset[str]  # Those of `inputs` that mean a source's field.
    static_inputs: frozenset[str]  # Those of `inputs` that have no time axis.
    description: str
    calculation: Calculation

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides its values, given those of `inputs` in their order. JSON takes it."""
        return {"revision": REVISION, **self.calculation.identity}

    @property
    def info(self) -> FieldInfo:
        """What further derivations know of its result."""
        return FieldInfo(self.variable, self.level, self.units, self.is_static)

    def __call__(self, inputs: Sequence[NDArray[np.float32]], out: NDArray[np.float32]) -> None:
        """Fill `out`, which is (time, row, column) and shares no memory with an input.

        Each input has the same shape, or (1, row, column) if it is static. None is changed.
        """
        shapes = [values.shape for values in inputs]
        if len(shapes) != len(self.inputs) or set(shapes) - {out.shape, (1, *out.shape[1:])}:
            raise ValueError(f"{self.description} got inputs of {shapes} for {out.shape}")
        for step, target in enumerate(out):
            fields = [np.ascontiguousarray(values[step % len(values)]) for values in inputs]
            if target.flags.c_contiguous:
                self.calculation(fields, target)
            else:
                result = np.empty(target.shape, np.float32)
                self.calculation(fields, result)
                target[...] = result


class Placing(NamedTuple):
    """The variable and level that a derived channel gets."""

    variable: str
    level: float | None


def derive_channel(
    entry: DeriveEntry, placing: Placing, operands: Sequence[Operand], project_root: Path
) -> Derivation:
    """The derivation of one channel from `operands`, which has one for each name in the entry."""
    if entry.expr is not None:
        return _from_formula(entry, placing, operands)
    typed = str(entry.function)
    name = builtin_name(typed)
    if name is None:
        custom = CustomCalculation.find(
            typed, project_root, len(operands), entry.options, placing.level
        )
        description = _call_text(typed, [each.channel for each in operands], entry.options)
        return _derivation(placing, entry.units or "", operands, description, custom)

    inputs, options = with_constant(name, entry.inputs, entry.options)
    constants = [each for each in inputs if not isinstance(each, str)]
    if name == "fill":
        call = fit_fill(operands, constants)
    else:
        call = fit_pointwise(name, operands, options)
    arguments = [*(each.channel for each in operands), *map(str, constants)]
    description = _call_text(name, arguments, options | dict(call.calculation.options))
    return _from_call(entry, placing, call, description)


def derive_column(
    entry: DeriveEntry, placing: Placing, levels: Sequence[Operand], surface: Sequence[Operand]
) -> Derivation:
    """The derivation of a column integral, which takes all levels of its first input."""
    call = fit_column_integral(levels, surface, entry.options)
    column = call.operands[: len(call.operands) - len(surface)]
    span = f"{len(column)} levels from {column[0].channel} to {column[-1].channel}"
    description = _call_text("column_integral", [span, *(each.channel for each in surface)], {})
    return _from_call(entry, placing, call, description)


def _from_formula(entry: DeriveEntry, placing: Placing, operands: Sequence[Operand]) -> Derivation:
    formula = parse_formula(str(entry.expr))
    by_name = dict(zip(formula.inputs, operands, strict=True))
    words = []
    for step in formula.steps:
        if isinstance(step, FieldName):
            words.append(f"${formula.inputs.index(step)}")
        else:
            words.append(str(_level_value(placing, operands) if step == LEVEL else step))
    units_of = {name: operand.info.units for name, operand in by_name.items()}
    units = formula_units(formula, units_of, entry.units)
    description = " ".join(str(entry.expr).split())
    if any(name.name != operand.channel for name, operand in by_name.items()):
        description += f" at level {placing.level:g}"
    return _derivation(placing, units, operands, description, FormulaCalculation(" ".join(words)))


def _level_value(placing: Placing, operands: Sequence[Operand]) -> float:
    """What `level` means: the channel's own level, or else the only one that its inputs have."""
    if placing.level is not None:
        return float(placing.level)
    levels = {operand.info.level for operand in operands if operand.info.level is not None}
    if len(levels) != 1:
        raise WxError("it uses `level`, but its inputs are not on one level. Write the number.")
    return float(levels.pop())


def _from_call(entry: DeriveEntry, placing: Placing, call: FittedCall, text: str) -> Derivation:
    call = call.in_units(entry.units)
    if not call.calculation.result.is_identity:
        text += f" in {call.units}"
    return _derivation(placing, call.units, call.operands, text, call.calculation)


def _call_text(function: str, arguments: Sequence[str], options: Mapping[str, Any]) -> str:
    keywords = [f"{name}={value}" for name, value in options.items()]
    return " ".join(f"{function}({', '.join([*arguments, *keywords])})".split())


def _derivation(
    placing: Placing,
    units: str,
    operands: Sequence[Operand],
    description: str,
    calculation: Calculation,
) -> Derivation:
    return Derivation(
        variable=placing.variable,
        level=placing.level,
        units=units,
        is_static=all(operand.info.is_static for operand in operands),
        inputs=tuple(operand.channel for operand in operands),
        source_inputs=frozenset(operand.channel for operand in operands if operand.is_source),
        static_inputs=frozenset(operand.channel for operand in operands if operand.info.is_static),
        description=description,
        calculation=calculation,
    )
