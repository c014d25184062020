"""Finding the other component of each wind that is given along a rotated or projected grid."""

from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid


def must_be_turned(source_slice: SourceSlice, target: Grid) -> bool:
    """Whether a piece is a component along a grid that it is about to leave."""
    is_along_grid = source_slice.piece.along_grid is not None
    return is_along_grid and not same_grid(source_slice.subset.grid, target)


def partner_of(channel: str, source_slice: SourceSlice, inventory: SourceInventory) -> str:
    """The channel that has the other component, on the same level and at the same points."""
    piece = source_slice.piece
    partner = piece.along_grid.partner if piece.along_grid else ""
    level = piece.levels[source_slice.channel_index(channel)] if piece.levels else None
    cause = "it is not known which is its other component, or which way those axes point"
    if partner:
        cause = f"its other component {partner!r} is in no file"
    for other in inventory.source_slices:
        if other.piece.name != partner:
            continue
        levels: list[float | None] = [*(other.piece.levels or ())] or [None]
        if not same_grid(other.subset.grid, source_slice.subset.grid):
            cause = f"its other component {partner!r} lies at other points, as on a staggered grid"
        elif level in levels:
            return other.names.channels[levels.index(level)]
    raise WxError(
        f"{source_slice.file.label}: {channel!r} is a wind along the axes of its grid, and must be "
        f"turned to east and north before `regrid`, but {cause}. Add that to the source at the "
        "same points, or leave it out of `channels`, or do without `regrid`."
    )
