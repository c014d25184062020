"""Fitting the pieces of many files into one array, or saying why they do not fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.store.survey import Supply, Survey
from wx_assets.sources.orientation import same_grid
from wx_training.artifacts.channels import channel_indices
from wx_training.artifacts.grid import Grid
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a supply's steps, and those of its channels that are wanted, go in the store."""

    supply: Supply
    frames: NDArray[np.intp]  # The store's frame for each of the supply's steps.
    channels: dict[int, int]  # From the store's channel, ascending, to the supply's.


@dataclass(frozen=True)
class Assembly:
    channels: list[str]
    units: list[str]
    times: TimeAxis
    grid: Grid
    placements: list[Placement]
    source_channels: list[str]  # Chosen or not, in the source's order.


def assemble(survey: Survey, wanted: Sequence[str | int] | None) -> Assembly:
    known = list(dict.fromkeys(name for supply in survey.supplies for name in supply.channels))
    channels = _choose_channels(survey, known, wanted)
    supplies = [supply for supply in survey.supplies if set(supply.channels) & set(channels)]
    for supply in supplies:
        _check_alike(supply, supplies[0])
    seconds = np.unique(np.concatenate([supply.times.seconds for supply in supplies]))
    times = TimeAxis(seconds, supplies[0].times.calendar)
    placements = [_place(supply, channels, times) for supply in supplies]
    units = []
    for index, channel in enumerate(channels):
        givers = [each for each in placements if index in each.channels]
        _check_covered_once(channel, givers, placements, times)
        units.append(_one_unit(channel, index, givers))
    return Assembly(channels, units, times, supplies[0].orientation.grid, placements, known)


def _choose_channels(
    survey: Survey, known: list[str], wanted: Sequence[str | int] | None
) -> list[str]:
    named = [name for name in wanted or () if isinstance(name, str)]
    everything = wanted is None or len(named) < len(wanted)  # Indices count every variable.
    refusals = [
        f"{label}: cannot take {variable!r}, because {cause}. "
        "Correct the file, or list the other variables by name under `channels`."
        for label, variable, cause in survey.refused
        if everything or any(re.fullmatch(rf"{re.escape(variable)}(_[\d.]+)?", n) for n in named)
    ]
    if refusals:
        raise WxError("\n".join(refusals))
    if not known:
        raise WxError("The source's files hold no time steps. Check `source` in wx.yaml.")
    try:
        return [known[index] for index in channel_indices(known, wanted)]
    except WxError as error:
        raise WxError(f"`channels` in wx.yaml does not fit the source. {error}") from None


def _check_alike(supply: Supply, first: Supply) -> None:
    grid, first_grid = supply.orientation.grid, first.orientation.grid
    if grid is not first_grid and not same_grid(grid, first_grid):
        raise WxError(
            f"{supply.file.label}: the grid of {supply.piece!r} is {grid}, but "
            f"{first.file.label} has {first.piece!r} on {first_grid}. "
            "Remove one of the files, or set `channels` to variables on one grid."
        )
    if supply.times.calendar != first.times.calendar:
        raise WxError(
            f"{supply.file.label}: the calendar is {supply.times.calendar}, but "
            f"{first.file.label} has {first.times.calendar}. Put them in separate datasets."
        )


def _place(supply: Supply, channels: list[str], times: TimeAxis) -> Placement:
    taken = {at: name for at, name in enumerate(channels) if name in supply.channels}
    for name in taken.values():
        if supply.channels.count(name) > 1:
            raise WxError(f"{supply.file.label}: has two channels named {name!r}. Rename one.")
    frames = np.searchsorted(times.seconds, supply.times.seconds)
    return Placement(supply, frames, {at: supply.channels.index(n) for at, n in taken.items()})


def _check_covered_once(
    channel: str, givers: list[Placement], everyone: list[Placement], times: TimeAxis
) -> None:
    counts = np.bincount(np.concatenate([each.frames for each in givers]), minlength=len(times))
    if counts.max() > 1:
        frame = int((counts > 1).argmax())
        labels = [each.supply.file.label for each in givers if frame in each.frames]
        raise WxError(
            f"{' and '.join(labels)}: {channel!r} at {times.iso(frame)} is given twice. "
            "Remove one copy, or narrow `source` to leave it out."
        )
    if counts.min() == 0:
        frame = int(counts.argmin())
        other = next(each for each in everyone if frame in each.frames).supply
        raise WxError(
            f"{other.file.label}: has {other.piece!r} at {times.iso(frame)}, but no file has "
            f"{channel!r} then ({givers[0].supply.file.label} has it at other times). "
            "Add the missing file, or set `channels` to those that every time has."
        )


def _one_unit(channel: str, index: int, givers: list[Placement]) -> str:
    spellings: dict[str, tuple[str, str]] = {}
    for each in givers:
        if unit := each.supply.units[each.channels[index]]:
            spellings.setdefault(re.sub(r"[\s*^]", "", unit), (unit, each.supply.file.label))
    found = list(spellings.values())
    if len(found) > 1:
        (unit, label), (other_unit, other_label) = found[:2]
        raise WxError(
            f"{other_label}: {channel!r} is in {other_unit!r}, but {label} has it in {unit!r}. "
            "Convert one of them, or move it out of the source."
        )
    return found[0][0] if found else ""
