"""Where each supply's fields go in the store, or why the files do not fit together."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.assembly.channels import check_one_kind, choose_channels, one_unit
from wx_assets.build.assembly.series import Indices, Overlap, Series
from wx_assets.build.assembly.supply import Supply
from wx_assets.build.assembly.survey import Survey
from wx_assets.build.assembly.timeline import Timeline, timeline
from wx_assets.config.selection import Selection
from wx_assets.sources.choice import in_period, lead_in, sum_setting
from wx_assets.sources.limits import check_frame
from wx_assets.sources.orientation import same_grid
from wx_training.artifacts.grid import Grid
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a supply's steps, and those of its channels that are wanted, go in the store."""

    supply: Supply
    frames: NDArray[np.intp]  # The store's frame for each of the supply's steps.
    channels: dict[int, int]  # From the store's channel, ascending, to the supply's.
    sign: int  # 1 or -1 where several steps add up to a frame, else 0.


@dataclass(frozen=True)
class Assembly:
    channels: list[str]
    units: list[str]
    times: TimeAxis
    grid: Grid
    placements: list[Placement]
    overlaps: list[Overlap]
    source_channels: list[str]  # Chosen or not, in the source's order.
    notes: list[str]


def assemble(survey: Survey, selection: Selection) -> Assembly:
    channels, known = choose_channels(survey, selection)
    givers = givers_of(survey, channels, selection)
    first = givers[channels[0]][0]
    for supply in dict.fromkeys(supply for own in givers.values() for supply in own):
        _check_alike(supply, first)
    grid = first.window.grid
    check_frame(len(channels), grid.shape, f"{first.file.label}: ")
    for name in channels:
        check_one_kind(name, givers[name])
    units = [one_unit(name, givers[name]) for name in channels]
    line = timeline(series_of(givers, selection), selection)
    overlaps = [each for series, terms in line.terms for each in series.overlaps(terms.times)]
    placements, notes = _placements(line, channels), [f"{note}." for note in first.window.notes]
    return Assembly(
        channels, units, line.times, grid, placements, overlaps, known, notes + line.notes
    )


def givers_of(survey: Survey, channels: list[str], selection: Selection) -> dict[str, list[Supply]]:
    """Files that lie outside the period count for nothing."""
    givers: dict[str, list[Supply]] = {name: [] for name in channels}
    for supply in survey.supplies:
        names = supply.names
        own = {name: at for at, name in enumerate(names.channels) if name in givers}
        is_sum = any(sum_setting(supply.piece, names, at, selection) for at in own.values())
        if own and in_period(supply.times, selection, lead_in(selection) * is_sum).any():
            for name, at in own.items():
                if names.channels.index(name) != at:
                    raise WxError(
                        f"{supply.file.label}: has two channels named {name!r}. Rename one."
                    )
                givers[name].append(supply)
    for name, own_givers in givers.items():
        if not own_givers:
            raise WxError(_none_in_period(name, survey))
    return givers


def series_of(
    givers: dict[str, list[Supply]], selection: Selection
) -> list[tuple[Series, str | None]]:
    """Each with what `accumulate` says of its channels."""
    alike: dict[tuple[tuple[Supply, ...], str | None], list[str]] = {}
    for name, own in givers.items():
        each = (sum_setting(s.piece, s.names, s.names.channels.index(name), selection) for s in own)
        alike.setdefault((tuple(own), next(filter(None, each), None)), []).append(name)
    return [(Series.of(names, list(own)), how) for (own, how), names in alike.items()]


def _none_in_period(channel: str, survey: Survey) -> str:
    own = [supply for supply in survey.supplies if channel in supply.names.channels]
    seconds = np.sort(np.concatenate([supply.times.seconds for supply in own]))
    times = TimeAxis(seconds, own[0].times.calendar)
    span = f" It runs from {times.span(0, len(times) - 1)}." if len(times) else ""
    return f"{own[0].file.label}: has no {channel!r} in the period.{span} Check `period`."


def _check_alike(supply: Supply, first: Supply) -> None:
    if not same_grid(grid := supply.window.grid, first.window.grid):
        raise WxError(
            f"{supply.file.label}: the grid of {supply.piece.name!r} is {grid}, but "
            f"{first.file.label} has {first.piece.name!r} on {first.window.grid}. Remove one of "
            "them, or set `region` in wx.yaml to the points they share, or `channels` or `period` "
            "to what lies on one grid."
        )
    if supply.times.calendar != first.times.calendar:
        raise WxError(
            f"{supply.file.label}: the calendar is {supply.times.calendar}, but "
            f"{first.file.label} has {first.times.calendar}. Put them in separate datasets."
        )


def _placements(line: Timeline, channels: list[str]) -> list[Placement]:
    """Channels that take the same steps of one piece share a placement, and so their reads."""
    found: dict[object, Placement] = {}
    for supply, frames, sign, names in _shares(line):
        key = id(supply.piece), supply.steps.tobytes(), frames.tobytes(), sign
        placement = found.setdefault(key, Placement(supply, frames, {}, sign))
        own = placement.channels | {
            channels.index(n): supply.names.channels.index(n) for n in names
        }
        found[key] = Placement(placement.supply, frames, dict(sorted(own.items())), sign)
    return list(found.values())


def _shares(line: Timeline) -> Iterator[tuple[Supply, Indices, int, list[str]]]:
    for series, terms in line.terms:
        for sign in np.unique(terms.signs).tolist():
            frames, times = terms.frames[terms.signs == sign], terms.times[terms.signs == sign]
            for supply, own in series.by_giver(times):
                yield supply, frames[own], sign, series.channels
