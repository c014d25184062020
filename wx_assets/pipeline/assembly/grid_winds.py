"""Winds that are given along a rotated or projected grid: which to turn, and with which partner."""

from wx_assets.config.regrid import RegridConfig
from wx_assets.pipeline.assembly.conversions import SourcesByChannel
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.protocol import AlongGrid
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.grid import Grid


def component_of(
    channel: str, source_slice: SourceSlice, regrid: RegridConfig | None
) -> AlongGrid | None:
    """How a channel lies, or may lie, along its file's grid. wx.yaml settles an unmarked wind."""
    component = source_slice.piece.component(source_slice.channel_index(channel))
    if component is None or component.is_stated or not (regrid and regrid.unmarked_winds):
        return component
    if regrid.unmarked_winds == "east_north":
        return None
    return component.model_copy(update={"is_stated": True})


def partners_of_winds(
    sources: SourcesByChannel, target: Grid, inventory: SourceInventory, regrid: RegridConfig
) -> dict[str, str]:
    """For each wind that must be turned to east and north, its other component.

    If some of a wind's files leave their grid, all are turned, so that it has one meaning.
    """
    partners = {}
    for channel, source_slices in sources.items():
        along_grid = [each for each in source_slices if component_of(channel, each, regrid)]
        if not along_grid or all(same_grid(each.subset.grid, target) for each in source_slices):
            continue
        for source_slice in along_grid:
            _check_is_stated(channel, source_slice, regrid)
        partners[channel] = _partner_to_turn_with(channel, along_grid[0], inventory)
    return partners


def winds_left_along_grid(
    sources: SourcesByChannel, inventory: SourceInventory, regrid: RegridConfig | None
) -> dict[str, AlongGrid]:
    """How these channels, which are not turned, lie along the dataset's own rows and columns."""
    winds = {}
    for channel, source_slices in sources.items():
        for source_slice in source_slices:
            component = component_of(channel, source_slice, regrid)
            if component is None:
                continue
            along_x = (source_slice.subset.rows, source_slice.subset.columns)[component.x_axis]
            is_reversed = bool(along_x[0] > along_x[-1])
            partner, _ = _find_partner(channel, source_slice, inventory)
            update = {"partner": partner, "x_rises": component.x_rises != is_reversed}
            winds[channel] = component.model_copy(update=update)
            break
    return winds


def _check_is_stated(channel: str, source_slice: SourceSlice, regrid: RegridConfig) -> None:
    component = component_of(channel, source_slice, regrid)
    if component and not component.is_stated:
        raise SettingNeededError(
            f"{source_slice.file.label}: {channel!r} is named like a wind, but nothing says "
            "whether it points along the axes of its rotated or projected grid. Under `regrid` in "
            "wx.yaml, set `unmarked_winds: along_grid` to have it turned to east and north, or "
            "`unmarked_winds: east_north` if it needs no turning."
        )


def _partner_to_turn_with(
    channel: str, source_slice: SourceSlice, inventory: SourceInventory
) -> str:
    partner, cause = _find_partner(channel, source_slice, inventory)
    if not partner:
        raise WxError(
            f"{source_slice.file.label}: {channel!r} is a wind along the axes of its grid, and "
            f"must be turned to east and north before `regrid`, but {cause}. Add that to the "
            "source at the same points, or leave it out of `channels`, or do without `regrid`."
        )
    return partner


def _find_partner(
    channel: str, source_slice: SourceSlice, inventory: SourceInventory
) -> tuple[str, str]:
    """The channel with the other component on the same level and points, or else why none is."""
    piece, index = source_slice.piece, source_slice.channel_index(channel)
    component = piece.component(index)
    if component is None or not component.partner:
        return "", "it is not known which is its other component, or which way those axes point"
    partner = component.partner
    level = piece.levels[index] if piece.levels else None
    cause = f"its other component {partner!r} is in no file"
    for other in inventory.source_slices:
        if other.piece.name == partner:
            levels: list[float | None] = [*(other.piece.levels or ())] or [None]
            position = levels.index(level) if level in levels else None
        elif partner in other.piece.channels_along_grid and partner in other.piece.channels:
            position = other.piece.channels.index(partner)
        else:
            continue
        if not same_grid(other.subset.grid, source_slice.subset.grid):
            cause = f"its other component {partner!r} lies at other points, as on a staggered grid"
        elif position is not None:
            return other.names.channels[position], ""
    return "", cause
