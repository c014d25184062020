"""The recipes of the channels that are computed, checked against the times that the sources have.

A channel that is a copy of a source field, or a plain sum of one, needs no recipe to be carried
out: it is read straight into its shard.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.derived_channels import taken_static
from wx_assets.pipeline.assembly.grids import KnownGrids
from wx_assets.pipeline.assembly.input_series import InputSeries
from wx_assets.pipeline.assembly.recipe_planner import RecipePlanner
from wx_assets.pipeline.assembly.series import Indices, Overlap, SourceSeries
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.recipes.recipe import Recipe, Seconds, Values
from wx_assets.pipeline.recipes.steps import SourceField
from wx_assets.pipeline.recipes.time_steps import Accumulated, Held
from wx_assets.pipeline.recipes.tracing import source_channels_of, steps_with_times
from wx_catalog.errors import SettingNeededError
from wx_catalog.grids.grid import Grid
from wx_catalog.times import TimeAxis


class Contribution(NamedTuple):
    """A source slice, and the frames and channels of the store that are made of it."""

    source_slice: SourceSlice
    first: int  # Frames of the store, both included.
    last: int
    channels: list[str]


@dataclass(frozen=True)
class RecipeBook:
    """All that is needed to compute a dataset's channels and derived static fields."""

    computed: dict[int, Recipe]  # By the store's channel.
    copied: dict[Recipe, int]  # The other channels, whose values a formula need not read again.
    static: dict[str, Recipe]
    series: dict[str, SourceSeries]  # By source channel, cut down to the times that are read.
    grids: KnownGrids
    angles: dict[tuple[str, str], Values]
    static_grids: dict[str, Grid]
    contributions: list[Contribution]
    overlaps: list[Overlap]
    inventory: SourceInventory  # With `selection`, for the static fields that formulas use.
    selection: Selection

    @classmethod
    def of(cls, planner: RecipePlanner, channels: list[str]) -> "RecipeBook":
        """Plan every channel. Raises if a source lacks a time that one of them needs."""
        recipes = dict(enumerate(map(planner.recipe, channels)))
        computed = {index: recipe for index, recipe in recipes.items() if not _is_copy(recipe)}
        static_names = taken_static(planner.derivations, planner.selection)
        reads = _Reads(planner.inputs)
        for index, recipe in computed.items():
            reads.add(channels[index], recipe)
        series: dict[str, SourceSeries] = {}
        overlaps: list[Overlap] = []
        for whole, is_read in reads.is_read.items():
            series |= dict.fromkeys(whole.channels, whole.only(np.flatnonzero(is_read)))
            overlaps.extend(whole.overlaps(np.flatnonzero(is_read)))
        return cls(
            computed=computed,
            copied={recipes[index]: index for index in recipes.keys() - computed.keys()},
            static={name: planner.recipe(name) for name in static_names},
            series=series,
            grids=planner.grids,
            angles=planner.angles,
            static_grids=planner.static_grids,
            contributions=list(reads.contributions()),
            overlaps=overlaps,
            inventory=planner.inventory,
            selection=planner.selection,
        )


def _is_copy(recipe: Recipe) -> bool:
    field = recipe.field if isinstance(recipe, Accumulated) else recipe
    return isinstance(field, SourceField) and field.converted_to is None


class _Read(NamedTuple):
    """Some times of a series, each with the frame that it counts towards."""

    series: SourceSeries
    time_indices: Indices
    frames: Indices
    channels: list[str]  # Of the store.


class _Reads:
    """Gathers what recipes read. Channels that read the same times of one series share an entry."""

    def __init__(self, inputs: InputSeries) -> None:
        self.is_read: dict[SourceSeries, NDArray[np.bool_]] = {}  # For each of its times.
        self._inputs = inputs
        self._reads: dict[tuple[SourceSeries, int], _Read] = {}

    def add(self, channel: str, recipe: Recipe) -> None:
        for step, times, frames in steps_with_times(recipe, self._inputs.times.seconds):
            if isinstance(step, Held):
                held = (self._inputs.held.get(name) for name in source_channels_of(step))
                for each in filter(None, held):
                    each.check_covers(times)
            elif isinstance(step, SourceField):
                series = self._inputs.series[step.channel]
                key = (series, hash((times.tobytes(), frames.tobytes())))
                if key not in self._reads:
                    indices = _find_all(series, step.channel, times, channel)
                    self._reads[key] = _Read(series, indices, frames, [])
                    self.is_read.setdefault(series, np.zeros(len(series.times), bool))[indices] = (
                        True
                    )
                if channel not in self._reads[key].channels:
                    self._reads[key].channels.append(channel)

    def contributions(self) -> Iterator[Contribution]:
        for series, time_indices, frames, channels in self._reads.values():
            source_index = series.source_index[time_indices]
            first = np.full(len(series.sources), frames.max())
            last = np.full(len(series.sources), -1)
            np.minimum.at(first, source_index, frames)
            np.maximum.at(last, source_index, frames)
            for index in np.flatnonzero(last >= 0).tolist():
                source = series.sources[index]
                yield Contribution(source, int(first[index]), int(last[index]), channels)


def _find_all(series: SourceSeries, source_channel: str, times: Seconds, channel: str) -> Indices:
    indices = series.find(times)
    if (indices < 0).any():
        lacking = TimeAxis(times[indices < 0], series.times.calendar).iso(0)
        raise SettingNeededError(
            f"{series.sources[0].file.label}: has {source_channel!r}, but no file has it at "
            f"{lacking}, when {channel!r} needs it. Add the missing file, or set `period` in "
            "wx.yaml to what all have. A slower field goes under `hold`."
        )
    return indices
