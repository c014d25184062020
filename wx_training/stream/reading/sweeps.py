"""Planning the kernel's work for one window: which chunks it reads, and what becomes of each field.

A sweep reads the same chunk of a few consecutive frames of a window side by side, block by block.
So a block of one frame is still in the core's cache when the next frame's difference needs it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Classes, Logarithm, Normalizer
from wx_catalog.frames.shards import ShardLayout

MAX_FRAMES = 4  # Side by side. Each has a file and a scratch of its own.

# What becomes of one field. Most of these are explained in `Arithmetic`.
RECIPE = np.dtype(
    [
        ("output", np.int64),  # 0 or 1.
        ("place", np.int64),  # Among a window's fields in that output, or -1 if it is in none.
        ("is_difference", np.bool_),
        ("is_kept", np.bool_),
        ("inverse_epsilon", np.float32),
        ("class_count", np.int64),
        ("offset", np.float32),
        ("factor", np.float32),
    ],
    align=True,
)


class Output(NamedTuple):
    """An array (window, time, channel, lat, lon) to fill."""

    times: range  # Among a window's frames.
    channels: Sequence[int]  # Of the store.
    changes: Normalizer | None = None  # If set, it holds differences, which this scales.


class Sweep(NamedTuple):
    """Some chunks of some frames of a window, all of which are needed."""

    times: NDArray[np.int64]  # Among a window's frames.
    chunks: NDArray[np.int64]  # (n, 3): a chunk, and the first and the end of its wanted channels.
    recipes: NDArray[Any]  # (time, channel of the store), each a RECIPE.
    class_values: NDArray[np.float32]  # (channel of the store, class)
    fill: np.float32
    is_raw: bool


def plan_sweeps(
    layout: ShardLayout, outputs: Sequence[Output], states: Normalizer, fill: float, *, raw: bool
) -> list[Sweep]:
    """Plan how to fill one or two outputs, which share no time. `raw` leaves values as stored."""
    recipes = _recipes(outputs, states)
    class_values = _class_values(states)
    is_needed = (recipes["place"] >= 0) | recipes["is_kept"]
    by_chunk = is_needed.reshape(len(recipes), layout.chunks_per_step, layout.chunk_channels)

    chunks_by_times = defaultdict(list)
    for chunk in range(layout.chunks_per_step):
        times, channels = by_chunk[:, chunk].nonzero()
        if len(times):
            channels += chunk * layout.chunk_channels
            needed = chunk, channels.min(), channels.max() + 1
            chunks_by_times[tuple(np.unique(times).tolist())].append(needed)

    sweeps = []
    for all_times, chunks in chunks_by_times.items():
        is_difference = recipes["is_difference"][:, chunks[0][1] : chunks[0][2]]
        has_differences = np.asarray(is_difference.any(axis=1))
        for some_times, repeats_first in _few_at_a_time(all_times, has_differences):
            own_recipes = recipes[some_times]
            if repeats_first:
                own_recipes["place"][0] = -1
            own_recipes["is_kept"][-1] = False
            times, chunk_table = np.array(some_times, np.int64), np.array(chunks, np.int64)
            sweeps.append(
                Sweep(times, chunk_table, own_recipes, class_values, np.float32(fill), raw)
            )
    return sweeps


def _few_at_a_time(
    times: Sequence[int], has_differences: NDArray[np.bool_]
) -> Iterator[tuple[list[int], bool]]:
    """Divide times among sweeps. Tell of each whether it repeats a time, for a difference."""
    start = 0
    while start < len(times):
        repeats_first = bool(start and has_differences[times[start]])
        start -= repeats_first
        yield list(times[start : start + MAX_FRAMES]), repeats_first
        start += MAX_FRAMES


def _recipes(outputs: Sequence[Output], states: Normalizer) -> NDArray[Any]:
    """A RECIPE for each time of a window and each channel of the store."""
    time_count = max(output.times.stop for output in outputs)
    recipes = np.zeros((time_count, len(states.transforms)), RECIPE)
    recipes["place"] = -1
    recipes["offset"], recipes["factor"] = states.offset, states.factor
    recipes["inverse_epsilon"] = inverse_epsilons(states)
    class_counts = np.array([len(values) for values in _classes_of(states)])
    recipes["class_count"] = class_counts

    for number, (times, channels, changes) in enumerate(outputs):
        rows, columns = np.array(times, np.intp)[:, None], np.array(channels, np.intp)
        recipes["output"][rows, columns] = number
        places = np.arange(len(times) * len(channels)).reshape(len(times), len(channels))
        recipes["place"][rows, columns] = places
        if changes is not None:
            recipes["offset"][rows, columns] = 0
            recipes["factor"][rows, columns] = changes.factor[columns]
            changing = columns[class_counts[columns] == 0]  # A class stays a class.
            recipes["is_difference"][rows, changing] = True
            recipes["is_kept"][rows - 1, changing] = True
    return recipes


def inverse_epsilons(normalizer: Normalizer) -> NDArray[np.float32]:
    """One over the epsilon of each log channel, and 0 for each other channel."""
    inverses = np.zeros(len(normalizer.transforms), np.float32)
    for channel, transform in enumerate(normalizer.transforms):
        if isinstance(transform, Logarithm):
            inverses[channel] = 1 / transform.epsilon
    return inverses


def _classes_of(normalizer: Normalizer) -> list[tuple[int, ...]]:
    return [each.values if isinstance(each, Classes) else () for each in normalizer.transforms]


def _class_values(normalizer: Normalizer) -> NDArray[np.float32]:
    classes = _classes_of(normalizer)
    table = np.zeros((len(classes), max(map(len, classes))), np.float32)
    for row, values in zip(table, classes, strict=True):
        row[: len(values)] = values
    return table
