"""The settings that `wx init` proposes, so that an archive builds as it is.

An archive may mix grids, time steps and periods. `advise` finds the settings under which most of
its variables fit together, and `split_dates` proposes the training, validation and test periods.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.index.splits import MIN_TO_SPLIT, splits_by_folder
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.store.plan import runs
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.errors import listing
from wx_catalog.grids.grid import Grid
from wx_catalog.times import TimeAxis

SlicesByVariable = dict[str, list[SourceSlice]]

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


class Advice(NamedTuple):
    """Proposed settings for a dataset, and the variables that they leave out."""

    settings: dict[str, Any]
    left_out: dict[str, str]  # The reason for each variable.
    notes: list[str]  # On the times that they leave out.


def advise(inventory: SourceInventory) -> Advice:
    """Propose `channels`, `static`, `step` and `period`, each only if the archive needs it."""
    variables = _slices_by_variable(inventory)
    if not variables:
        return Advice({}, {}, [])
    left_out = {}
    for refusal in inventory.refused:
        if refusal.variable not in variables:
            left_out[refusal.variable] = refusal.cause
    left_out |= _on_other_grids(variables)

    times = {name: _all_times(slices) for name, slices in variables.items() if name not in left_out}
    most_steps = max(len(axis) for axis in times.values())
    # A variable with one time, beside others with many, is a mask or the orography.
    constant = [name for name, axis in times.items() if len(axis) == 1 and most_steps > 2]
    varying = [name for name in times if name not in constant]

    settings: dict[str, Any] = {}
    if left_out or constant:
        settings["channels"] = varying
    if constant:
        grid = variables[varying[0]][0].subset.grid
        static = static_channels_on(grid, inventory)
        for name in constant:
            static |= _channels_of(name, variables[name])
        settings["static"] = sorted(static)
    varying_times = [times[name] for name in varying]
    settings |= _common_step(varying_times)
    settings |= _common_period(varying_times)
    notes = _notes_on_lost_times(settings, {name: times[name] for name in varying})
    return Advice(settings, left_out, notes)


def static_channels_on(grid: Grid, inventory: SourceInventory) -> set[str]:
    """The names of the fields without a time axis that lie on this grid."""
    names: set[str] = set()
    for source_slice in inventory.static:
        if same_grid(source_slice.subset.grid, grid):
            names.update(source_slice.names.channels)
    return names


def _slices_by_variable(inventory: SourceInventory) -> SlicesByVariable:
    """The variables that have times, under the names by which `channels` would select them.

    Where `z` is also a surface field, that name selects it alone, so each level is named itself.
    """
    single_level = set()
    for source_slice in inventory.source_slices:
        if not source_slice.names.levels:
            single_level.add(source_slice.names.variable)
    variables: SlicesByVariable = {}
    for source_slice in inventory.source_slices:
        names = source_slice.names
        is_selected_whole = names.levels and names.variable not in single_level
        for name in [names.variable] if is_selected_whole else names.channels:
            variables.setdefault(name, []).append(source_slice)
    return {name: slices for name, slices in variables.items() if _has_times(slices)}


def _has_times(source_slices: list[SourceSlice]) -> bool:
    return any(len(source_slice.times) for source_slice in source_slices)


def _channels_of(name: str, source_slices: list[SourceSlice]) -> set[str]:
    """The channels that a name stands for: those of a variable, or else itself."""
    channels: set[str] = set()
    for source_slice in source_slices:
        if source_slice.names.variable == name:
            channels.update(source_slice.names.channels)
        else:
            channels.add(name)
    return channels


def _on_other_grids(variables: SlicesByVariable) -> dict[str, str]:
    """The variables that are not on the grid of most, each with the reason to leave it out.

    One that is on several grids itself stays, for the build to refuse.
    """
    first_subsets = {id(slices[0].subset): slices[0].subset for slices in variables.values()}
    names_by_grid = [_variables_on(subset.grid, variables) for subset in first_subsets.values()]
    on_main_grid = max(names_by_grid, key=len)
    return {
        name: f"its grid is {slices[0].subset.grid}"
        for name, slices in variables.items()
        if name not in on_main_grid
    }


def _variables_on(grid: Grid, variables: SlicesByVariable) -> set[str]:
    names = set()
    for name, source_slices in variables.items():
        if any(same_grid(source_slice.subset.grid, grid) for source_slice in source_slices):
            names.add(name)
    return names


def _all_times(source_slices: list[SourceSlice]) -> TimeAxis:
    seconds = np.concatenate([source_slice.times.seconds for source_slice in source_slices])
    return TimeAxis(np.unique(seconds), source_slices[0].times.calendar)


def _common_step(axes: list[TimeAxis]) -> dict[str, str]:
    """The setting `step`, as the longest of the variables' steps, if they differ."""
    steps = {axis.step for axis in axes}
    if len(steps) > 1 and all(unit == "seconds" and length for length, unit in steps):
        longest = max(length for length, _ in steps)
        return {"step": f"{longest / 3600:g}h"}
    return {}


def _common_period(axes: list[TimeAxis]) -> dict[str, list[str | None]]:
    """The setting `period`, as the time that all variables cover, if they differ in it."""
    is_monthly = all(unit == "months" for _, unit in {axis.step for axis in axes})
    instants = [axis.months if is_monthly else axis.seconds for axis in axes]
    starts = [values[0] for values in instants]
    ends = [values[-1] for values in instants]
    starts_differ = len(set(starts)) > 1
    ends_differ = len(set(ends)) > 1
    if max(starts) > min(ends) or not (starts_differ or ends_differ):
        return {}
    first = axes[int(np.argmax(starts))].iso(0)
    last = axes[int(np.argmin(ends))].iso(-1)
    if is_monthly:
        first = first[: _MONTH.iso_length]
        last = last[: _MONTH.iso_length]
    return {"period": [first if starts_differ else None, last if ends_differ else None]}


def _notes_on_lost_times(settings: dict[str, Any], times: dict[str, TimeAxis]) -> list[str]:
    """What the proposed `step` and `period` leave out of these variables."""
    notes = []
    if "step" in settings:
        coarsest = max(times, key=lambda name: times[name].step.length)
        finer = [name for name, axis in times.items() if axis.step != times[coarsest].step]
        notes.append(
            f"`step` is {settings['step']}, as for {coarsest!r}, so the times in between are left "
            f"out of {listing(finer, 6)}."
        )
    first, last = settings.get("period", (None, None))
    if first:
        latest = max(times, key=lambda name: times[name].seconds[0])
        earliest = min(times, key=lambda name: times[name].seconds[0])
        notes.append(
            f"`period` starts at {first}, where {latest!r} starts, although {earliest!r} goes back "
            f"to {times[earliest].iso(0)}. All before that is left out until you move the start."
        )
    if last:
        earliest = min(times, key=lambda name: times[name].seconds[-1])
        latest = max(times, key=lambda name: times[name].seconds[-1])
        notes.append(
            f"`period` ends at {last}, where {earliest!r} ends, although {latest!r} goes on to "
            f"{times[latest].iso(-1)}. No later data joins the dataset until you set that end to "
            "null."
        )
    return notes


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
