"""Cutting frames into the calendar blocks by which statistics are summarized and cached.

A block is a month, or for data with few steps a quarter or a year. Blocks follow the calendar and
not the shards, so no statistic depends on what else the store holds.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from wx_catalog.hashing import array_digest
from wx_catalog.times import DAY, TimeAxis

Frames = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class CalendarBlock:
    """Some or all frames of a month, a quarter or a year."""

    frames: Frames
    # For each stride, the frames at which a change ends. It may start in an earlier block.
    change_ends: dict[int, Frames]

    def first(self, count: int) -> "CalendarBlock":
        """The block as it was when it had only so many frames."""
        last = self.frames[count - 1]
        change_ends = {stride: ends[ends <= last] for stride, ends in self.change_ends.items()}
        return replace(self, frames=self.frames[:count], change_ends=change_ends)

    def earlier_frames(self, frames: Frames) -> Frames:
        """The earlier frames at which the changes start that end in a stretch of its frames."""
        starts = [
            ends[(ends >= frames[0]) & (ends <= frames[-1])] - stride
            for stride, ends in self.change_ends.items()
        ]
        all_starts = np.unique(np.concatenate([frames[:0], *starts]))
        return all_starts[all_starts < frames[0]]

    def content_hash(self, hashes: NDArray[np.uint64]) -> str:
        """Hash its values, where its changes end, and the values at which they start.

        `hashes` has one for each frame of the store.
        """
        relative_ends = [ends - self.frames[0] for ends in self.change_ends.values()]
        starts = [hashes[ends - stride] for stride, ends in self.change_ends.items()]
        return array_digest(hashes[self.frames], *relative_ends, *starts)


def cut_into_blocks(
    times: TimeAxis, frames: Frames, change_starts: dict[int, Frames]
) -> list[CalendarBlock]:
    """Cut ascending frames by the calendar. `change_starts` are by the stride of the changes."""
    ends_a_change = {}
    for stride, starts in change_starts.items():
        ends_a_change[stride] = np.zeros(len(times), bool)
        ends_a_change[stride][starts + stride] = True
    block_numbers = times.months[frames] // _months_in_block(times)
    blocks = []
    for own in np.split(frames, np.flatnonzero(np.diff(block_numbers)) + 1):
        change_ends = {stride: own[is_end[own]] for stride, is_end in ends_a_change.items()}
        blocks.append(CalendarBlock(own, change_ends))
    return blocks


def whole_blocks(times: TimeAxis, strides: list[int]) -> list[CalendarBlock]:
    """The blocks of a split that has every frame. Any other split shares all but its edges."""
    frames = np.arange(len(times))
    gaps_before = np.concatenate([[0], np.cumsum(~times.joined)])
    change_starts = {}
    for stride in strides:
        starts = frames[:-stride]
        change_starts[stride] = starts[gaps_before[starts] == gaps_before[starts + stride]]
    return cut_into_blocks(times, frames, change_starts)


def _months_in_block(times: TimeAxis) -> int:
    """Enough steps that a block's map of sums is small beside them."""
    step, unit = times.step
    if unit == "months" or step > DAY:
        return 12
    return 3 if step > DAY // 3 else 1
