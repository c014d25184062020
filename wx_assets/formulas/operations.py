"""The operators and functions that a formula may use, each on blocks of float64 values.

Each gives a missing value (NaN) where an argument is missing, unless its docstring says otherwise.
A truth value is 1 or 0, and any number but 0 is true.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Values = Any  # A block of float64 values, or one number.


class Operation(NamedTuple):
    """An operator or function of formulas."""

    arguments: int
    compute: Callable[..., Values]


def _missing_where(is_missing: Values, values: Values) -> Values:
    if is_missing.any():
        return np.where(is_missing, np.nan, values)
    return np.asarray(values, np.float64)


def _missing_where_either(first: Values, second: Values, result: Values) -> Values:
    return _missing_where(np.isnan(first) | np.isnan(second), result)


def _finite(function: Callable[..., Values]) -> Callable[..., Values]:
    """The function with missing values in place of infinite ones, as after a division by zero."""

    def compute(*arguments: Values) -> Values:
        result = function(*arguments)
        return _missing_where(np.isinf(result), result)

    return compute


def _comparison(compare: np.ufunc) -> Operation:
    """A comparison in float32, so that a stored 0.1 equals the 0.1 of a formula."""

    def compute(first: Values, second: Values) -> Values:
        result = compare(np.asarray(first, np.float32), np.asarray(second, np.float32))
        return _missing_where_either(first, second, result)

    return Operation(2, compute)


def _logical(combine: np.ufunc) -> Operation:
    return Operation(2, lambda a, b: _missing_where_either(a, b, combine(a, b)))


def _power(base: Values, exponent: Values) -> Values:
    if np.ndim(exponent) == 0 and exponent == 2:
        return base * base
    return _missing_where_either(base, exponent, np.power(base, exponent))  # NaN ** 0 would be 1.


def _where(condition: Values, if_true: Values, if_false: Values) -> Values:
    """One of two values. It does not matter whether the other one is missing."""
    return _missing_where(np.isnan(condition), np.where(condition != 0, if_true, if_false))


def _is_missing(values: Values) -> Values:
    """1 where a value is missing, and else 0."""
    return np.isnan(values).astype(np.float64)


def fill(values: Values, replacement: Values) -> Values:
    """The values, with `replacement` where they are missing."""
    return np.where(np.isnan(values), replacement, values)


def hypot(first: Values, second: Values) -> Values:
    """The length of a vector. `np.hypot` is far slower, to guard a range that float32 lacks."""
    return np.sqrt(first * first + second * second)


OPERATORS = {
    "+": Operation(2, np.add),
    "-": Operation(2, np.subtract),
    "*": Operation(2, np.multiply),
    "/": Operation(2, _finite(np.divide)),
    "%": Operation(2, np.mod),
    "**": Operation(2, _finite(_power)),
    "negative": Operation(1, np.negative),
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "and": _logical(np.logical_and),
    "or": _logical(np.logical_or),
    "not": Operation(1, lambda values: _where(values, 0.0, 1.0)),
}
FUNCTIONS = {
    "where": Operation(3, _where),
    "clip": Operation(3, lambda values, low, high: np.minimum(np.maximum(values, low), high)),
    "min": Operation(2, np.minimum),
    "max": Operation(2, np.maximum),
    "isnan": Operation(1, _is_missing),
    "fill": Operation(2, fill),
    "hypot": Operation(2, hypot),
    "arctan2": Operation(2, np.arctan2),
    **{
        name: Operation(1, getattr(np, name))
        for name in (
            *("abs", "sign", "floor", "ceil", "round", "sqrt", "cbrt", "degrees", "radians"),
            *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "tanh"),
        )
    },
    **{
        name: Operation(1, _finite(getattr(np, name)))
        for name in ("exp", "expm1", "log", "log2", "log10", "log1p", "sinh", "cosh")
    },
}
OPERATIONS = OPERATORS | FUNCTIONS
OTHER_NAMES = {
    "minimum": "min",
    "maximum": "max",
    "is_missing": "isnan",
    "fillna": "fill",
    "ln": "log",
    "pow": "**",
    "power": "**",
    "mod": "%",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "deg2rad": "radians",
    "rad2deg": "degrees",
}
