"""Deciding which split each frame is in."""

from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import DateRange, Period, seconds_in, show_range, stamp_limits
from wx_assets.config.splits import RandomSplits, Splits
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.sources.formats.sidecar import SPLIT_FOLDERS
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.times import TimeAxis

Members = dict[str, NDArray[np.bool_]]

LEAST_TO_SPLIT = 100
_MOST_PERIODS = 5


def assign(
    splits: Splits | None, embargo_setting: str | None, times: TimeAxis, origins: Origins
) -> tuple[Members, list[str]]:
    """Each split's frames as a mask, and what the user should be told."""
    notes = list[str]()
    embargo = seconds_in(embargo_setting) if embargo_setting else 0
    if isinstance(splits, RandomSplits):
        return _at_random(splits, times, embargo), notes
    if splits is not None:
        members = {name: within(f"Split {name!r}", each, times) for name, each in splits.items()}
    elif not (members := by_folder(times, origins)):
        members, notes = _hold_out_end(times)
    return _with_embargo(members, times, embargo), notes


def within(owner: str, ranges: list[DateRange], times: TimeAxis) -> NDArray[np.bool_]:
    inside = np.zeros(len(times), bool)
    for pair in ranges:
        for end in filter(None, pair):
            if not Period.parse(end).exists_in(times.calendar):
                raise WxError(
                    f"{owner} has the range {show_range(pair)}, but the {times.calendar} "
                    f"calendar has no {end}. Correct the date in wx.yaml. {available(times)}"
                )
        first, last = stamp_limits(*pair)
        inside |= (first <= times.stamps) & (times.stamps <= last)
    return inside


def available(times: TimeAxis) -> str:
    ends = [*np.flatnonzero(~times.joined).tolist(), len(times) - 1]
    starts = [0, *(end + 1 for end in ends[:-1])]
    if len(ends) > _MOST_PERIODS:
        return f"The source runs from {times.span(0, ends[-1])}, with {len(ends) - 1} gaps."
    return f"The source runs from {' and from '.join(map(times.span, starts, ends))}."


def _with_embargo(members: Members, times: TimeAxis, embargo: int) -> Members:
    """A frame is dropped if another split has one up to `embargo` seconds before it."""
    anywhere, kept = np.logical_or.reduce(list(members.values())), {}
    for name, mask in members.items():
        others = np.where(anywhere & ~mask, times.seconds, -(2**62))
        kept[name] = mask & (times.seconds - np.maximum.accumulate(others) > embargo)
    return kept


def _at_random(splits: RandomSplits, times: TimeAxis, embargo: int) -> Members:
    """A month's side depends on itself and the seed alone, so new data never moves old.

    For the same reason the embargo goes by the calendar, whether or not there is data before.
    """
    earlier = TimeAxis(times.seconds - embargo, times.calendar).months
    months = range(earlier[0], times.months[-1] + 1)
    draws = np.array([int(digest([splits.seed, month], 13), 16) / 16**13 for month in months])
    sides = np.select([draws < splits.test_fraction, draws >= 1 - splits.val_fraction], [2, 1])
    run_of = np.cumsum(np.diff(sides, prepend=sides[0]) != 0)
    clear = run_of[earlier - months.start] == run_of[times.months - months.start]
    shares = {"train": 1.0, "val": splits.val_fraction, "test": splits.test_fraction}
    return {
        name: clear & (sides[times.months - months.start] == side)
        for side, (name, share) in enumerate(shares.items())
        if share
    }


def by_folder(times: TimeAxis, origins: Origins) -> Members:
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
    if len(times) < LEAST_TO_SPLIT:
        return {"train": frames >= 0}, [f"{len(times)} steps are too few to split: all are train."]
    val, test = len(times) - 2 * tenth, len(times) - tenth
    note = (
        f"No `splits` are set, so val starts at {times.iso(val)} and test at {times.iso(test)}. "
        "These dates move as data is added: set `splits` in wx.yaml to fix them."
    )
    in_val = (val <= frames) & (frames < test)
    return {"train": frames < val, "val": in_val, "test": frames >= test}, [note]
