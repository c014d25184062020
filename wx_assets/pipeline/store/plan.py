"""Cutting an assembly into independent shard tasks. Touches no disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_catalog.frames.shards import ShardLayout


@dataclass(frozen=True)
class Part:
    """One read: consecutive steps of a supply, into a block of a shard."""

    source_slice: SourceSlice
    steps: slice
    channels: list[int]
    into: tuple[slice, slice]  # The shard's steps and channels.
    sign: int = 0  # 1 or -1 where the steps add up,
    frames: tuple[int, ...] = ()  # each to one of the shard's steps.

    @property
    def recipe(self) -> list[Any]:
        limits = [[span.start, span.stop] for span in (self.steps, *self.into)]
        return [self.source_slice.key, self.channels, limits, self.sign, self.frames]

    @property
    def fields(self) -> int:
        return (self.steps.stop - self.steps.start) * len(self.channels)


@dataclass(frozen=True, eq=False)
class ShardTask:
    number: int
    steps: int
    parts: list[Part]


def plan(assembly: Assembly, layout: ShardLayout) -> list[ShardTask]:
    total, full = len(assembly.times), layout.steps
    tasks = [ShardTask(at // full, min(full, total - at), []) for at in range(0, total, full)]
    for placement in assembly.placements:
        slots, sources = np.array(list(placement.channels.items())).T
        blocks = [(sources[run].tolist(), _span(slots[run])) for run in runs(slots)]
        shards, offsets = np.divmod(placement.frames, layout.steps)
        # Adding the shard's number makes a break at each shard's edge.
        counted = np.arange(len(shards)) if placement.sign else placement.frames
        for steps in runs(counted + shards):
            adding = placement.sign, tuple(offsets[steps].tolist()) if placement.sign else ()
            tasks[shards[steps.start]].parts.extend(
                Part(
                    placement.source_slice, steps, channels, (_span(offsets[steps]), into), *adding
                )
                for channels, into in blocks
            )
    return tasks


def runs(values: NDArray[np.intp]) -> Iterator[slice]:
    """The stretches in which each value is one more than the last."""
    breaks = (np.flatnonzero(np.diff(values) != 1) + 1).tolist()
    return (slice(start, stop) for start, stop in pairwise([0, *breaks, len(values)]))


def _span(consecutive: NDArray[np.intp]) -> slice:
    return slice(int(consecutive[0]), int(consecutive[-1]) + 1)
