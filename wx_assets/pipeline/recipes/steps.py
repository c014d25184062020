"""The steps of a recipe that work on each valid time by itself. `time_steps.py` has the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wx_assets.formulas.derivations import Derivation
from wx_assets.formulas.units import Conversion
from wx_assets.pipeline.recipes.keys import Keys, combined, key_of
from wx_assets.pipeline.recipes.recipe import (
    Evaluator,
    Indices,
    KeyedInputs,
    Recipe,
    Seconds,
    Values,
)


@dataclass(frozen=True, eq=False)
class SourceField(Recipe):
    """A channel as its files give it, each converted from its own units."""

    channel: str
    converted_to: str | None = None

    @property
    def is_static(self) -> bool:
        return False

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return keyed.source_keys(self.channel, times)

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        out[...] = evaluator.source_values(self.channel, times)

    def __str__(self) -> str:
        return f"{self.channel} in {self.converted_to}" if self.converted_to else self.channel


@dataclass(frozen=True, eq=False)
class StaticInput(Recipe):
    """A field without a time axis, on its own grid or on the dataset's."""

    name: str

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return keyed.static_key(self.name, self.grid).repeat(len(times))

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        out[...] = evaluator.static_values(self.name, self.grid)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Derived(Recipe):
    """A formula or a function of other fields, which are all on its grid."""

    channel: str
    derivation: Derivation
    arguments: tuple[Recipe, ...]  # For each of the derivation's inputs.

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return self.arguments

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return combined(key_of(self.derivation.identity).repeat(len(times)), *input_keys)

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        self.derivation([evaluator.values(step, times) for step in self.arguments], out)

    def __str__(self) -> str:
        names = self.derivation.inputs
        meanings = []
        for name, step in zip(names, self.arguments, strict=True):
            meaning = step.derivation.description if isinstance(step, Derived) else str(step)
            if meaning != name:
                meanings.append(f"{name} = {meaning}")
        where = f" [{'; '.join(meanings)}]" if meanings else ""
        return self.derivation.description + where


@dataclass(frozen=True, eq=False)
class Converted(Recipe):
    """A derived field in other units."""

    field: Recipe
    conversion: Conversion
    units: str

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return (self.field,)

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return combined(key_of([self.conversion.scale, self.conversion.offset]), *input_keys)

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        out[...] = evaluator.values(self.field, times)
        self.conversion.apply(out)

    def __str__(self) -> str:
        return f"{self.field}, in {self.units}"


@dataclass(frozen=True, eq=False)
class Turned(Recipe):
    """The eastward or northward component of a vector that is given along a grid's x and y."""

    towards: Literal["east", "north"]
    along_x: Recipe
    along_y: Recipe
    cosine: StaticInput  # Of the angle from east to the grid's x, anticlockwise.
    sine: StaticInput

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return self.along_x, self.along_y, self.cosine, self.sine

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return combined(key_of(self.towards), *input_keys)

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        along_x, along_y, cosine, sine = (evaluator.values(step, times) for step in self.inputs)
        if self.towards == "east":
            np.subtract(along_x * cosine, along_y * sine, out=out)
        else:
            np.add(along_x * sine, along_y * cosine, out=out)

    def __str__(self) -> str:
        return f"{self.along_x} and {self.along_y}, turned to {self.towards}"


@dataclass(frozen=True, eq=False)
class Regridded(Recipe):
    """A field put onto the dataset's grid."""

    field: Recipe
    method: str
    min_valid: float
    weights: str  # The key of the regridding's weights.

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return (self.field,)

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return combined(key_of([self.weights, self.min_valid]), *input_keys)

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        values = evaluator.values(self.field, times)
        evaluator.regrid(values, self.field.grid, self.method, self.min_valid, out)

    def __str__(self) -> str:
        return f"{self.field}, regridded ({self.method})"


@dataclass(frozen=True, eq=False)
class Joined(Recipe):
    """A channel whose files change their grid over time: each stretch has a recipe of its own."""

    stretches: tuple[Recipe, ...]
    times: Seconds  # All that the channel has, ascending.
    stretch_of_time: NDArray[np.intp]

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return self.stretches

    def input_times(self, times: Seconds) -> Iterator[tuple[Recipe, Seconds, Indices]]:
        nearest = self.times.searchsorted(times).clip(max=len(self.times) - 1)
        for number, step in enumerate(self.stretches):
            positions = np.flatnonzero(self.stretch_of_time[nearest] == number)
            if len(positions):
                yield step, times[positions], positions

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        keys = np.empty(len(times), np.uint64)
        for (_, _, positions), own_keys in zip(self.input_times(times), input_keys, strict=True):
            keys[positions] = own_keys
        return keys

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        for step, own_times, positions in self.input_times(times):
            out[positions] = evaluator.values(step, own_times)

    def __str__(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self.stretches)))
