"""Following a recipe back to its source fields: which times it reads, and its keys."""

from collections.abc import Collection, Iterator

import numpy as np

from wx_assets.pipeline.recipes.keys import Keys
from wx_assets.pipeline.recipes.recipe import Indices, KeyedInputs, Need, Recipe, Seconds
from wx_assets.pipeline.recipes.steps import SourceField


def steps_with_times(
    recipe: Recipe, times: Seconds, known: Collection[Recipe] = ()
) -> Iterator[tuple[Recipe, Seconds, Indices]]:
    """Each step of a recipe, with the times at which it is taken and what those count towards.

    A step comes before its inputs. Steps that are `known` at `times` are left out with theirs.
    """
    waiting = [(recipe, times, np.arange(len(times)))]
    seen = set()
    while waiting:
        step, own_times, positions = waiting.pop()
        if (step, id(own_times)) in seen or (own_times is times and step in known):
            continue
        if own_times is times:
            seen.add((step, id(times)))
        yield step, own_times, positions
        for earlier, earlier_times, among_own in step.input_times(own_times):
            waiting.append((earlier, earlier_times, positions[among_own]))


def needs_of(recipe: Recipe, times: Seconds, known: Collection[Recipe] = ()) -> Iterator[Need]:
    """What a recipe reads from the sources to give these times."""
    for step, own_times, positions in steps_with_times(recipe, times, known):
        if isinstance(step, SourceField):
            yield Need(step.channel, own_times, positions)


def keys_of(recipe: Recipe, times: Seconds, keyed: KeyedInputs) -> Keys:
    """The key of a recipe's field at each of these times."""
    at_these_times: dict[Recipe, Keys] = {}

    def keys(step: Recipe) -> Keys:
        if step not in at_these_times:
            input_keys = [
                keys(earlier) if earlier_times is times else keys_of(earlier, earlier_times, keyed)
                for earlier, earlier_times, _ in step.input_times(times)
            ]
            at_these_times[step] = step.key_from(times, input_keys, keyed)
        return at_these_times[step]

    return keys(recipe)


def source_channels_of(recipe: Recipe) -> list[str]:
    """The source channels that a recipe reads, each once."""
    channels = (step.channel for step in recipe.steps() if isinstance(step, SourceField))
    return list(dict.fromkeys(channels))
