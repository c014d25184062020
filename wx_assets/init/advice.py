"""The settings that `wx init` proposes, so that an archive builds as it is.

An archive may mix grids, units, time steps and periods. `advise` finds the settings under which
most of its variables fit together.
"""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from wx_assets.formulas.units import conversion_or_none, same_units
from wx_assets.init.timing import SlicesByVariable, advise_times, all_times
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import same_grid
from wx_catalog.errors import WxError, listing
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.named import named_grid


class Advice(NamedTuple):
    """Proposed settings for a dataset, and the variables that they leave out."""

    settings: dict[str, Any]
    left_out: dict[str, str]  # The reason for each variable.
    notes: list[str]  # On what the settings leave out or assume.
    lacks: dict[str, str] = {}  # The reason for each field of a recipe that the source lacks.
    offers: dict[str, Any] = {}  # Settings that the user may want, which are written as comments.


def advise(inventory: SourceInventory) -> Advice:
    """Propose `channels`, `static`, `convert`, `step`, `hold` and `period`, each only if needed.

    Where the grids differ, it offers `regrid`.
    """
    variables = _slices_by_variable(inventory)
    if not variables:
        return Advice({}, {}, [])
    left_out = {}
    for refusal in inventory.refused:
        if refusal.variable not in variables:
            left_out[refusal.variable] = refusal.cause
    on_other_grids = _on_other_grids(variables)
    left_out |= on_other_grids

    times = {name: all_times(slices) for name, slices in variables.items() if name not in left_out}
    most_steps = max(len(axis) for axis in times.values())
    # A variable with one time, beside others with many, is a mask or the orography.
    constant = [name for name, axis in times.items() if len(axis) == 1 and most_steps > 2]
    varying = {name: variables[name] for name in times if name not in constant}
    first = next(iter(varying.values()))[0]

    settings, notes = advise_times(varying)
    if left_out or constant:
        settings["channels"] = list(varying)
    if constant:
        static = static_channels_on(first.subset.grid, inventory)
        for name in constant:
            static |= _channels_of(name, variables[name])
        settings["static"] = sorted(static)
    convert = _conversions(varying)
    if convert:
        settings["convert"] = convert
        notes.append(f"The files differ in the units of {listing(convert)}, so `convert` is set.")
    offers = {}
    grids = {each.subset.grid for each in (*inventory.source_slices, *inventory.static)}
    if not all(same_grid(grid, first.subset.grid) for grid in grids):
        offers["regrid"] = _regrid_target(first)
        to_add = f", and add {listing(on_other_grids)} to `channels`" if on_other_grids else ""
        notes.append(
            f"The files' grids differ. To join them, switch on `regrid` in wx.yaml{to_add}."
        )
    return Advice(settings, left_out, notes, offers=offers)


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


def _conversions(variables: SlicesByVariable) -> dict[str, str]:
    """The commonest units of each variable whose files have several that can be converted."""
    convert = {}
    for name, source_slices in variables.items():
        steps_by_units: Counter[str] = Counter()
        for each in source_slices:
            channel = each.channel_index(name) if name in each.names.channels else 0
            steps_by_units[each.units_of(channel)] += len(each.times)
        del steps_by_units[""]
        if len(steps_by_units) < 2:
            continue
        commonest, *others = (units for units, _ in steps_by_units.most_common())
        are_convertible = all(conversion_or_none(units, commonest) for units in others)
        if are_convertible and not all(same_units(units, commonest) for units in others):
            convert[name] = commonest
    return convert


def _regrid_target(source_slice: SourceSlice) -> float | str | dict[str, str]:
    """The value of `regrid` for a slice's grid: its step or name, or else its file."""
    grid = source_slice.subset.grid
    rows = len(np.unique(grid.lat))
    for target in (round(180 / max(rows - 1, 1), 6), f"F{rows // 2}", f"O{rows // 2}"):
        with suppress(WxError):
            if same_grid(named_grid(target), grid):
                return target
    return {"file": source_slice.file.label}
