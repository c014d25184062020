"""The training, validation and test periods that `wx init` proposes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.index.splits import MIN_TO_SPLIT, splits_by_folder
from wx_assets.pipeline.store.plan import runs
from wx_catalog.times import TimeAxis

# The share of all steps that val and test each get.
_MIN_SHARE = 0.04
_TARGET_SHARE = 0.1
_MAX_SHARE = 0.26


class _DateUnit(NamedTuple):
    iso_length: int  # How many characters of an ISO date name it.
    stamp_divisor: int  # Cuts a stamp, which is the number YYYYMMDDhhmmss, down to it.


_YEAR = _DateUnit(4, 10**10)
_MONTH = _DateUnit(7, 10**8)
_DAY = _DateUnit(10, 10**6)
_MINUTE = _DateUnit(16, 100)


def split_dates(times: TimeAxis, origins: Origins) -> dict[str, Any]:
    """Propose the setting `splits`.

    Files in Makani's split folders keep their splits. Otherwise the last tenth or so is for test
    and the one before for val, cut at the roundest dates. Too few steps are all for training.
    """
    masks_by_split = splits_by_folder(times, origins)
    if masks_by_split:
        return {split: _periods_of(mask, times) for split, mask in masks_by_split.items()}
    if len(times) >= MIN_TO_SPLIT:
        for unit in (_YEAR, _MONTH, _DAY, _MINUTE):
            splits = _splits_in_whole(unit, times)
            if splits:
                return splits
    return {"train": [times.iso(0), None]}


def _periods_of(mask: NDArray[np.bool_], times: TimeAxis) -> list[list[str]]:
    """The first and last time of each run of frames in a mask."""
    frames = np.flatnonzero(mask)
    return [[times.iso(frames[run][0]), times.iso(frames[run][-1])] for run in runs(frames)]


def _splits_in_whole(unit: _DateUnit, times: TimeAxis) -> dict[str, Any] | None:
    """Splits of whole years, months, days or minutes. None if those give no fair shares."""
    count = len(times)
    unit_starts = np.flatnonzero(np.diff(times.stamps // unit.stamp_divisor)) + 1
    if len(unit_starts) < 2:
        return None
    test_start = unit_starts[np.abs(unit_starts - (1 - _TARGET_SHARE) * count).argmin()]
    val_start = unit_starts[np.abs(unit_starts - (test_start - _TARGET_SHARE * count)).argmin()]
    for size in (test_start - val_start, count - test_start):
        if not _MIN_SHARE <= size / count <= _MAX_SHARE:
            return None

    def date(frame: int) -> str:
        return times.iso(frame)[: unit.iso_length]

    return {
        "train": [date(0), date(val_start - 1)],
        "val": [date(val_start), date(test_start - 1)],
        "test": [date(test_start), None],
    }
