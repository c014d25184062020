"""Applying a dataset's settings to one piece of a file: which channels and times are wanted.

The settings themselves are in `config.selection`, and `spatial_subset` chooses the grid points.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in, stamp_limits
from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions
from wx_assets.sources.model.periods import stated_method, stated_periods
from wx_assets.sources.model.protocol import Piece
from wx_assets.sources.model.quantities import has_name_of_sum
from wx_catalog.channels import variable_and_level
from wx_catalog.times import DAY, TimeAxis

_LONGEST_PERIOD = 31 * DAY


@dataclass(frozen=True)
class ChannelNames:
    """The names of a piece's variable and channels in the dataset, which is after `rename`."""

    variable: str
    channels: list[str]
    levels: list[float] | None  # Of each channel.

    @classmethod
    def of(cls, piece: Piece, rename: Mapping[str, str]) -> "ChannelNames":
        """Apply `rename`. Renaming `z` renames `z_500` too, unless that has an entry itself."""
        variable = rename.get(piece.name, piece.name)
        channels = []
        for name in piece.channels:
            if name in rename:
                channels.append(rename[name])
            elif piece.levels:
                channels.append(variable + name.removeprefix(piece.name))
            else:
                channels.append(name)
        return cls(variable, channels, piece.levels)

    def among(self, chosen: list[str] | None, levels: list[float] | None) -> list[int]:
        """The indices of the channels that a list of names and the setting `levels` choose.

        A channel is chosen by its own name, or by its variable's if it is on one of the `levels`.
        None in place of the names chooses every variable.
        """
        is_variable_chosen = chosen is None or (self.levels is not None and self.variable in chosen)
        names = chosen or ()
        is_on_level = self._are_on(levels)
        indices = []
        for index, name in enumerate(self.channels):
            if name in names or (is_variable_chosen and is_on_level[index]):
                indices.append(index)
        return indices

    def static(self, piece: Piece, selection: Selection) -> list[int]:
        """The indices of the channels that the dataset takes as static fields.

        A channel that has times is static only by its own name: `z` does not choose `z_500`.
        """
        if piece.times is None:
            return self.among(selection.static, selection.levels)
        names = selection.static or ()
        return [index for index, name in enumerate(self.channels) if name in names]

    def needed(self, piece: Piece, selection: Selection) -> list[int]:
        """The indices of the channels that a build may read, for themselves or for others."""
        needed = set(self.among(selection.named_channels, selection.levels))
        needed.update(self.used_by_formulas(selection))
        if selection.regrid:  # A component may be the partner of one that is chosen.
            needed.update(filter(piece.component, range(len(self.channels))))
        return sorted(needed)

    def used_by_formulas(self, selection: Selection) -> list[int]:
        """The indices of the channels that `derive` names, or whose variable it names."""
        inputs = dict.fromkeys(selection.formula_inputs, "used")
        indices = range(len(self.channels)) if inputs else ()
        return [index for index in indices if entry_for(inputs, self, index)]

    def _are_on(self, levels: list[float] | None) -> list[bool]:
        """For each channel. Levels are the same if they agree to the six digits of their names."""
        if not levels or not self.levels:
            return [True] * len(self.channels)
        wanted = {f"{level:g}" for level in levels}
        return [level in levels or f"{level:g}" in wanted for level in self.levels]


def accumulate_entry(names: ChannelNames, channel: int, selection: Selection) -> str | None:
    """What `accumulate` in wx.yaml says of a channel, or else of its variable."""
    entries = selection.accumulate
    return entries.get(names.channels[channel]) or entries.get(names.variable)


def entry_for(entries: Mapping[str, str], names: ChannelNames, channel: int) -> str | None:
    """What a setting such as `convert` or `hold` says of a channel, or else of its variable."""
    name = names.channels[channel]
    variable = names.variable if names.levels else variable_and_level(name)[0]
    return entries.get(name) or entries.get(variable)


