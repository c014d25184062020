"""Computing one time step of a derived channel, in float64 and a block of points at a time.

A block stays in the processor's cache, so no temporary is as large as a field. The blocks depend
on the grid alone, so a value has the same bits however steps are batched.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_assets.formulas.operations import OPERATIONS, Values
from wx_catalog.runtime.compiled import compiled

Field32 = NDArray[np.float32]  # One time step, as (row, column).
_BLOCK = 16_384
_VECTOR_LENGTHS = ("$0 $1 hypot", "$0 2.0 ** $1 2.0 ** + sqrt", "$0 $0 * $1 $1 * + sqrt")


class Calculation(Protocol):
    """How a derived channel's values follow from those of its inputs."""

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the values, besides the inputs, in a form that JSON takes."""

    def __call__(self, fields: Sequence[Field32], out: Field32) -> None:
        """Compute one time step into `out`. All arrays are contiguous."""


@dataclass(frozen=True)
class FormulaCalculation:
    """A formula whose names have been looked up."""

    postfix: str  # `a + 2` is "$0 2.0 +", where `$0` is the first input.

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides the values, besides the inputs."""
        return {"formula": self.postfix}

    def __call__(self, fields: Sequence[Field32], out: Field32) -> None:
        """Compute one time step into `out`."""
        if self.postfix in _VECTOR_LENGTHS:
            vector_length(fields[0], fields[1], out)
        else:
            in_blocks(self._evaluate, fields, out)

    def _evaluate(self, inputs: list[Values]) -> Values:
        stack: list[Values] = []
        for word in self.postfix.split():
            if word in OPERATIONS:
                count, compute = OPERATIONS[word]
                stack[-count:] = [compute(*stack[-count:])]
            elif word.startswith("$"):
                stack.append(inputs[int(word[1:])])
            else:
                stack.append(np.float64(word))
        return stack[0]


def in_blocks(
    compute: Callable[[list[Values]], Values], fields: Sequence[Field32], out: Field32
) -> None:
    """Fill `out` with what `compute` makes of float64 copies of the fields' blocks."""
    flat_fields = [field.reshape(-1) for field in fields]
    flat_out = out.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, out.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            inputs = [field[block].astype(np.float64) for field in flat_fields]
            store_finite(compute(inputs), flat_out[block])


def store_finite(values: Values, out: Field32) -> None:
    """Round values into `out`, with one and the same NaN for all that are not finite."""
    with np.errstate(all="ignore"):
        out[...] = values
    is_finite = np.isfinite(out)
    if not is_finite.all():
        np.copyto(out, np.float32(np.nan), where=~is_finite)


def vector_length(first: Field32, second: Field32, out: Field32) -> None:
    """The bits that `in_blocks` gives for `hypot`, in one compiled pass: wind speed is common."""
    _compiled_vector_length()(first.reshape(-1), second.reshape(-1), out.reshape(-1))


@cache
def _compiled_vector_length() -> Callable[[Field32, Field32, Field32], None]:
    return compiled()(_vector_length)


def _vector_length(first: Field32, second: Field32, out: Field32) -> None:
    for point in range(out.size):
        x = np.float64(first[point])
        y = np.float64(second[point])
        length = np.float32(np.sqrt(x * x + y * y))
        out[point] = length if length < np.inf else np.float32(np.nan)
