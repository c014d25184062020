"""Settings that make an archive's variables fit together, and dates that split it."""

from typing import Any

import numpy as np

from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.index.splits import LEAST_TO_SPLIT, by_folder
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.store.plan import runs
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.times import TimeAxis

# The characters of an ISO date that name a year, a month, a day and a minute.
_UNITS = {4: 10**10, 7: 10**8, 10: 10**6, 16: 100}
_SHARES = 0.04, 0.1, 0.26  # Of the steps for val and for test: the least, the aim and the most.


def advise(found: SourceInventory) -> tuple[dict[str, Any], dict[str, str]]:
    """The settings, and each variable that they leave out with the reason."""
    variables: dict[str, list[SourceSlice]] = {}
    flat = {
        source_slice.names.variable
        for source_slice in found.source_slices
        if not source_slice.names.levels
    }
    for source_slice in found.source_slices:
        names = source_slice.names
        is_stack = names.levels and names.variable not in flat  # `z` alone is the surface's.
        for name in [names.variable] if is_stack else names.channels:
            variables.setdefault(name, []).append(source_slice)
    if not (
        variables := {k: own for k, own in variables.items() if any(len(s.times) for s in own)}
    ):
        return {}, {}
    left_out = {
        each.names[0]: each.cause for each in found.refused if each.names[0] not in variables
    }
    left_out |= _on_other_grids(variables)
    times = {name: _times(own) for name, own in variables.items() if name not in left_out}
    longest = max(map(len, times.values()))
    once = [name for name, own in times.items() if len(own) == 1 and longest > 2]
    times = {name: own for name, own in times.items() if name not in once}
    once = [
        name
        for variable in once
        for source_slice in variables[variable]
        for name in (
            source_slice.names.channels if source_slice.names.variable == variable else [variable]
        )
    ]
    settings: dict[str, Any] = {"channels": list(times)} if left_out or once else {}
    if once:
        grid = variables[next(iter(times))][0].subset.grid
        fixed = {
            n for s in found.static if same_grid(s.subset.grid, grid) for n in s.names.channels
        }
        settings["static"] = sorted({*once, *fixed})
    return settings | _shared_times(list(times.values())), left_out


def _on_other_grids(variables: dict[str, list[SourceSlice]]) -> dict[str, str]:
    """Than that of most variables. One that is on several grids itself is left to be refused."""
    grids = {id(own[0].subset): own[0].subset.grid for own in variables.values()}.values()
    on = {
        grid: {
            name
            for name, own in variables.items()
            if any(same_grid(s.subset.grid, grid) for s in own)
        }
        for grid in grids
    }
    main = on[max(on, key=lambda grid: len(on[grid]))]
    return {
        name: f"its grid is {own[0].subset.grid}"
        for name, own in variables.items()
        if name not in main
    }


def _times(source_slices: list[SourceSlice]) -> TimeAxis:
    seconds = np.unique(
        np.concatenate([source_slice.times.seconds for source_slice in source_slices])
    )
    return TimeAxis(seconds, source_slices[0].times.calendar)


def _shared_times(times: list[TimeAxis]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    steps = {own.step for own in times}
    if len(steps) > 1 and all(unit == "seconds" and count for count, unit in steps):
        settings["step"] = f"{max(steps)[0] / 3600:g}h"
    is_monthly = all(unit == "months" for _, unit in steps)
    starts, ends = (
        [(t.months if is_monthly else t.seconds)[end] for t in times] for end in (0, -1)
    )
    first, last = times[int(np.argmax(starts))].iso(0), times[int(np.argmin(ends))].iso(-1)
    first, last = (first[:7], last[:7]) if is_monthly else (first, last)
    if max(starts) <= min(ends) and (len(set(starts)) > 1 or len(set(ends)) > 1):
        settings["period"] = [
            first if len(set(starts)) > 1 else None,
            last if len(set(ends)) > 1 else None,
        ]
    return settings


def split_dates(times: TimeAxis, origins: Origins) -> dict[str, Any]:
    """The last tenth or so for test and the one before for val, cut at the roundest dates."""
    if members := by_folder(times, origins):
        frames = {name: np.flatnonzero(mask) for name, mask in members.items()}
        return {
            name: [[times.iso(own[run][0]), times.iso(own[run][-1])] for run in runs(own)]
            for name, own in frames.items()
        }
    count, (least, aim, most) = len(times), _SHARES
    for length, unit in _UNITS.items() if count >= LEAST_TO_SPLIT else ():
        starts = np.flatnonzero(np.diff(times.stamps // unit)) + 1
        if len(starts) < 2:
            continue
        test = starts[np.abs(starts - (1 - aim) * count).argmin()]
        val = starts[np.abs(starts - (test - aim * count)).argmin()]
        if all(least <= size / count <= most for size in (test - val, count - test)):
            dates = [times.iso(at)[:length] for at in (0, val - 1, val, test - 1, test)]
            return {"train": dates[:2], "val": dates[2:4], "test": [dates[4], None]}
    return {"train": [times.iso(0), None]}
