"""Which channels and times of a piece a dataset's settings ask for."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in, stamp_limits
from wx_assets.config.selection import Selection
from wx_assets.sources.protocol import Piece
from wx_training.artifacts.times import DAY, TimeAxis

# ECMWF's accumulated fields, which its older files do not mark as such.
_SUMS = {
    *("tp", "cp", "lsp", "sf", "e", "pev", "ro", "sro", "ssro", "smlt", "tisr", "fdir"),
    *("ssr", "str", "tsr", "ttr", "ssrd", "strd", "sshf", "slhf", "total_precipitation"),
}


@dataclass(frozen=True)
class Names:
    """A piece's variable and channels as the dataset calls them."""

    variable: str
    channels: list[str]
    levels: list[float] | None

    @classmethod
    def of(cls, piece: Piece, rename: Mapping[str, str]) -> "Names":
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
        """A field that has times is static only if it is named so."""
        if selection.static is None and piece.times is not None:
            return []
        return self.among(selection.static, selection.levels)


def sum_setting(piece: Piece, names: Names, at: int, selection: Selection) -> str | None:
    """What `accumulate` says of a channel; else "unset" for a sum that `step` may thin out."""
    for name in (names.channels[at], names.variable):
        if name in selection.accumulate:
            return None if (how := selection.accumulate[name]) == "sample" else how
    return "unset" if selection.step and is_known_sum(piece, piece.channels[at]) else None


def is_known_sum(piece: Piece, channel: str) -> bool:
    return piece.sums_from is not None or channel in _SUMS or piece.name in _SUMS


def lead_in(selection: Selection) -> int:
    """The seconds before a period that its first sum may reach back."""
    return seconds_in(selection.step) if selection.step else 31 * DAY


def in_period(times: TimeAxis, selection: Selection, before: int = 0) -> NDArray[np.bool_]:
    """So many seconds `before` the period count too."""
    if selection.period is None or not len(times):
        return np.ones(len(times), bool)
    first, last = stamp_limits(*selection.period)
    later = TimeAxis(times.seconds + before, times.calendar) if before else times
    return (first <= later.stamps) & (times.stamps <= last)


def on_step(seconds: NDArray[np.int64], selection: Selection) -> NDArray[np.bool_]:
    """Steps count from midnight on 1 January 1970, so that new data never shifts them.

    Times that never meet that count, such as half past each hour, keep their offset.
    """
    if selection.step is None or not len(seconds):
        return np.ones(len(seconds), bool)
    offsets = seconds % seconds_in(selection.step)
    return offsets == offsets.min()


def may_be_read(times: TimeAxis, selection: Selection, *, is_sum: bool) -> NDArray[np.bool_]:
    if is_sum:
        return in_period(times, selection, lead_in(selection))
    wanted = in_period(times, selection)
    wanted[wanted] = on_step(times.seconds[wanted], selection)
    return wanted
