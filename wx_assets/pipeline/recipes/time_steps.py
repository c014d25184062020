"""The steps of a recipe that take their input at other valid times: `hold` and `accumulate`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.recipes.keys import Keys, combined, key_of
from wx_assets.pipeline.recipes.recipe import (
    Evaluator,
    Indices,
    KeyedInputs,
    Recipe,
    Seconds,
    Values,
)
from wx_assets.pipeline.recipes.resets import ResetCheck

BEFORE_ANY_TERM = {"sum": 0.0, "mean": 0.0, "maximum": -np.inf, "minimum": np.inf}


@dataclass(frozen=True, eq=False)
class Held(Recipe):
    """A slower field, which keeps its last value until it has a new one."""

    field: Recipe
    own_times: Seconds  # Ascending.
    known_from: Seconds  # For each, when its value no longer lies in the future.
    limit: str  # As in wx.yaml.

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return (self.field,)

    def last_known(self, times: Seconds) -> Indices:
        """For each time, the index of the latest value that is known by then, or -1."""
        return self.known_from.searchsorted(times, side="right") - 1

    def input_times(self, times: Seconds) -> Iterator[tuple[Recipe, Seconds, Indices]]:
        yield self.field, self.own_times[self.last_known(times)], np.arange(len(times))

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        return input_keys[0]

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        distinct, repeats = np.unique(self.own_times[self.last_known(times)], return_inverse=True)
        out[...] = evaluator.values(self.field, distinct)[repeats]

    def __str__(self) -> str:
        return f"{self.field}, held for up to {self.limit}"


@dataclass(frozen=True, eq=False)
class Accumulated(Recipe):
    """The sum, mean or extreme of a field over the step that ends at each of the dataset's times.

    The arrays have an entry for each term. They are in order of `ends`. For one end, terms that are
    added come before those that are subtracted, and each kind is in order of time.
    """

    field: Recipe
    method: str
    ends: Seconds  # The dataset's time that the term counts towards.
    term_times: Seconds
    factors: NDArray[np.float64]  # 1 or -1, and for a mean times the term's share of the step.
    # If only wx.yaml says that it is a running total: the source channel to name if it was reset.
    checked_channel: str | None = None

    @property
    def inputs(self) -> tuple[Recipe, ...]:
        return (self.field,)

    def input_times(self, times: Seconds) -> Iterator[tuple[Recipe, Seconds, Indices]]:
        terms, positions = self._terms_of(times)
        yield self.field, self.term_times[terms], positions

    def key_from(self, times: Seconds, input_keys: list[Keys], keyed: KeyedInputs) -> Keys:
        terms, positions = self._terms_of(times)
        keys = key_of([self.method, self.checked_channel]).repeat(len(times))
        np.add.at(keys, positions, combined(input_keys[0], self.factors[terms].view(np.uint64)))
        return keys

    def fill(self, times: Seconds, evaluator: Evaluator, out: Values) -> None:
        terms, positions = self._terms_of(times)
        is_last = np.diff(positions, append=-1) != 0
        resets = ResetCheck()
        total = np.full(out.shape[1:], BEFORE_ANY_TERM[self.method])
        if self.checked_channel:
            for time in self.term_times[terms].tolist():
                source_slice, channel, _ = evaluator.source_at(self.checked_channel, time)
                resets.note_precision(source_slice, channel)
        fields = evaluator.each_field(self.field, self.term_times[terms])
        for term, position, ends_total, field in zip(
            terms, positions, is_last, fields, strict=True
        ):
            if self.checked_channel and self.factors[term] < 0:
                start = evaluator.source_at(self.checked_channel, int(self.term_times[term]))
                resets.check(start, before=field, after=total)
            add_term(total, field, self.method, self.factors[term])
            if ends_total:
                out[position] = total
                total.fill(BEFORE_ANY_TERM[self.method])
        resets.finish()

    def _terms_of(self, times: Seconds) -> tuple[Indices, Indices]:
        """The terms of these times, and for each which of the times it counts towards."""
        firsts = self.ends.searchsorted(times)
        counts = self.ends.searchsorted(times, side="right") - firsts
        positions = np.repeat(np.arange(len(times)), counts)
        rank_in_total = np.arange(len(positions)) - (np.cumsum(counts) - counts)[positions]
        return firsts[positions] + rank_in_total, positions

    def __str__(self) -> str:
        return f"{self.field}, as the {self.method} over each step"


def add_term(
    total: NDArray[np.float64], term: NDArray[np.float32], method: str, factor: float
) -> None:
    """Take one field into `total`. A point that the field lacks is missing in the result."""
    if method == "maximum":
        np.maximum(total, term, out=total)
    elif method == "minimum":
        np.minimum(total, term, out=total)
    elif factor == 1:
        total += term
    else:
        total += factor * term.astype(np.float64)
