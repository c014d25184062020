"""Carrying out recipes: a task that computes some channels at some times, on any worker.

It goes through the times in blocks, so that its memory does not grow with their number, and takes
together the channels that read the same fields, so that each is read once.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.pipeline.inventory.prefetch import PlannedRead, prefetch
from wx_assets.pipeline.inventory.source_slice import FieldInSource, SourceSlice
from wx_assets.pipeline.recipes.recipe import Indices, Recipe, Seconds, Values
from wx_assets.pipeline.recipes.steps import SourceField, StaticInput
from wx_assets.pipeline.recipes.tracing import source_channels_of
from wx_assets.pipeline.store.plan import runs
from wx_assets.pipeline.store.spill import Tile
from wx_assets.sources.model.found import OpenFiles
from wx_assets.sources.model.spatial_subset import Fields
from wx_catalog.regridding import Regridding

BLOCK_BYTES = 32 << 20  # Of all that one group of channels reads and makes for a block of times.


class PartRegridding(NamedTuple):
    """A regridding, and which of the rows and columns that are read it takes, if not all."""

    regridding: Regridding
    part: tuple[Indices, Indices] | None


@dataclass(frozen=True)
class FixedInputs:
    """What recipes need that does not change with time. A grid is known by its digest."""

    shapes: dict[str, tuple[int, int]]  # Of the part of each grid that is read.
    static: dict[tuple[str, str], Values]  # By name and grid.
    regriddings: dict[tuple[str, str], PartRegridding]  # By grid and method.

    def bytes_of(self, steps: Iterator[Recipe] | set[Recipe]) -> int:
        """The size of these steps' values at one time."""
        return sum(4 * prod(self.shapes[step.grid]) for step in steps)


