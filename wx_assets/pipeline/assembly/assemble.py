"""Where each supply's fields go in the store, or why the files do not fit together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.channels import check_one_kind, choose_channels, one_unit
from wx_assets.pipeline.assembly.series import Indices, Overlap, SourceSeries
from wx_assets.pipeline.assembly.timeline import Timeline, timeline
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.limits import check_frame
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.selection import in_period, lead_in, sum_setting
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.times import TimeAxis


@dataclass(frozen=True, eq=False)
class SlicePlacement:
    """Where a supply's steps, and those of its channels that are wanted, go in the store."""

    source_slice: SourceSlice
    frames: NDArray[np.intp]  # The store's frame for each of the supply's steps.
    channels: dict[int, int]  # From the store's channel, ascending, to the supply's.
    sign: int  # 1 or -1 where several steps add up to a frame, else 0.


@dataclass(frozen=True)
class Assembly:
    channels: list[str]
    units: list[str]
    times: TimeAxis
    grid: Grid
    placements: list[SlicePlacement]
    overlaps: list[Overlap]
    source_channels: list[str]  # Chosen or not, in the source's order.
    notes: list[str]


def assemble(inventory: SourceInventory, selection: Selection) -> Assembly:
    channels, known = choose_channels(inventory, selection)
    sources = sources_of(inventory, channels, selection)
    first = sources[channels[0]][0]
    for source_slice in dict.fromkeys(
        source_slice for own in sources.values() for source_slice in own
    ):
        _check_alike(source_slice, first)
    grid = first.subset.grid
    check_frame(len(channels), grid.shape, f"{first.file.label}: ")
    for name in channels:
        check_one_kind(name, sources[name])
    units = [one_unit(name, sources[name]) for name in channels]
    line = timeline(series_of(sources, selection), selection)
    overlaps = [each for series, terms in line.terms for each in series.overlaps(terms.times)]
    placements, notes = _placements(line, channels), [f"{note}." for note in first.subset.notes]
    return Assembly(
        channels, units, line.times, grid, placements, overlaps, known, notes + line.notes
    )


def sources_of(
    inventory: SourceInventory, channels: list[str], selection: Selection
) -> dict[str, list[SourceSlice]]:
    """Files that lie outside the period count for nothing."""
    sources: dict[str, list[SourceSlice]] = {name: [] for name in channels}
    for source_slice in inventory.source_slices:
        names = source_slice.names
        own = {name: at for at, name in enumerate(names.channels) if name in sources}
        is_sum = any(sum_setting(source_slice.piece, names, at, selection) for at in own.values())
        if own and in_period(source_slice.times, selection, lead_in(selection) * is_sum).any():
            for name, at in own.items():
                if names.channels.index(name) != at:
                    raise WxError(
                        f"{source_slice.file.label}: has two channels named {name!r}. Rename one."
                    )
                sources[name].append(source_slice)
    for name, own_givers in sources.items():
        if not own_givers:
            raise WxError(_none_in_period(name, inventory))
    return sources


def series_of(
    sources: dict[str, list[SourceSlice]], selection: Selection
) -> list[tuple[SourceSeries, str | None]]:
    """Each with what `accumulate` says of its channels."""
    alike: dict[tuple[tuple[SourceSlice, ...], str | None], list[str]] = {}
    for name, own in sources.items():
        each = (sum_setting(s.piece, s.names, s.names.channels.index(name), selection) for s in own)
        alike.setdefault((tuple(own), next(filter(None, each), None)), []).append(name)
    return [(SourceSeries.of(names, list(own)), how) for (own, how), names in alike.items()]


def _none_in_period(channel: str, inventory: SourceInventory) -> str:
    own = [
        source_slice
        for source_slice in inventory.source_slices
        if channel in source_slice.names.channels
    ]
    seconds = np.sort(np.concatenate([source_slice.times.seconds for source_slice in own]))
    times = TimeAxis(seconds, own[0].times.calendar)
    span = f" It runs from {times.span(0, len(times) - 1)}." if len(times) else ""
    return f"{own[0].file.label}: has no {channel!r} in the period.{span} Check `period`."


def _check_alike(source_slice: SourceSlice, first: SourceSlice) -> None:
    if not same_grid(grid := source_slice.subset.grid, first.subset.grid):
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


def _placements(line: Timeline, channels: list[str]) -> list[SlicePlacement]:
    """Channels that take the same steps of one piece share a placement, and so their reads."""
    found: dict[object, SlicePlacement] = {}
    for source_slice, frames, sign, names in _shares(line):
        key = id(source_slice.piece), source_slice.steps.tobytes(), frames.tobytes(), sign
        placement = found.setdefault(key, SlicePlacement(source_slice, frames, {}, sign))
        own = placement.channels | {
            channels.index(n): source_slice.names.channels.index(n) for n in names
        }
        found[key] = SlicePlacement(placement.source_slice, frames, dict(sorted(own.items())), sign)
    return list(found.values())


def _shares(line: Timeline) -> Iterator[tuple[SourceSlice, Indices, int, list[str]]]:
    for series, terms in line.terms:
        for sign in np.unique(terms.signs).tolist():
            frames, times = terms.frames[terms.signs == sign], terms.times[terms.signs == sign]
            for source_slice, own in series.by_giver(times):
                yield source_slice, frames[own], sign, series.channels
