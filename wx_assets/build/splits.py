"""Deciding which split each frame is in."""

from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.origins import Origins
from wx_assets.config.dates import Period, stamp_limits
from wx_assets.config.splits import DateRange, RandomSplits, show_range
from wx_assets.sources.sidecar import SPLIT_FOLDERS
from wx_training.artifacts.manifest import digest
from wx_training.artifacts.times import TimeAxis
from wx_training.errors import WxError

Members = dict[str, NDArray[np.bool_]]

_LEAST_TO_SPLIT = 100


def assign(
    splits: RandomSplits | dict[str, list[DateRange]] | None, times: TimeAxis, origins: Origins
) -> tuple[Members, list[str]]:
    """Each split's frames as a mask, and what the user should be told."""
    if isinstance(splits, RandomSplits):
        return _at_random(splits, times), []
    if splits is not None:
        return {name: _within(name, ranges, times) for name, ranges in splits.items()}, []
    if members := _by_folder(times, origins):
        return members, []
    return _hold_out_end(times)


def _within(name: str, ranges: list[DateRange], times: TimeAxis) -> NDArray[np.bool_]:
    inside = np.zeros(len(times), bool)
    for pair in ranges:
        for end in filter(None, pair):
            if not Period.parse(end).exists_in(times.calendar):
                raise WxError(
                    f"Split {name!r} has the range {show_range(pair)}, but the {times.calendar} "
                    f"calendar has no {end}. Correct the date in wx.yaml."
                )
        first, last = stamp_limits(*pair)
        inside |= (first <= times.stamps) & (times.stamps <= last)
    return inside


def _at_random(splits: RandomSplits, times: TimeAxis) -> Members:
    """A month's side depends on itself and the seed alone, so new data never moves old."""
    months, month_of = np.unique(times.months, return_inverse=True)
    draws = np.array([int(digest([splits.seed, m], 13), 16) / 16**13 for m in months.tolist()])
    test = draws[month_of] < splits.test_fraction
    val = ~test & (draws[month_of] >= 1 - splits.val_fraction)
    asked = {"val": (val, splits.val_fraction), "test": (test, splits.test_fraction)}
    return {"train": ~(val | test)} | {name: mask for name, (mask, part) in asked.items() if part}


def _by_folder(times: TimeAxis, origins: Origins) -> Members:
    folders = [PurePath(origin.file).parent.name for origin in origins.frames]
    if "train" not in folders or len(set(folders) & set(SPLIT_FOLDERS)) < 2:
        return {}
    members = {s: np.zeros(len(times), bool) for f, s in SPLIT_FOLDERS.items() if f in folders}
    for folder, origin in zip(folders, origins.frames, strict=True):
        if folder not in SPLIT_FOLDERS:
            raise WxError(
                f"{origin.file}: is in none of the folders train, test and out_of_sample, which "
                "give the other files their splits. Move it there, or set `splits` in wx.yaml."
            )
        members[SPLIT_FOLDERS[folder]][origin.first : origin.last + 1] = True
    if len(shared := np.flatnonzero(np.sum(list(members.values()), 0) > 1)):
        raise WxError(
            f"{origins.files(shared[0], shared[0])}: the split folders overlap at "
            f"{times.iso(shared[0])}. Set `splits` in wx.yaml."
        )
    return members


def _hold_out_end(times: TimeAxis) -> tuple[Members, list[str]]:
    frames, tenth = np.arange(len(times)), len(times) // 10
    if len(times) < _LEAST_TO_SPLIT:
        return {"train": frames >= 0}, [f"{len(times)} steps are too few to split: all are train."]
    val, test = len(times) - 2 * tenth, len(times) - tenth
    note = (
        f"No `splits` are set, so val starts at {times.iso(val)} and test at {times.iso(test)}. "
        "These dates move as data is added: set `splits` in wx.yaml to fix them."
    )
    in_val = (val <= frames) & (frames < test)
    return {"train": frames < val, "val": in_val, "test": frames >= test}, [note]