def accumulation_setting(
    piece: Piece, names: ChannelNames, channel: int, selection: Selection
) -> str | None:
    """How a channel is to be accumulated over each time step, or None if it is only sampled.

    This is its entry in `accumulate`, or its variable's. It is "unset" for a sum, a mean or an
    extreme that has no entry, although `step` may drop some of its times.
    """
    entry = accumulate_entry(names, channel, selection)
    if entry:
        return None if entry == "sample" else entry
    if not selection.step:
        return None
    if piece.sums_from is not None:
        return "unset"
    periods = stated_periods(piece, channel)
    if periods is not None:
        return None if (periods.lengths == seconds_in(selection.step)).all() else "unset"
    return "unset" if method_over_time(piece, channel) else None


def method_over_time(piece: Piece, channel: int) -> str | None:
    """A channel's statistic over time, such as "sum", by what its file says or by its name."""
    method = stated_method(piece, channel)
    if method:
        return method
    file_names = {piece.name, piece.channels[channel]}
    is_sum = any(has_name_of_sum(name, piece.units[channel]) for name in file_names)
    return "sum" if is_sum else None


def lead_in(selection: Selection) -> int:
    """How many seconds before `period` its first accumulation may begin."""
    return seconds_in(selection.step) if selection.step else _LONGEST_PERIOD


def seconds_needed_before(
    piece: Piece, names: ChannelNames, channels: list[int], selection: Selection
) -> int:
    """How long before `period` a build may read these channels, at any of their times.

    It is 0 for channels that are only sampled, and so are read at the dataset's times alone.
    """
    limits = [entry_for(selection.hold, names, channel) for channel in channels]
    # A value over a period is held from that period's end, which may be a month after its time.
    held_after = _LONGEST_PERIOD if piece.periods or piece.sums_from else 0
    seconds = [seconds_in(limit) + held_after for limit in limits if limit]
    is_sum = any(accumulation_setting(piece, names, channel, selection) for channel in channels)
    summed = {variable_and_level(name)[0] for name in selection.accumulate} | {
        *selection.accumulate
    }
    is_input = not set(channels).isdisjoint(names.used_by_formulas(selection))
    if is_sum or (is_input and not summed.isdisjoint(selection.derive)):
        return lead_in(selection) + max(seconds, default=0)
    return max(seconds, default=0)


def shifted(seconds: Any, options: ReadOptions) -> NDArray[np.int64]:
    """A file's times, in seconds since 1970, moved by its source's `shift_hours`."""
    seconds = np.asarray(seconds, np.int64)
    if not options.shift_hours:
        return seconds
    return seconds + round(3600 * options.shift_hours)


def in_period(times: TimeAxis, selection: Selection, before: int = 0) -> NDArray[np.bool_]:
    """Which times lie in the dataset's `period`, or at most `before` seconds ahead of it."""
    if selection.period is None or not len(times):
        return np.ones(len(times), bool)
    first, last = stamp_limits(*selection.period)
    later = TimeAxis(times.seconds + before, times.calendar) if before else times
    return (first <= later.stamps) & (times.stamps <= last)


def on_step(seconds: NDArray[np.int64], selection: Selection) -> NDArray[np.bool_]:
    """Which times the setting `step` keeps.

    Steps count from midnight on 1 January 1970, so that new data never shifts them. Times that do
    not meet that count, such as half past, keep the earliest of their usual offsets from it: those
    that are at least half as common as the commonest.
    """
    if selection.step is None or not len(seconds):
        return np.ones(len(seconds), bool)
    offsets = seconds % seconds_in(selection.step)
    distinct, counts = np.unique(offsets, return_counts=True)
    usual_offsets = distinct[2 * counts >= counts.max()]
    return offsets == usual_offsets[0]


def may_be_read(times: TimeAxis, selection: Selection, seconds_before: int) -> NDArray[np.bool_]:
    """Which of a piece's times a build may need, given its `seconds_needed_before`."""
    if seconds_before:
        return in_period(times, selection, seconds_before)
    wanted = in_period(times, selection)
    if selection.step and seconds_in(selection.step) % max(times.step.length, 1) == 0:
        wanted[wanted] = on_step(times.seconds[wanted], selection)
    return wanted
