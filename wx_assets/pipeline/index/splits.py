"""Deciding which split each frame is in: train, val, test, or one that the user names.

The `splits` setting gives date ranges, or fractions of months to draw at random. Without it the
files' folders decide, and failing that the end of the record is held out.
"""

from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in, show_range
from wx_assets.config.splits import DateSplits, RandomSplits, Splits
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.date_ranges import describe_coverage, frames_within
from wx_assets.sources.formats.sidecar import SPLIT_FOLDERS
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.times import TimeAxis

SplitMasks = dict[str, NDArray[np.bool_]]  # For each split, whether each frame is in it.

MIN_TO_SPLIT = 100  # With fewer steps and no `splits`, all are for training.
_LONG_AGO = -(2**62)  # Seconds.
_TRAIN, _VAL, _TEST = range(3)


def assign_splits(
    splits: Splits | None, embargo: str | None, times: TimeAxis, origins: Origins
) -> tuple[SplitMasks, list[str]]:
    """Mark the frames of each split. Also returns warnings for the user.

    `embargo` is a duration, such as "3d": frames so soon after another split are left out.
    """
    embargo_seconds = seconds_in(embargo) if embargo else 0
    notes: list[str] = []
    if isinstance(splits, RandomSplits):
        masks = _by_random_months(splits, times, 0)
        kept = _by_random_months(splits, times, embargo_seconds)
        if len(masks) == 1:
            notes.append("`splits` holds nothing out: all steps are train. Set `val_fraction`.")
    else:
        if splits is None:
            masks = splits_by_folder(times, origins)
            if not masks:
                masks, notes = _hold_out_end(times)
        else:
            masks, notes = _by_dates(splits, times)
        kept = _with_embargo(masks, times, embargo_seconds)
    if embargo:
        notes += _check_embargo(embargo, masks, kept, times)
    return kept, notes


def _by_dates(splits: DateSplits, times: TimeAxis) -> tuple[SplitMasks, list[str]]:
    """Mark the frames in each split's ranges. Also returns a warning for each range without any."""
    masks = {}
    notes = []
    for name, ranges in splits.items():
        masks[name] = np.zeros(len(times), bool)
        for dates in ranges:
            inside = frames_within(f"Split {name!r}", [dates], times)
            masks[name] |= inside
            if not inside.any():
                notes.append(
                    f"Split {name!r} has the range {show_range(dates)}, which holds no step. "
                    f"{describe_coverage(times)} Check `splits` in wx.yaml."
                )
    return masks, notes


def _check_embargo(embargo: str, masks: SplitMasks, kept: SplitMasks, times: TimeAxis) -> list[str]:
    """Refuse an embargo that takes a whole split, and warn of one that can take nothing."""
    for name, mask in masks.items():
        if mask.any() and not kept[name].any():
            raise WxError(
                f"Split {name!r} has no usable data: `embargo: {embargo}` drops all of it. "
                "Shorten the embargo, or change `splits` in wx.yaml."
            )
    if any((masks[name] != kept[name]).any() for name in masks):
        return []
    if len(masks) == 1:
        cause = "there is only one split. Add one to `splits`"
    elif seconds_in(embargo) < 3600 * times.step_hours:
        cause = f"steps are {times.duration()} apart. Lengthen it"
    else:  # The splits lie far enough apart already.
        return []
    return [f"`embargo: {embargo}` drops nothing, as {cause}, or remove it."]


def splits_by_folder(times: TimeAxis, origins: Origins) -> SplitMasks:
    """Take the splits from the folders train, test and out_of_sample that hold the files.

    Returns no splits unless there is a folder train and at least one of the others.
    """
    folders = [PurePath(origin.file).parent.name for origin in origins.frames]
    splits = [split for folder, split in SPLIT_FOLDERS.items() if folder in folders]
    if "train" not in folders or len(splits) < 2:
        return {}
    masks = {split: np.zeros(len(times), bool) for split in splits}
    for folder, origin in zip(folders, origins.frames, strict=True):
        if folder not in SPLIT_FOLDERS:
            raise WxError(
                f"{origin.file}: is in none of the folders train, test and out_of_sample, which "
                "give the other files their splits. Move it there, or set `splits` in wx.yaml."
            )
        masks[SPLIT_FOLDERS[folder]][origin.first : origin.last + 1] = True
    in_several = np.flatnonzero(np.sum(list(masks.values()), 0) > 1)
    if len(in_several):
        frame = in_several[0]
        raise WxError(
            f"{origins.files(frame, frame)}: the split folders overlap at "
            f"{times.iso(frame)}. Set `splits` in wx.yaml."
        )
    return masks


def _hold_out_end(times: TimeAxis) -> tuple[SplitMasks, list[str]]:
    """Make the last tenth test, and the tenth before it val."""
    steps = len(times)
    if steps < MIN_TO_SPLIT:
        note = f"{steps} steps are too few to split: all are train."
        return {"train": np.ones(steps, bool)}, [note]
    tenth = steps // 10
    val_start = steps - 2 * tenth
    test_start = steps - tenth
    frames = np.arange(steps)
    masks = {
        "train": frames < val_start,
        "val": (val_start <= frames) & (frames < test_start),
        "test": frames >= test_start,
    }
    note = (
        f"No `splits` are set, so val starts at {times.iso(val_start)} and test at "
        f"{times.iso(test_start)}. "
        "These dates move as data is added: set `splits` in wx.yaml to fix them."
    )
    return masks, [note]


def _with_embargo(masks: SplitMasks, times: TimeAxis, embargo: int) -> SplitMasks:
    """Drop each frame that has a frame of another split up to `embargo` seconds before it."""
    in_any_split = np.logical_or.reduce(list(masks.values()))
    kept = {}
    for name, mask in masks.items():
        times_of_others = np.where(in_any_split & ~mask, times.seconds, _LONG_AGO)
        since_other_split = times.seconds - np.maximum.accumulate(times_of_others)
        kept[name] = mask & (since_other_split > embargo)
    return kept


def _by_random_months(splits: RandomSplits, times: TimeAxis, embargo: int) -> SplitMasks:
    """Draw a split for each calendar month.

    A month's split depends on that month and the seed alone, so new data never moves old. For the
    same reason the embargo goes by the calendar, whether or not there is data before.
    """
    embargo_starts = TimeAxis(times.seconds - embargo, times.calendar).months
    months = range(embargo_starts[0], times.months[-1] + 1)
    draws = np.array([_draw(splits.seed, month) for month in months])
    is_test = draws < splits.test_fraction
    is_val = draws >= 1 - splits.val_fraction
    split_of_month = np.select([is_test, is_val], [_TEST, _VAL], _TRAIN)

    # A frame is past the embargo if the split has not changed since its embargo began.
    changes_so_far = np.cumsum(np.diff(split_of_month, prepend=split_of_month[0]) != 0)
    month_of_frame = times.months - months.start
    past_embargo = changes_so_far[embargo_starts - months.start] == changes_so_far[month_of_frame]

    split_of_frame = split_of_month[month_of_frame]
    masks = {"train": past_embargo & (split_of_frame == _TRAIN)}
    if splits.val_fraction:
        masks["val"] = past_embargo & (split_of_frame == _VAL)
    if splits.test_fraction:
        masks["test"] = past_embargo & (split_of_frame == _TEST)
    return masks


def _draw(seed: int, month: int) -> float:
    """A number from 0 to 1 that looks random. Thirteen hexadecimal digits fit a float exactly."""
    return int(digest([seed, month], 13), 16) / 16**13
