"""Warning of the entries of `levels`, `static`, `derive` and other settings that have no effect.

A name or a level that no file has is refused in `channels.py`. These are the entries that some
file has, but that choose none of what the dataset takes.
"""

from collections.abc import Collection, Iterator

from wx_assets.config.selection import Selection
from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.assembly.channels import named_levels_advice
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.recipes.recipe import Recipe
from wx_assets.pipeline.recipes.steps import Derived, StaticInput
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import listing


def unmatched_selection_warnings(
    inventory: SourceInventory, selection: Selection, assembly: Assembly, static: list[str]
) -> list[str]:
    """A warning for each entry that has no effect on a dataset with these static fields."""
    derived = _derived_names(assembly)
    channels = list(dict.fromkeys([*assembly.channels, *assembly.fields_read]))
    return [
        *_of_levels(inventory, selection, channels, assembly.channels),
        *_of_static(inventory, selection, derived),
        *_of_accumulate(inventory, selection, {*channels, *derived}),
        *_of_recipes(selection, assembly, derived, static),
        *_of_region(selection),
    ]


def _steps_of(assembly: Assembly) -> Iterator[Recipe]:
    for recipe in (*assembly.recipes.computed.values(), *assembly.recipes.static.values()):
        yield from recipe.steps()


def _derived_names(assembly: Assembly) -> set[str]:
    """The derived channels and variables that the dataset takes, or that those are made of."""
    names = set()
    for step in _steps_of(assembly):
        if isinstance(step, Derived):
            names.update([step.channel, step.derivation.variable])
    return names


def _has_unmarked_wind(assembly: Assembly) -> bool:
    for source_slice in assembly.recipes.inventory.source_slices:
        for index, name in enumerate(source_slice.names.channels):
            component = source_slice.piece.component(index)
            if component and not component.is_stated and name in assembly.fields_read:
                return True
    return False


def _of_recipes(
    selection: Selection, assembly: Assembly, derived: set[str], static: list[str]
) -> Iterator[str]:
    static_inputs = [step.name for step in _steps_of(assembly) if isinstance(step, StaticInput)]
    in_use = {*assembly.fields_read, *derived, *static, *static_inputs}
    in_use |= {variable_and_level(name)[0] for name in in_use}
    timed = set(assembly.fields_read) | {
        variable_and_level(name)[0] for name in assembly.fields_read
    }
    if selection.regrid and selection.regrid.unmarked_winds and not _has_unmarked_wind(assembly):
        yield (
            "`regrid.unmarked_winds` in wx.yaml matches none of the chosen channels: their sources "
            "say how they point, or they are not named like winds. Remove it."
        )
    methods = selection.regrid.methods if selection.regrid else {}
    for setting, names, matched in (
        ("derive", selection.derive, derived),
        ("convert", selection.convert, in_use),
        ("hold", selection.hold, timed),
        ("regrid.methods", methods, in_use),
    ):
        for name in names:
            if name not in matched:
                yield (
                    f"`{setting}` in wx.yaml names {name!r}, which matches none of the chosen "
                    "channels. Add it to `channels`, or remove it."
                )


def _of_levels(
    inventory: SourceInventory, selection: Selection, channels: list[str], stored: list[str]
) -> Iterator[str]:
    """`channels` has the `stored` ones, and those that they are made of."""
    if selection.levels is None:
        return
    if not selection.levels:
        yield "`levels` in wx.yaml is empty, so all levels are taken. List some, or remove it."
        return
    named = selection.channels or ()
    advice = named_levels_advice(inventory, stored, selection.levels)
    if advice and not named:  # A channel that is named is taken whatever its level.
        yield advice

    taken = _levels_taken(inventory, selection, set(channels))
    variables = [name for name in taken if taken[name] and (not named or name in named)]
    for level in selection.levels:
        lacking = [variable for variable in variables if level not in taken[variable]]
        if not any(level in levels for levels in taken.values()):
            yield (
                f"The level {level:g} of `levels` in wx.yaml matches none of the chosen channels. "
                "Name a variable that has it under `channels`, or remove it."
            )
        elif lacking:
            yield (
                f"The level {level:g} of `levels` in wx.yaml is not there for {listing(lacking)}. "
                "Add its files, or name their channels in full under `channels`."
            )
    dropped = [variable for variable, levels in taken.items() if not levels]
    if dropped and selection.channels is None:
        yield (
            f"`levels` in wx.yaml leaves out all of {listing(dropped)}. Add a level of theirs, or "
            "list what to take under `channels`."
        )


def _levels_taken(
    inventory: SourceInventory, selection: Selection, channels: Collection[str]
) -> dict[str, set[float]]:
    """For each variable that has levels, those that the dataset takes as channels or as static."""
    taken: dict[str, set[float]] = {}
    for source_slice in (*inventory.source_slices, *inventory.static):
        names = source_slice.names
        if not names.levels:
            continue
        static = names.static(source_slice.piece, selection)
        levels = taken.setdefault(names.variable, set())
        for index, level in enumerate(names.levels):
            if index in static or names.channels[index] in channels:
                levels.add(level)
    return taken


def _of_static(
    inventory: SourceInventory, selection: Selection, derived: set[str]
) -> Iterator[str]:
    if not selection.static:
        return
    matched = set(derived)
    for source_slice in (*inventory.source_slices, *inventory.static):
        names = source_slice.names
        for index in names.static(source_slice.piece, selection):
            matched.add(names.channels[index])
            if names.levels and source_slice.piece.times is None:
                matched.add(names.variable)
    for name in selection.static:
        if name not in matched:
            yield (
                f"`static` in wx.yaml names {name!r}, which matches no single field. Name each of "
                "its channels in full, as in `z_500`."
            )


def _of_accumulate(
    inventory: SourceInventory, selection: Selection, channels: Collection[str]
) -> Iterator[str]:
    if not selection.accumulate:
        return
    matched = set(channels)
    for source_slice in inventory.source_slices:
        if any(name in channels for name in source_slice.names.channels):
            matched.add(source_slice.names.variable)
    for name in selection.accumulate:
        if name not in matched:
            yield (
                f"`accumulate` in wx.yaml names {name!r}, which matches none of the chosen "
                "channels. Add it to `channels`, or remove it."
            )


def _of_region(selection: Selection) -> Iterator[str]:
    region = selection.region
    if region is None:
        return
    if region.lat is None and region.lon is None:
        yield "`region` in wx.yaml is empty, so the whole grid is taken. Set `lat` or `lon` in it."
    for edge in region.lat or ():
        if abs(edge) > 90:
            yield f"`region.lat` in wx.yaml has {edge:g}, beyond the pole. Is that a longitude?"
