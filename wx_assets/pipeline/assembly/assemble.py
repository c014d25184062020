"""Laying out a store: its channels, times and grid, and where each source slice goes in it.

`assemble` is a function of the inventory and the settings. It reads no values, and it is
where files that do not fit together are refused.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.project import LoadedProject
from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.channels import choose_channels
from wx_assets.pipeline.assembly.derived_channels import fields_read, plan_derived_channels
from wx_assets.pipeline.assembly.grid_winds import partners_of_winds, winds_left_along_grid
from wx_assets.pipeline.assembly.grids import covered_target, shared_grid
from wx_assets.pipeline.assembly.input_series import (
    InputSeries,
    plan_input_series,
    sources_by_channel,
)
from wx_assets.pipeline.assembly.recipe_book import Contribution, RecipeBook
from wx_assets.pipeline.assembly.recipe_planner import RecipePlanner
from wx_assets.pipeline.assembly.series import Overlap
from wx_assets.pipeline.assembly.target_grid import target_grid
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.protocol import AlongGrid, Correction
from wx_catalog.grids.grid import CurvilinearGrid, Grid
from wx_catalog.times import TimeAxis


@dataclass(frozen=True, eq=False)
class SlicePlacement:
    """Where the times and the selected channels of one source slice go in the store."""

    source_slice: SourceSlice
    frames: NDArray[np.intp]  # The store's frame for each of the slice's times.
    channels: dict[int, int]  # From the store's channel, ascending, to the slice's.
    sign: int  # 1 or -1 if the values are terms of an accumulation, else 0.
    method: str = "sum"  # This and the next two are as in `Terms`.
    weights: NDArray[np.float64] | None = None
    may_reset: bool = False


@dataclass(frozen=True)
class Assembly:
    """The layout of a store, and where all its values come from."""

    channels: list[str]
    units: list[str]  # Of each channel. Empty text where no file says.
    times: TimeAxis
    grid: Grid
    placements: list[SlicePlacement]  # Of the channels that are read straight into the store.
    recipes: RecipeBook  # Of the others.
    fields_read: list[str]  # The source channels that all of them are made of.
    overlaps: list[Overlap]  # Yet to be compared, by `check_overlaps`.
    source_channels: list[str]  # Selected or not, in the source's order.
    notes: list[str]
    corrections: list[Correction] = field(default_factory=list)  # Besides those of its pieces.
    accumulated: list[str] = field(default_factory=list)  # The channels that are sums over a step.
    # The channels that are components along the grid's x or y, and not east or north. It is
    # None where there are none and the kind of grid shows that.
    along_grid: dict[str, AlongGrid] | None = None

    @property
    def contributions(self) -> Iterator[Contribution]:
        """Each source slice that is read, with the frames and channels that are made of it."""
        for placement in self.placements:
            first, last = int(placement.frames.min()), int(placement.frames.max())
            channels = [self.channels[index] for index in placement.channels]
            yield Contribution(placement.source_slice, first, last, channels)
        yield from self.recipes.contributions


def assemble(inventory: SourceInventory, selection: Selection, project: LoadedProject) -> Assembly:
    """Lay out the store that the settings ask for. Raises if the files do not fit together.

    The project is where a target grid and the user's own functions are looked for.
    """
    derivations = plan_derived_channels(inventory, selection, project.root)
    channels, source_channels = choose_channels(inventory, selection, derivations)
    read = fields_read(channels, derivations, selection)
    sources = sources_by_channel(inventory, read.names, selection)
    source_slices = list(dict.fromkeys(chain.from_iterable(sources.values())))
    first = source_slices[0]
    partners = {}
    if selection.regrid:
        target = target_grid(project, selection.regrid)
        grid, grid_notes = covered_target(target, source_slices, selection)
        partners = partners_of_winds(sources, grid, inventory, selection.regrid)
        sources = sources_by_channel(inventory, [*sources, *partners.values()], selection)
    else:
        grid = shared_grid(source_slices)
        grid_notes = [f"{note}." for note in first.subset.notes]
    check_frame(len(channels), grid.shape, f"{first.file.label}: ")

    inputs = plan_input_series(sources, read, partners, derivations, selection)
    planner = RecipePlanner(inventory, selection, derivations, inputs, grid)
    recipes = RecipeBook.of(planner, channels)
    copied = {channels[index]: index for index in sorted(recipes.copied.values())}
    overlaps = list(recipes.overlaps)
    for series, terms in {inputs.series[name]: inputs.terms[name] for name in copied}.items():
        overlaps.extend(series.overlaps(terms.time_indices))
    unturned = {
        name: sources[name] for name in channels if name in sources and name not in partners
    }
    along_grid = winds_left_along_grid(unturned, inventory, selection.regrid)
    return Assembly(
        channels=channels,
        units=[planner.units(channel) for channel in channels],
        times=inputs.times,
        grid=grid,
        placements=_merged(_placements(inputs, copied)),
        recipes=recipes,
        fields_read=list(sources),
        overlaps=overlaps,
        source_channels=source_channels,
        notes=grid_notes + inputs.notes,
        corrections=inputs.corrections,
        accumulated=[channel for channel in channels if channel in inputs.sums],
        along_grid=along_grid if along_grid or isinstance(grid, CurvilinearGrid) else None,
    )


def _placements(inputs: InputSeries, store_index: dict[str, int]) -> Iterator[SlicePlacement]:
    """A placement for each source of each series, and for each sign of its terms."""
    for series, terms in {inputs.series[name]: inputs.terms[name] for name in store_index}.items():
        names = [name for name in series.channels if name in store_index]
        for sign in np.unique(terms.signs).tolist():
            has_sign = terms.signs == sign
            frames = terms.frames[has_sign]
            weights = None if terms.weights is None else terms.weights[has_sign]
            for source, positions in series.by_source(terms.time_indices[has_sign]):
                pairs = [(store_index[name], source.channel_index(name)) for name in names]
                yield SlicePlacement(
                    source,
                    frames[positions],
                    dict(sorted(pairs)),
                    sign,
                    terms.method,
                    None if weights is None else weights[positions],
                    may_reset=terms.may_reset and sign < 0,
                )


def _merged(placements: Iterator[SlicePlacement]) -> list[SlicePlacement]:
    """Channels that take the same times of one piece share a placement, and so their reads."""
    merged: dict[object, SlicePlacement] = {}
    for placement in placements:
        source = placement.source_slice
        use = (placement.sign, placement.method, placement.may_reset)
        key = (id(source.piece), source.steps.tobytes(), placement.frames.tobytes(), use)
        if key in merged:
            channels = merged[key].channels | placement.channels
            merged[key] = replace(merged[key], channels=dict(sorted(channels.items())))
        else:
            merged[key] = placement
    return list(merged.values())
