"""Finding the units of a formula's result where they are certain, and refusing a mix of units.

A number in a sum or a product may be a change of units, as in `t - 273.15`, so it leaves the
result without units. So do units that have nothing in common, as in an empirical index.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wx_assets.formulas.operations import OPERATIONS
from wx_assets.formulas.syntax import LEVEL, FieldName, Formula
from wx_assets.formulas.units import (
    conversion_or_none,
    is_geopotential_and_height,
    product_units,
    same_units,
)
from wx_catalog.errors import WxError

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_KEEP_UNITS = ("negative", "abs", "floor", "ceil", "round")
_CHOOSE_AMONG = ("min", "max", "clip", "fill", "hypot", "%")
_FIXED_UNITS = {
    **dict.fromkeys(("and", "or", "not", "isnan", "sign", "sin", "cos", "tan", "tanh"), "1"),
    **dict.fromkeys(("arcsin", "arccos", "arctan", "arctan2", "radians"), "rad"),
    "degrees": "degree",
}


class _Term(NamedTuple):
    """What is known of a part of a formula."""

    units: str = ""  # Empty if they are not certain.
    number: float | None = None  # Its value, if it is a plain number.
    is_difference: bool = False  # One kelvin of it is one degree Celsius.


def formula_units(formula: Formula, units_of: Mapping[FieldName, str], stated: str | None) -> str:
    """The units of a formula's result: those stated, or else the certain ones, or else ""."""
    stack: list[_Term] = []
    for step in formula.steps:
        if isinstance(step, FieldName):
            stack.append(_Term(units_of[step].strip()))
        elif isinstance(step, float):
            stack.append(_Term(number=step))
        elif step == LEVEL:
            stack.append(_Term())
        else:
            count = OPERATIONS[step].arguments
            stack[-count:] = [_result(step, stack[-count:])]
    (found,) = stack
    if stated is not None and _are_mixed(found, _Term(stated)):
        raise WxError(
            f"the formula gives {found.units!r}, but `units` says {stated!r}, and converts "
            "nothing. Write the factor into the formula, or `convert` its inputs."
        )
    return stated or found.units


def _result(operation: str, terms: Sequence[_Term]) -> _Term:
    first = terms[0]
    if operation in ("sin", "cos", "tan") and same_units(first.units, "degree"):
        raise WxError(f"{operation} takes radians, not degrees. Write {operation}(radians(...)).")
    if operation in (*_COMPARISONS, "arctan2"):
        _shared(operation, terms)
        return _Term(_FIXED_UNITS.get(operation, "1"))
    if operation in _FIXED_UNITS:
        return _Term(_FIXED_UNITS[operation])
    if operation == "negative" and first.number is not None:
        return _Term(number=-first.number)
    if operation in _KEEP_UNITS:
        return first._replace(number=None)
    if operation in _CHOOSE_AMONG:
        return _shared(operation, terms)
    if operation == "where":
        return _shared(operation, terms[1:])
    if operation in ("+", "-"):
        return _sum(operation, *terms)
    return _Term(_product(operation, terms))


def _sum(operation: str, first: _Term, second: _Term) -> _Term:
    shared = _shared(operation, (first, second))
    if first.number is not None or second.number is not None:
        return _Term()
    if operation == "-" and not first.is_difference and not second.is_difference:
        return shared._replace(is_difference=True)
    return shared


def _product(operation: str, terms: Sequence[_Term]) -> str:
    """The units of a product, quotient or power. Other operations have none that are certain."""
    first, last = terms[0], terms[-1]
    if not first.units:
        return ""
    if operation == "sqrt":
        return product_units((first.units, 0.5))
    if operation == "**" and last.number is not None and abs(last.number) < 10:
        return product_units((first.units, last.number))
    if operation in ("*", "/") and last.units:
        if last.units == "1":  # As with a mask.
            return first.units
        if operation == "*" and first.units == "1":
            return last.units
        return product_units((first.units, 1), (last.units, 1 if operation == "*" else -1))
    return ""


def _shared(operation: str, terms: Sequence[_Term]) -> _Term:
    """The units that several terms have in common. A number is taken to be in those."""
    fields = [term for term in terms if term.number is None]
    fields.sort(key=lambda term: term.is_difference)
    for position, term in enumerate(fields):
        for other in fields[:position]:
            if _are_mixed(other, term):
                raise WxError(
                    f"`{operation}` joins values in {other.units!r} and in {term.units!r}. "
                    "Bring them to the same units, with `convert` or in the formula."
                )
    if fields and all(_agree(fields[0], term) for term in fields):
        return fields[0]
    return _Term()


def _agree(first: _Term, second: _Term) -> bool:
    if same_units(first.units, second.units):
        return True
    change = conversion_or_none(first.units, second.units)
    either_is_difference = first.is_difference or second.is_difference
    return change is not None and change.scale == 1 and either_is_difference


def _are_mixed(first: _Term, second: _Term) -> bool:
    """Whether two terms measure the same thing in different units."""
    if not first.units or not second.units or _agree(first, second):
        return False
    is_convertible = conversion_or_none(first.units, second.units) is not None
    return is_convertible or is_geopotential_and_height(first.units, second.units)
