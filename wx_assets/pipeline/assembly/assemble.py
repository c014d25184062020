"""Laying out a store: its channels, times and grid, and where each source slice goes in it.

`assemble` is a pure function of the inventory and the settings. It reads no file, and it is where
files that do not fit together are refused.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.channels import check_same_kind, choose_channels, common_units
from wx_assets.pipeline.assembly.periods import stamped_alike
from wx_assets.pipeline.assembly.series import Overlap, SourceSeries
from wx_assets.pipeline.assembly.timeline import SeriesSettings, Timeline, plan_timeline
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.cf.time_units import MIXED_CALENDAR
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.periods import stated_method
from wx_assets.sources.model.protocol import Correction
from wx_assets.sources.model.selection import (
    accumulate_entry,
    accumulation_setting,
    in_period,
    lead_in,
)
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.times import GREGORIAN, TimeAxis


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
    placements: list[SlicePlacement]
    overlaps: list[Overlap]  # Yet to be compared, by `check_overlaps`.
    source_channels: list[str]  # Selected or not, in the source's order.
    notes: list[str]
    corrections: list[Correction] = field(default_factory=list)  # Besides those of its pieces.
    accumulated: list[str] = field(default_factory=list)  # The channels that are sums over a step.


def assemble(inventory: SourceInventory, selection: Selection) -> Assembly:
    """Lay out the store that the settings ask for. Raises if the files do not fit together."""
    channels, source_channels = choose_channels(inventory, selection)
    sources = _in_one_real_calendar(_sources_by_channel(inventory, channels, selection))
    first = sources[channels[0]][0]
    for source_slice in dict.fromkeys(chain.from_iterable(sources.values())):
        _check_same_grid_and_calendar(source_slice, first)
    grid = first.subset.grid
    check_frame(len(channels), grid.shape, f"{first.file.label}: ")
    for channel in channels:
        check_same_kind(channel, sources[channel])
    units = [common_units(channel, sources[channel]) for channel in channels]

    settings, corrections = _group_into_series(sources, selection)
    timeline = plan_timeline(settings, selection)
    overlaps: list[Overlap] = []
    for series, terms in timeline.terms.items():
        overlaps.extend(series.overlaps(terms.time_indices))
    grid_notes = [f"{note}." for note in first.subset.notes]
    return Assembly(
        channels=channels,
        units=units,
        times=timeline.times,
        grid=grid,
        placements=_merged(_placements(timeline, channels)),
        overlaps=overlaps,
        source_channels=source_channels,
        notes=grid_notes + timeline.notes,
        corrections=corrections + timeline.corrections,
        accumulated=sorted(timeline.sums, key=channels.index),
    )


def _sources_by_channel(
    inventory: SourceInventory, channels: list[str], selection: Selection
) -> dict[str, list[SourceSlice]]:
    """The source slices that hold each channel. Those outside the period count for nothing."""
    sources: dict[str, list[SourceSlice]] = {channel: [] for channel in channels}
    for source_slice in inventory.source_slices:
        names = source_slice.names.channels
        selected = {name: index for index, name in enumerate(names) if name in sources}
        if not selected or not _reaches_period(source_slice, list(selected.values()), selection):
            continue
        for name, last_index in selected.items():
            if source_slice.channel_index(name) != last_index:
                raise WxError(
                    f"{source_slice.file.label}: has two channels named {name!r}. Rename one."
                )
            sources[name].append(source_slice)
    for channel in channels:
        if not sources[channel]:
            raise _not_in_period(channel, inventory)
    return sources


def _in_one_real_calendar(sources: dict[str, list[SourceSlice]]) -> dict[str, list[SourceSlice]]:
    """If some files reach back to Julian dates, give their calendar to the Gregorian ones too.

    The two count the same seconds, and only name the days before October 1582 differently.
    """
    distinct = dict.fromkeys(chain.from_iterable(sources.values()))
    if {source.times.calendar for source in distinct} != {MIXED_CALENDAR, GREGORIAN}:
        return sources
    mixed = {
        source: replace(source, times=TimeAxis(source.times.seconds, MIXED_CALENDAR))
        for source in distinct
    }
    return {channel: [mixed[source] for source in slices] for channel, slices in sources.items()}


def _reaches_period(source_slice: SourceSlice, channels: list[int], selection: Selection) -> bool:
    """The first total of an accumulation also needs values from just before the period."""
    piece, names = source_slice.piece, source_slice.names
    is_accumulation = any(
        accumulation_setting(piece, names, channel, selection) for channel in channels
    )
    seconds_before = lead_in(selection) if is_accumulation else 0
    return bool(in_period(source_slice.times, selection, seconds_before).any())


def _not_in_period(channel: str, inventory: SourceInventory) -> WxError:
    sources = [source for source in inventory.source_slices if channel in source.names.channels]
    seconds = np.sort(np.concatenate([source.times.seconds for source in sources]))
    times = TimeAxis(seconds, sources[0].times.calendar)
    span = f" It runs from {times.span(0, len(times) - 1)}." if len(times) else ""
    return WxError(
        f"{sources[0].file.label}: has no {channel!r} in the period.{span} Check `period`."
    )


def _check_same_grid_and_calendar(source_slice: SourceSlice, first: SourceSlice) -> None:
    grid = source_slice.subset.grid
    if not same_grid(grid, first.subset.grid):
        raise SettingNeededError(
            f"{source_slice.file.label}: the grid of {source_slice.piece.name!r} is {grid}, but "
            f"{first.file.label} has {first.piece.name!r} on {first.subset.grid}. Remove one of "
            "them, or set `region` in wx.yaml to the points they share, or `channels` or `period` "
            "to what lies on one grid."
        )
    if source_slice.times.calendar != first.times.calendar:
        raise WxError(
            f"{source_slice.file.label}: the calendar is {source_slice.times.calendar}, but "
            f"{first.file.label} has {first.times.calendar}. Put them in separate datasets."
        )


def _group_into_series(
    sources: dict[str, list[SourceSlice]], selection: Selection
) -> tuple[SeriesSettings, list[Correction]]:
    """Channels share a series if they have the same sources, method and `accumulate` setting."""
    groups: dict[tuple[tuple[SourceSlice, ...], str | None, str | None], list[str]] = {}
    for channel, source_slices in sources.items():
        setting = _accumulate_setting(channel, source_slices, selection)
        first = source_slices[0]
        method = stated_method(first.piece, first.channel_index(channel))
        groups.setdefault((tuple(source_slices), setting, method), []).append(channel)
    settings = {}
    corrections = []
    for (shared_sources, setting, _), channels in groups.items():
        series = SourceSeries.of(channels, list(shared_sources))
        restamped = stamped_alike(series) if setting == "unset" else series
        if restamped is not series:
            cause = f"{channels[0]!r} has its time at the same place in each period, in all files"
            corrections.append(Correction(shared_sources[0].file.label, cause))
        settings[restamped] = setting
    return settings, corrections


def _accumulate_setting(
    channel: str, sources: list[SourceSlice], selection: Selection
) -> str | None:
    """A channel's `accumulation_setting`. What is marked as over a period is at least "unset"."""
    for source in sources:
        index = source.channel_index(channel)
        setting = accumulation_setting(source.piece, source.names, index, selection)
        if setting:
            return setting
        is_marked = stated_method(source.piece, index) is not None
        if is_marked and not accumulate_entry(source.names, index, selection):
            return "unset"
    return None


def _placements(timeline: Timeline, channels: list[str]) -> Iterator[SlicePlacement]:
    """A placement for each source of each series, and for each sign of its terms."""
    store_index = {name: channels.index(name) for name in channels}
    for series, terms in timeline.terms.items():
        for sign in np.unique(terms.signs).tolist():
            has_sign = terms.signs == sign
            frames = terms.frames[has_sign]
            weights = None if terms.weights is None else terms.weights[has_sign]
            for source, positions in series.by_source(terms.time_indices[has_sign]):
                pairs = [
                    (store_index[name], source.channel_index(name)) for name in series.channels
                ]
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
