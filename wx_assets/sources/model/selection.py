"""Which channels and times of a piece a dataset's settings ask for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in, stamp_limits
from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.protocol import Piece
from wx_catalog.times import DAY, TimeAxis

# Accumulated fields of ECMWF's and NCEP's, which many files do not mark as such.
_SUMS = re.compile(
    r"tp|a?cp|apcp|lspf?|[lc]?sf|es?|pev|s{0,2}ro|smlt|tisr|[fc]dir|uvb|ewss|nsss|[lm]gws|bld|gwd"
    r"|[st][st]rd?c?|s[sl]hf|evaporation|potential_evaporation|snowmelt|(\w+_)?(snowfall|runoff)"
    r"|(total|convective|large_scale)_precipitation(_\d+hr)?|surface_(latent|sensible)_heat_flux"
    r"|(surface|top|toa)_(net_|incident_)?(solar|thermal)_radiation\w*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ChannelNames:
    """A piece's variable and channels as the dataset calls them."""

    variable: str
    channels: list[str]
    levels: list[float] | None

    @classmethod
    def of(cls, piece: Piece, rename: Mapping[str, str]) -> "ChannelNames":
        variable = rename.get(piece.name, piece.name)
        channels = [
            rename.get(name, variable + name.removeprefix(piece.name) if piece.levels else name)
            for name in piece.channels
        ]
        return cls(variable, channels, piece.levels)

    def among(self, chosen: list[str] | None, levels: list[float] | None) -> list[int]:
        """The channels that are named, or whose variable is, on one of the levels."""
        whole = chosen is None or (self.levels is not None and self.variable in chosen)
        return [
            at
            for at, name in enumerate(self.channels)
            if name in (chosen or ())
            or (whole and (not levels or not self.levels or round(self.levels[at], 4) in levels))
        ]

    def static(self, piece: Piece, selection: Selection) -> list[int]:
        """A channel that has times is static only by its own name: `z` is not `z_500`."""
        if piece.times is None:
            return self.among(selection.static, selection.levels)
        return [at for at, name in enumerate(self.channels) if name in (selection.static or ())]


def sum_setting(piece: Piece, names: ChannelNames, at: int, selection: Selection) -> str | None:
    """What `accumulate` says of a channel; else "unset" for a sum that `step` may thin out."""
    for name in (names.channels[at], names.variable):
        if name in selection.accumulate:
            return None if (how := selection.accumulate[name]) == "sample" else how
    return "unset" if selection.step and is_known_sum(piece, at) else None


def is_known_sum(piece: Piece, at: int) -> bool:
    names = piece.name, piece.channels[at]
    return piece.sums_from is not None or any(map(_SUMS.fullmatch, names))


def lead_in(selection: Selection) -> int:
    """The seconds before a period that its first sum may reach back."""
    return seconds_in(selection.step) if selection.step else 31 * DAY


def shifted(seconds: Any, options: ReadOptions) -> NDArray[np.int64]:
    seconds = np.asarray(seconds, np.int64)
    return seconds + round(3600 * options.shift_hours) if options.shift_hours else seconds


def in_period(times: TimeAxis, selection: Selection, before: int = 0) -> NDArray[np.bool_]:
    """So many seconds `before` the period count too."""
    if selection.period is None or not len(times):
        return np.ones(len(times), bool)
    first, last = stamp_limits(*selection.period)
    later = TimeAxis(times.seconds + before, times.calendar) if before else times
    return (first <= later.stamps) & (times.stamps <= last)


def on_step(seconds: NDArray[np.int64], selection: Selection) -> NDArray[np.bool_]:
    """Steps count from midnight on 1 January 1970, so that new data never shifts them.

    Times that do not meet that count, such as half past, keep their earliest usual offset.
    """
    if selection.step is None or not len(seconds):
        return np.ones(len(seconds), bool)
    offsets = seconds % seconds_in(selection.step)
    distinct, counts = np.unique(offsets, return_counts=True)
    return offsets == distinct[2 * counts >= counts.max()][0]


def may_be_read(times: TimeAxis, selection: Selection, *, is_sum: bool) -> NDArray[np.bool_]:
    if is_sum:
        return in_period(times, selection, lead_in(selection))
    wanted = in_period(times, selection)
    if selection.step and seconds_in(selection.step) % max(times.step[0], 1) == 0:
        wanted[wanted] = on_step(times.seconds[wanted], selection)
    return wanted
