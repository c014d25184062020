"""The setting `derive`: channels that are computed from others, by a formula or a function."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from wx_assets.config.sources import Name
from wx_assets.formulas.builtin_functions import check_call
from wx_assets.formulas.syntax import QUOTE_COMMAS, FieldName, parse_formula
from wx_catalog.settings.base import Settings

_MAX_ENTRIES = 1000


class DeriveConfig(Settings):
    """One entry of `derive`: a formula in `expr`, or a `function` of `inputs`.

    Attributes:
        expr: A formula, such as `hypot(u10, v10)`.
        function: In place of a formula, a built-in function, or your own as `module:name`.
        inputs: The channels, variables or static fields that the function takes. Only `fill` also
            takes a number.
        units: The units of the result. By default wx works them out, where they are certain.
        options: The function's keyword arguments.
    """

    expr: str | None = None
    function: str | None = None
    inputs: list[str | float] = []
    units: Name | None = None
    options: dict[str, JsonValue] = {}

    @property
    def field_names(self) -> tuple[FieldName, ...]:
        """The fields that it names, in order, each with whether it must be a static one."""
        if self.expr is not None:
            return parse_formula(self.expr).inputs
        return tuple(FieldName.parse(each) for each in self.inputs if isinstance(each, str))

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of its inputs as they were typed, each once. That of `static(z)` is `z`."""
        return tuple(dict.fromkeys(field.name for field in self.field_names))

    @field_validator("inputs", mode="before")
    @classmethod
    def _as_inputs(cls, inputs: Any) -> Any:
        """One name is short for a list of one."""
        entries = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if not all(
            isinstance(each, str | int | float) and type(each) is not bool for each in entries
        ):
            raise ValueError("expected a list of names, as in [t, q]")
        return entries

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.expr is None) == (self.function is None):
            raise ValueError("needs either a formula in `expr`, or a `function` with `inputs`")
        if self.expr is not None:
            if self.inputs or self.options:
                raise ValueError("a formula takes no `inputs` or `options`. Remove them")
            parse_formula(self.expr)
        elif ":" in str(self.function):
            self._check_own_function()
        else:
            check_call(str(self.function), self.inputs, self.options)
        return self

    def _check_own_function(self) -> None:
        if not re.fullmatch(r"[\w.]+:[\w.]+", str(self.function)):
            raise ValueError(f"{self.function!r} names no function. Write it as module:name")
        if not self.inputs or len(self.field_names) < len(self.inputs):
            raise ValueError("`inputs` must name one or more fields. Put numbers in `options`")


def _as_entries(derive: Any) -> Any:
    """A text is short for a mapping with `expr`."""
    if not isinstance(derive, dict):
        raise ValueError("expected a formula for each name, as in {wind10: 'hypot(u10, v10)'}")
    for name, entry in derive.items():
        pieces = {name: entry, **entry} if isinstance(entry, dict) else {name: entry}
        for key, value in pieces.items():
            if value is None and ")" in str(key):
                raise ValueError(f"{key!r} is only the end of a formula. {QUOTE_COMMAS}")
    return {
        name: {"expr": str(entry)} if isinstance(entry, str | int | float) else entry
        for name, entry in derive.items()
    }


Derive = Annotated[
    dict[Name, DeriveConfig], BeforeValidator(_as_entries), Field(max_length=_MAX_ENTRIES)
]
