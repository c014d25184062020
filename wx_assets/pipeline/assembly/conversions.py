"""The setting `convert`: each file's channels are converted from that file's own units."""

from collections import defaultdict
from dataclasses import replace

from wx_assets.config.selection import Selection
from wx_assets.formulas.units import conversion
from wx_assets.pipeline.inventory.source_slice import SourceSlice, UnitChange
from wx_assets.sources.model.selection import entry_for
from wx_catalog.errors import SettingNeededError, WxError

SourcesByChannel = dict[str, list[SourceSlice]]


def wanted_units(channel: str, source_slice: SourceSlice, selection: Selection) -> str | None:
    """What `convert` says of a source's channel, or else of its variable."""
    names = source_slice.names
    return entry_for(selection.convert, names, source_slice.channel_index(channel))


def with_conversions(sources: SourcesByChannel, selection: Selection) -> SourcesByChannel:
    """The same sources, but converting as they are read for each channel whose values change.

    Other channels keep the very slices that they had, so that nothing cached of them is lost.
    """
    if not selection.convert:
        return sources
    changes: dict[SourceSlice, dict[int, UnitChange]] = defaultdict(dict)
    changed_channels = set()
    for channel, source_slices in sources.items():
        for source_slice in source_slices:
            change = _unit_change(channel, source_slice, selection)
            if change and not change.conversion.is_identity:
                changes[source_slice][source_slice.channel_index(channel)] = change
                changed_channels.add(channel)
    converting = {each: replace(each, converted=own) for each, own in changes.items()}
    return sources | {
        channel: [converting.get(each, each) for each in sources[channel]]
        for channel in changed_channels
    }


def is_converted(channel: str, source_slices: list[SourceSlice]) -> bool:
    """Whether `with_conversions` changes any value of a channel."""
    return any(
        each.converted and each.channel_index(channel) in each.converted for each in source_slices
    )


def _unit_change(
    channel: str, source_slice: SourceSlice, selection: Selection
) -> UnitChange | None:
    wanted = wanted_units(channel, source_slice, selection)
    if wanted is None:
        return None
    label = source_slice.file.label
    units = source_slice.units_of(source_slice.channel_index(channel))
    if not units:
        raise SettingNeededError(
            f"{label}: {channel!r} has no units, so `convert` cannot turn it into {wanted!r}. "
            f"Say what it is in with `units: {{{channel}: ...}}` on its source."
        )
    try:
        return UnitChange(conversion(units, wanted), wanted)
    except WxError as error:
        raise WxError(
            f"{label}: `convert` cannot turn {channel!r} from {units!r} into {wanted!r}. {error}"
        ) from None
