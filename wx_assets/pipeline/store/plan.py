"""Cutting the store into shards, and listing the reads from source files that fill each one.

The plan is a pure function of the assembly and the layout: it touches no disk.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.assemble import Assembly, SlicePlacement
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.recipes.keys import Keys, combined, key_of
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.hashing import array_digest


class Target(NamedTuple):
    """A block of a shard. It can index the shard's values, (time, channel, lat, lon)."""

    times: slice
    channels: slice


@dataclass(frozen=True, slots=True)
class ShardPart:
    """One read: consecutive steps of some channels of a source slice, into a block of a shard.

    The steps of an accumulation are not copied, but added to the shard's steps or subtracted.
    """

    source_slice: SourceSlice
    steps: slice  # Of the source slice, as are the channels.
    channels: list[int]
    into: Target
    sign: int = 0  # 1 to add, -1 to subtract, 0 to copy.
    frames: tuple[int, ...] = ()  # With a sign, the shard's step that each step counts towards.
    method: str = "sum"  # With a sign, how terms combine. Or "mean", "maximum" or "minimum".
    weights: tuple[float, ...] = ()  # For a mean, that of each step.
    may_reset: bool = False  # Whether it is subtracted from a total that must be checked first.

    @property
    def recipe(self) -> list[Any]:
        """All that decides which values go where, for the shard's cache key."""
        spans = (self.steps, self.into.times, self.into.channels)
        limits = [[span.start, span.stop] for span in spans]
        recipe = [self.source_slice.key, self.channels, limits, self.sign, self.frames]
        if self.method != "sum":
            recipe += [self.method, self.weights]
        if self.may_reset:  # A channel's name decides how it is checked.
            recipe.append([self.source_slice.names.channels[index] for index in self.channels])
        return recipe

    @property
    def field_count(self) -> int:
        """The number of fields to read: one for each step and channel."""
        return (self.steps.stop - self.steps.start) * len(self.channels)

    @property
    def source_bytes(self) -> int:
        """The size of those fields as float32, before any coarsening."""
        return self.field_count * self.source_slice.field_bytes


@dataclass(frozen=True, eq=False, slots=True)
class ShardTask:
    """One shard of the store and the reads that fill it. It depends on no other task."""

    number: int
    steps: int  # The last shard may have fewer than the others.
    parts: list[ShardPart]
    computed_key: str = ""  # A hash of the keys of its computed fields, if it has any.


def plan(
    assembly: Assembly, layout: ShardLayout, keys: Keys | None, wanted: NDArray[np.bool_]
) -> dict[int, ShardTask]:
    """Make a task for each shard that is `wanted`, by its number and in order of time.

    `keys` are those of the computed fields, (frame, channel), if the store has any.
    """
    computed = np.array(sorted(assembly.recipes.computed))
    tasks = {}
    for number in np.flatnonzero(wanted).tolist():
        start = number * layout.steps
        steps = min(layout.steps, len(assembly.times) - start)
        key = "" if keys is None else array_digest(computed, keys[start : start + steps])
        tasks[number] = ShardTask(number, steps, parts=[], computed_key=key)
    for placement in assembly.placements:
        if wanted[placement.frames // layout.steps].any():
            for number, part in _cut_into_parts(placement, layout.steps, wanted):
                tasks[number].parts.append(part)
    return tasks


def frame_keys(assembly: Assembly, keys: Keys | None) -> Keys:
    """For each frame, a hash of which fields go into it: as tasks' recipes, but all at once."""
    of_frames = np.zeros(len(assembly.times), np.uint64)
    if assembly.placements:
        frames, of_placements, steps, weights = zip(
            *map(_terms_of_key, assembly.placements), strict=True
        )
        terms = combined(*map(np.concatenate, (of_placements, steps, weights)))
        np.add.at(of_frames, np.concatenate(frames), terms)
    if keys is None:
        return of_frames
    return combined(of_frames, key_of(sorted(assembly.recipes.computed)), *keys.T)


def _terms_of_key(placement: SlicePlacement) -> tuple[NDArray[np.intp], Keys, Keys, Keys]:
    """For each step of a placement: its frame, the placement's key, its number and its weight."""
    source_slice, count = placement.source_slice, len(placement.frames)
    checked_names = source_slice.names.channels if placement.may_reset else None
    channels = [[int(stored), int(own)] for stored, own in placement.channels.items()]
    key = key_of([source_slice.key, channels, placement.sign, placement.method, checked_names])
    weights = np.zeros(count) if placement.weights is None else placement.weights.astype(np.float64)
    steps = np.arange(count, dtype=np.uint64)
    return placement.frames, key.repeat(count), steps, weights.view(np.uint64)


def runs(values: NDArray[np.intp]) -> Iterator[slice]:
    """Cut `values` into stretches in which each is one more than the last."""
    breaks = (np.flatnonzero(np.diff(values) != 1) + 1).tolist()
    return (slice(start, stop) for start, stop in pairwise([0, *breaks, len(values)]))


def _cut_into_parts(
    placement: SlicePlacement, shard_steps: int, wanted: NDArray[np.bool_]
) -> Iterator[tuple[int, ShardPart]]:
    """Yield each read that a placement needs for a `wanted` shard, after that shard's number."""
    store_channels, source_channels = np.array(list(placement.channels.items())).T
    channel_runs = [
        (source_channels[run].tolist(), _as_slice(store_channels[run]))
        for run in runs(store_channels)
    ]
    shard_numbers, steps_in_shard = np.divmod(placement.frames, shard_steps)
    # A copy must fill consecutive steps of its shard. The terms of an accumulation need not.
    positions = np.arange(len(placement.frames)) if placement.sign else placement.frames
    # Adding the shard's number makes a break at each shard's edge.
    for steps in runs(positions + shard_numbers):
        if not wanted[shard_numbers[steps.start]]:
            continue
        times = _as_slice(steps_in_shard[steps])
        frames = tuple(steps_in_shard[steps].tolist()) if placement.sign else ()
        weights = () if placement.weights is None else tuple(placement.weights[steps].tolist())
        for channels, target_channels in channel_runs:
            target = Target(times, target_channels)
            part = ShardPart(
                placement.source_slice,
                steps,
                channels,
                target,
                placement.sign,
                frames,
                placement.method,
                weights,
                placement.may_reset,
            )
            yield shard_numbers[steps.start], part


def _as_slice(consecutive: NDArray[np.intp]) -> slice:
    return slice(int(consecutive[0]), int(consecutive[-1]) + 1)
