"""The `Recipe` protocol, which each kind of step implements, and what a step may ask for.

A recipe is a tree of steps whose leaves are source fields. It holds no values and no open file.
Every method takes the valid times at which the channel is wanted, as seconds since 1970.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import FieldInSource
from wx_assets.pipeline.recipes.keys import Keys

Seconds = NDArray[np.int64]
Indices = NDArray[np.intp]
Values = NDArray[np.float32]  # (time, row, column)


class Need(NamedTuple):
    """The times of one source channel that a recipe reads."""

    channel: str
    times: Seconds
    positions: Indices  # For each, which of the wanted times it counts towards.


class KeyedInputs(Protocol):
    """The keys of the fields that recipes start from."""

    def source_keys(self, channel: str, times: Seconds) -> Keys:
        """The key of a source channel at each of these times."""

    def static_key(self, name: str, grid: str) -> Keys:
        """The key of a static field on a grid."""


class Evaluator(Protocol):
    """What a step calls to get the values of its inputs."""

    def values(self, recipe: "Recipe", times: Seconds) -> Values:
        """A recipe's values, which must not be changed. A static one has a single time."""

    def each_field(self, recipe: "Recipe", times: Seconds) -> Iterator[NDArray[np.float32]]:
        """Like `values`, but a field at a time, so that there may be any number of times."""

    def source_values(self, channel: str, times: Seconds) -> Values:
        """A source channel as its files give it, in converted units."""

    def static_values(self, name: str, grid: str) -> Values:
        """A static field on a grid, with a single time."""

    def source_at(self, channel: str, time: int) -> FieldInSource:
        """Where a source channel is read from at one time."""

    def regrid(self, values: Values, grid: str, method: str, min_valid: float, out: Values) -> None:
        """Put values from a grid onto the dataset's."""


@dataclass(frozen=True, eq=False)
class Recipe(ABC):
    """One step, with the steps before it. Channels that have a step in common share the object."""

    grid: str  # The digest of the grid that its values are on.

    @property
    def inputs(self) -> tuple["Recipe", ...]:
        """The steps whose values it takes."""
        return ()

    @property
    def is_static(self) -> bool:
        """Whether its values are the same at all times."""
        return all(step.is_static for step in self.inputs)

    def steps(self) -> Iterator["Recipe"]:
        """Itself and all steps before it, each once."""
        seen = {self}
        waiting: list[Recipe] = [self]
        while waiting:
            step = waiting.pop()
            yield step
            unseen = [each for each in dict.fromkeys(step.inputs) if each not in seen]
            seen.update(unseen)
            waiting += reversed(unseen)

    def input_times(self, times: Seconds) -> Iterator[tuple["Recipe", Seconds, Indices]]:
        """Each input, the times at which it is taken, and which of `times` each counts towards."""
        for step in self.inputs:
            yield step, times, np.arange(len(times))

    @abstractmethod
    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        """Its keys, given those of its inputs at their `input_times`."""

    @abstractmethod
    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        """Work out its values."""

    @abstractmethod
    def __str__(self) -> str:
        """The recipe in words, for `wx lineage`."""
