"""Finding fields that are copies of earlier ones, in a channel where that is no habit."""

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory
from wx_assets.pipeline.audit.habits import Habits, Mask
from wx_catalog.times import spans

_NO_FRAME = -1
_MIN_FIELDS = 7  # With fewer, there is no telling whether a channel often repeats.


def repeated_frames(hashes: NDArray[np.uint64]) -> Mask:
    """Mark the frames whose hash an earlier one has too."""
    return _first_equal_frame(hashes, np.ones(len(hashes), bool)) != _NO_FRAME


def find_repeats(
    history: ChannelHistory, among: Mask, habits: Habits, points: int, whole_frame_repeats: Mask
) -> list[tuple[int, int, int]]:
    """Find runs of copied fields: the first frame, the last, and the frame that the first copies.

    A channel that often repeats, as a monthly climatology does, counts only where all do.
    """
    originals = _first_equal_frame(history.hash, among)
    repeated = originals != _NO_FRAME
    if not repeated.any():
        return []
    if 3 * repeated.sum() > among.sum() or among.sum() < _MIN_FIELDS:
        repeated &= whole_frame_repeats
    held = among & np.insert(np.diff(history.hash) == 0, 0, False)  # Equal to the field before.
    if _stands_still_by_nature(held, among, habits):
        repeated &= ~held
        if habits.is_bounded:  # Each summer, only the glaciers are left.
            repeated &= originals != np.bincount(originals[originals != _NO_FRAME]).argmax()
    if habits.is_bounded:
        repeated &= ~habits.plain_fields(points)
    return [(first, last, int(originals[first])) for first, last in spans(repeated)]


def _stands_still_by_nature(held: Mask, among: Mask, habits: Habits) -> bool:
    """Whether it is like snow between two falls, a total at night, or a daily sea temperature."""
    if not held.any():
        return False
    share = held.sum() / among.sum()
    if habits.only_grows:
        return True
    if len(spans(held)) < 3:
        is_local = habits.is_in_small_region or habits.is_ever_uniform
        return habits.is_bounded and habits.creeps and (share >= 0.1 or is_local)
    signs = [habits.is_bounded, habits.creeps, share >= 0.05]
    return sum(signs) >= 2


def _first_equal_frame(hashes: NDArray[np.uint64], among: Mask) -> NDArray[np.int64]:
    """For each frame, the first earlier one with the same hash, or `_NO_FRAME`."""
    originals = np.full(len(hashes), _NO_FRAME)
    frames = np.flatnonzero(among)
    all_differ = np.diff(np.sort(hashes[frames])).all()
    if not all_differ:
        _, first_of_group, group = np.unique(hashes[frames], return_index=True, return_inverse=True)
        earliest = frames[first_of_group][group]
        originals[frames] = np.where(earliest == frames, _NO_FRAME, earliest)
    return originals
