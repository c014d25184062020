"""Which source slices hold each static field, and on which grid it is taken."""

from collections.abc import Iterable

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.conversions import SourcesByChannel
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.grids.grid import Grid


def static_sources(inventory: SourceInventory, selection: Selection) -> SourcesByChannel:
    """The slices that hold each of the static fields that the selection takes."""
    sources: SourcesByChannel = {}
    for source_slice in (*inventory.static, *inventory.source_slices):
        if len(source_slice.steps):
            for index in source_slice.names.static(source_slice.piece, selection):
                sources.setdefault(source_slice.names.channels[index], []).append(source_slice)
    return sources


def taking_static(selection: Selection, names: Iterable[str]) -> Selection:
    """The selection that takes these static fields and no others, on any level."""
    return selection.model_copy(update={"static": list(names), "levels": None})


def home_grid(source_slices: list[SourceSlice], preferred: Iterable[Grid]) -> Grid:
    """The grid of the copy of a static field to take: the first preferred one that has a copy."""
    for grid in preferred:
        if any(same_grid(each.subset.grid, grid) for each in source_slices):
            return grid
    return source_slices[0].subset.grid
