"""Parsing a formula such as `hypot(10u, 10v)` into a list of steps.

Python's parser finds the structure, and nothing is ever compiled or run. It sees a placeholder
for each name and number, because `10u` and `t_0.5` are no names to it.
"""

import ast
import math
import re
from dataclasses import dataclass
from functools import lru_cache

from wx_assets.formulas.builtin_functions import builtin_name
from wx_assets.formulas.operations import FUNCTIONS, OPERATIONS, OTHER_NAMES
from wx_catalog.errors import suggestion

MAX_LENGTH = 4000
MAX_DEPTH = 150
LEVEL = "level"  # The step that stands for the level's value.
QUOTE_COMMAS = "Between { and }, YAML ends a formula at a comma, unless it is in quotes"

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.]))
    | (?P<name>\w+_[0-9]+\.[0-9]+(?![\w.])|\w+)
    | (?P<quoted>`[^`]+`|'[^']+'|"[^"]+")
    | (?P<symbol>\*\*|[<>=!]=|[-+*/%<>(),])
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_KEYWORDS: dict[str, float | str] = {"level": LEVEL, "pi": math.pi, "nan": math.nan}
_SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "**"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "negative"},
}
_ADVICE = {
    "^": "Write a power as **",
    "&": "Write `and`",
    "|": "Write `or`",
    "~": "Write `not`",
    "!": "Write `not`",
    "=": "Compare with ==, and give arguments without their names",
    ".": "Write a function without a module, as in sqrt(x), and a product with *",
}
_TOO_DEEP = f"it is more than {MAX_DEPTH} operations deep. Split it into several entries"
_MALFORMED = "it is not a whole formula. Check its brackets, commas and operators"


@dataclass(frozen=True)
class FieldName:
    """An input as it was typed: a channel, a variable, or a static field."""

    name: str
    must_be_static: bool = False  # It was written as `static(z)`.

    def __str__(self) -> str:
        return f"static({self.name})" if self.must_be_static else self.name

    @classmethod
    def parse(cls, text: str) -> "FieldName":
        """The meaning of one entry of `inputs`."""
        static = re.fullmatch(r"static\((.+)\)", text)
        return cls(static[1].strip(), True) if static else cls(text)


# An input, a number, `LEVEL`, or the name of an operation on the results of the steps before it.
FormulaStep = FieldName | float | str


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Its steps are in postfix order: `a + 2` is `a`, `2`, `+`."""

    steps: tuple[FormulaStep, ...]
    keywords: frozenset[str]  # Those of `level`, `pi` and `nan` that it uses.

    @property
    def inputs(self) -> tuple[FieldName, ...]:
        """The fields that it names, each once, in the order in which they first appear."""
        return tuple(dict.fromkeys(step for step in self.steps if isinstance(step, FieldName)))


@lru_cache(256)
def parse_formula(text: str) -> Formula:
    """Parse a formula, or raise a ValueError that says what is wrong with it."""
    if len(text) > MAX_LENGTH:
        raise ValueError(
            f"the formula has {len(text)} characters, and at most {MAX_LENGTH} are allowed. "
            "Split it into several entries"
        )
    try:
        parser = _FormulaParser(text)
        formula = Formula(tuple(parser.steps), frozenset(parser.keywords))
        if not formula.inputs:
            raise ValueError("it names no field. Use at least one channel or static field")
    except ValueError as error:
        raise ValueError(f"cannot use the formula {text[:80]!r}: {error}") from None
    return formula


class _FormulaParser:
    """Turns a text into `steps`, and refuses all that is not part of a formula."""

    def __init__(self, text: str) -> None:
        self.steps: list[FormulaStep] = []
        self.keywords: set[str] = set()
        self._tokens: dict[str, re.Match[str]] = {}  # By placeholder.
        words = [self._word(token) for token in _TOKEN.finditer(text.strip())]
        if words.count("(") > words.count(")"):
            raise ValueError(f"a bracket is left open. {QUOTE_COMMAS}")
        try:
            tree = ast.parse(" ".join(words), mode="eval")
        except SyntaxError as error:
            raise ValueError(_TOO_DEEP if "nested" in error.msg else _MALFORMED) from None
        except (RecursionError, MemoryError):
            raise ValueError(_TOO_DEEP) from None
        self._add(tree.body, depth=0)

    def _word(self, token: re.Match[str]) -> str:
        """What Python's parser is shown for a token."""
        if token["other"]:
            advice = _ADVICE.get(token["other"], "Put a name that holds it in quotes")
            raise ValueError(f"{token['other']!r} has no meaning here. {advice}")
        if token["name"] in ("if", "else"):
            raise ValueError("it has no `if`. Write where(condition, a, b)")
        if token["symbol"] or token["name"] in ("and", "or", "not"):
            return token[0].strip()
        placeholder = f"token{len(self._tokens)}"
        self._tokens[placeholder] = token
        return placeholder

    def _add(self, node: ast.expr, depth: int) -> None:
        """Append the steps that compute a node."""
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        match node:
            case ast.Name(placeholder):
                self.steps.append(self._value(placeholder))
            case ast.UnaryOp(ast.UAdd(), operand):
                self._add(operand, depth + 1)
            case ast.UnaryOp(operator, operand):
                self._apply(_SYMBOLS[type(operator)], [operand], depth)
            case ast.BinOp(left, operator, right):
                self._apply(_SYMBOLS[type(operator)], [left, right], depth)
            case ast.BoolOp(operator, operands):
                self._fold(_SYMBOLS[type(operator)], operands, depth)
            case ast.Compare(left, operators, others) if len(operators) <= 2:
                for comparison, *pair in zip(operators, [left, *others], others, strict=False):
                    self._apply(_SYMBOLS[type(comparison)], pair, depth)
                if len(operators) == 2:  # As in 0 < a < 1.
                    self.steps.append("and")
            case ast.Call(ast.Name(placeholder), arguments, []):
                self._call(self._tokens[placeholder][0].strip(), arguments, depth)
            case _:
                raise ValueError(_MALFORMED)
        if len(self.steps) > MAX_LENGTH:  # The middle of `0 < a < 1` is there twice.
            raise ValueError(_TOO_DEEP)

    def _apply(self, operation: str, arguments: list[ast.expr], depth: int) -> None:
        for argument in arguments:
            self._add(argument, depth + 1)
        self.steps.append(operation)

    def _fold(self, operation: str, arguments: list[ast.expr], depth: int) -> None:
        """Apply an operation of two arguments to any number of them, from the left."""
        self._add(arguments[0], depth + 1)
        for argument in arguments[1:]:
            self._apply(operation, [argument], depth)

    def _value(self, placeholder: str) -> FormulaStep:
        token = self._tokens[placeholder]
        if token["number"]:
            if math.isinf(float(token["number"])):
                raise ValueError(f"{token['number'][:20]} is too large a number")
            return float(token["number"])
        if token["quoted"]:
            return FieldName(token["quoted"][1:-1])
        if token["name"] not in _KEYWORDS:
            return FieldName(token["name"])
        self.keywords.add(token["name"])
        return _KEYWORDS[token["name"]]

    def _call(self, typed: str, arguments: list[ast.expr], depth: int) -> None:
        name = OTHER_NAMES.get(typed, typed)
        if name == "static":
            self.steps.append(self._static_field(arguments))
        elif name not in FUNCTIONS and typed not in OTHER_NAMES:
            raise ValueError(_no_such_function(typed))
        elif name in ("min", "max", "fill") and len(arguments) > 2:
            self._fold(name, arguments, depth)
        elif len(arguments) == OPERATIONS[name].arguments:
            self._apply(name, arguments, depth)
        else:
            expected = OPERATIONS[name].arguments
            plural = "s" if expected > 1 else ""
            raise ValueError(f"{typed} takes {expected} argument{plural}, not {len(arguments)}")

    def _static_field(self, arguments: list[ast.expr]) -> FieldName:
        if len(arguments) == 1 and isinstance(arguments[0], ast.Name):
            field = self._value(arguments[0].id)
            if isinstance(field, FieldName):
                return FieldName(field.name, must_be_static=True)
        raise ValueError("static takes the name of one field, as in static(z)")


def _no_such_function(name: str) -> str:
    if builtin_name(name):
        return f"{name} needs an entry of its own. Write {{function: {name}, inputs: [...]}}"
    return f"there is no function {name!r}. {suggestion(name, FUNCTIONS).removesuffix('.')}"