class ChannelGroup(NamedTuple):
    """Channels that are computed together, because they read the same fields or chunks."""

    recipes: dict[int, Recipe]  # By the store's channel.
    bundles: dict[str, list[str]]  # For each source channel, those that are read with it.
    step_bytes: int  # The memory for one time.

    @property
    def block_steps(self) -> int:
        """How many times it takes at once."""
        return max(BLOCK_BYTES // self.step_bytes, 1)


@dataclass(frozen=True, eq=False)
class Computation:
    """Some computed channels at some of the dataset's times, with all that they are made of."""

    times: Seconds
    groups: list[ChannelGroup]
    fixed: FixedInputs
    series: dict[str, SourceSeries] = field(default_factory=dict)  # By source channel.
    # For a source whose chunks span many blocks, and a bundle's first channel: scratch files.
    tiles: dict[tuple[SourceSlice, str], list[Tile]] = field(default_factory=dict)
    known: dict[Recipe, int] = field(default_factory=dict)  # Channels that the shard has already.

    @property
    def channels(self) -> list[int]:
        """The store's channels that it gives, ascending."""
        return sorted(channel for group in self.groups for channel in group.recipes)

    def fill(self, out: Mapping[int, Values]) -> int:
        """Fill `out`, which has an array for each of `channels` and of `known`.

        Returns the bytes read from local source files, as float32.
        """
        prefetch(self._remote_reads())
        with closing(OpenFiles()) as files:
            reader = _SourceReader(self, files)
            for group in self.groups:
                self._fill_group(group, reader, out)
        return reader.bytes_read

    def _fill_group(
        self, group: ChannelGroup, reader: "_SourceReader", out: Mapping[int, Values]
    ) -> None:
        for start in range(0, len(self.times), group.block_steps):
            block = slice(start, start + group.block_steps)
            times = self.times[block]
            evaluator = _BlockEvaluator(self.fixed, reader, group.bundles)
            for recipe, channel in self.known.items():
                evaluator.remember(recipe, times, out[channel][block])
            for channel, recipe in group.recipes.items():
                evaluator.fill(recipe, times, out[channel][block])

    def _remote_reads(self) -> Iterator[PlannedRead]:
        """What `fill` will read straight from remote files."""
        for group in self.groups:
            for first, bundle in group.bundles.items():
                if first != bundle[0] or first not in self.series:
                    continue
                series = self.series[first]
                for number, source in enumerate(series.sources):
                    if not source.file.is_remote or (source, first) in self.tiles:
                        continue
                    channels = [source.channel_index(name) for name in bundle]
                    steps = series.step_in_source[series.source_index == number]
                    yield PlannedRead(source.at_times(steps), slice(0, len(steps)), channels)


class _SourceReader:
    """Reads source channels at any valid times, from their files or from scratch files."""

    def __init__(self, computation: Computation, files: OpenFiles) -> None:
        self.bytes_read = 0
        self._files = files
        self.series = computation.series
        self._tiles = computation.tiles

    def read(self, channels: list[str], bundle: str, times: Seconds) -> Fields:
        """(time, channel, row, column) of channels of one series, at times on one grid."""
        series = self.series[channels[0]]
        indices = series.find(times)
        shape = series.source_at(indices[0]).subset.grid.shape
        out = np.empty((len(times), len(channels), *shape), np.float32)
        for number in np.unique(series.source_index[indices]).tolist():
            positions = np.flatnonzero(series.source_index[indices] == number)
            steps = series.step_in_source[indices[positions]]
            reads = []
            for run in _runs_of_both(positions, steps):
                first, count = int(steps[run.start]), run.stop - run.start
                target = out[positions[run.start] :][:count]
                reads.append((slice(first, first + count), target))
            self._read_source(series.sources[number], channels, bundle, reads)
        return out

    def _read_source(
        self, source: SourceSlice, names: list[str], bundle: str, reads: list[tuple[slice, Fields]]
    ) -> None:
        channels = [source.channel_index(name) for name in names]
        if (source, bundle) in self._tiles:
            for tile in self._tiles[source, bundle]:
                for steps, target in reads:
                    tile.copy_into(steps, channels, target)
            return
        with self._files.opened(source.file) as opened:
            for steps, target in reads:
                source.read(opened, steps, channels, target)
                self.bytes_read += source.counted_bytes(target.nbytes)


def _runs_of_both(positions: Indices, steps: Indices) -> Iterator[slice]:
    """The stretches in which both rise by one at a time."""
    for outer in runs(positions):
        for inner in runs(steps[outer]):
            yield slice(outer.start + inner.start, outer.start + inner.stop)


class _BlockEvaluator:
    """The `Evaluator` for one block of times. It keeps what it has worked out, for other steps."""

    def __init__(
        self, fixed: FixedInputs, reader: _SourceReader, bundles: dict[str, list[str]]
    ) -> None:
        self._fixed = fixed
        self._reader = reader
        self._bundles = bundles
        self._wanted = set(bundles)
        self._values: dict[tuple[Recipe | str, bytes], Values] = {}

    def remember(self, recipe: Recipe, times: Seconds, values: Values) -> None:
        self._values[recipe, times.tobytes()] = values

    def fill(self, recipe: Recipe, times: Seconds, out: Values) -> None:
        if (recipe, times.tobytes()) in self._values:
            out[...] = self.values(recipe, times)
        else:
            recipe.fill(times, self, out)
            self.remember(recipe, times, out)

    def values(self, recipe: Recipe, times: Seconds) -> Values:
        if isinstance(recipe, StaticInput):
            return self.static_values(recipe.name, recipe.grid)
        if len(times) > 1 and recipe.is_static:
            times = times[:1]
        key = (recipe, times.tobytes())
        if key in self._values:
            return self._values[key]
        if isinstance(recipe, SourceField):
            return self.source_values(recipe.channel, times)
        out = np.empty((len(times), *self._fixed.shapes[recipe.grid]), np.float32)
        self.fill(recipe, times, out)
        return out

    def each_field(self, recipe: Recipe, times: Seconds) -> Iterator[NDArray[np.float32]]:
        block_steps = max(BLOCK_BYTES // self._fixed.bytes_of(recipe.steps()), 1)
        for start in range(0, len(times), block_steps):
            evaluator = _BlockEvaluator(self._fixed, self._reader, self._bundles)
            evaluator._wanted = set(source_channels_of(recipe))
            yield from evaluator.values(recipe, times[start : start + block_steps])

    def source_values(self, channel: str, times: Seconds) -> Values:
        if (channel, times.tobytes()) not in self._values:
            bundle = self._bundles[channel]
            channels = [name for name in bundle if name in self._wanted]
            fields = self._reader.read(channels, bundle[0], times)
            for position, name in enumerate(channels):
                self._values[name, times.tobytes()] = fields[:, position]
        return self._values[channel, times.tobytes()]

    def static_values(self, name: str, grid: str) -> Values:
        return self._fixed.static[name, grid]

    def source_at(self, channel: str, time: int) -> FieldInSource:
        series = self._reader.series[channel]
        index = int(series.find(np.array([time]))[0])
        source = series.source_at(index)
        step = int(series.step_in_source[index])
        return FieldInSource(source, source.channel_index(channel), step)

    def regrid(self, values: Values, grid: str, method: str, min_valid: float, out: Values) -> None:
        regridding, part = self._fixed.regriddings[grid, method]
        if part is not None:
            values = values.take(part[0], axis=1).take(part[1], axis=2)
        regridding.apply(values[:, None], out[:, None], min_valid)
