"""Fitting a recipe to a source: its settings, less what the source lacks, plus what it needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from wx_assets.config.regrid import RegridConfig
from wx_assets.init.advice import Advice
from wx_assets.init.matching import ChannelFinder
from wx_assets.init.recipe_file import RecipeFile
from wx_assets.init.timing import all_times, common_period, notes_on_period
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.sources.model.protocol import level_names
from wx_catalog.channels import channels_named, variable_and_level
from wx_catalog.errors import WxError, listing
from wx_catalog.grids.grid import Grid, RectilinearGrid
from wx_catalog.grids.named import named_grid

_ABSENT = "no file has it"
# The settings that name channels, by the keys that lead to them.
_NAMING_CHANNELS = (
    ("stats", "normalize"),
    ("training", "channel_weights"),
    ("training", "input_only"),
    ("training", "output_only"),
)


def fit_recipe(recipe: RecipeFile, inventory: SourceInventory) -> Advice:
    """The recipe's settings for this source. What the source lacks is left out, and listed."""
    config = recipe.config
    finder = ChannelFinder(inventory, config.levels or [])
    wanted = {name: _channels_of(name, finder) for name in config.named_channels or ()}
    found = {
        name: [channel for channel in channels if _take(channel, recipe, finder)]
        for name, channels in wanted.items()
    }
    channels = [channel for some in found.values() for channel in some]
    if not channels:
        in_source = dict.fromkeys(each.names.variable for each in inventory.source_slices)
        raise WxError(
            f"The source has none of the recipe's channels, which are {listing(wanted)}. It has "
            f"{listing(in_source)}. Run `wx init` without a recipe, and use `rename`."
        )
    varying = {name: slices for name, slices in finder.slices.items() if slices}
    static = [name for name in config.static or () if finder.take(name, is_static=True)]

    settings = {key: value for key, value in recipe.settings.items() if key != "source"}
    settings["channels"] = _channels_setting(found, static, finder)
    if config.static is not None:
        settings["static"] = static
    own_sums = _naming_only(config.accumulate, channels)
    settings["accumulate"] = own_sums | finder.accumulate
    settings["rename"] = finder.rename
    settings["convert"] = finder.convert | _naming_only(config.convert, channels)
    settings["derive"] = _by_variable(finder, static) | settings.get("derive", {})
    settings["levels"] = _levels_in_source(finder)
    for key in ("accumulate", "rename", "convert", "derive", "levels"):
        if not settings[key]:
            del settings[key]
    _drop_absent_channels(settings, channels)

    notes = _notes_on_guesses(finder)
    if config.regrid:
        grids = {each.subset.grid for slices in finder.slices.values() for each in slices}
        notes += _fit_regrid(settings, config.regrid, grids, [*channels, *static])
    if varying and "period" not in settings:
        times = {name: all_times(slices) for name, slices in varying.items()}
        period = common_period(list(times.values()))
        settings |= period
        notes += notes_on_period(period, times)

    lacks = [name for some in wanted.values() for name in some if name not in channels]
    lacks += [name for name in config.static or () if name not in static]
    return Advice(settings, {}, notes, {name: finder.causes.get(name, _ABSENT) for name in lacks})


def _channels_of(name: str, finder: ChannelFinder) -> list[str]:
    if finder.levels and finder.has_levels(name):
        return level_names(name, sorted(finder.levels))
    return [name]


def _take(channel: str, recipe: RecipeFile, finder: ChannelFinder) -> bool:
    """Whether the source gives a channel. For one that the recipe derives, that is its inputs."""
    variable, _ = variable_and_level(channel)
    derive = recipe.config.derive
    entry = derive.get(channel) or derive.get(variable)
    if entry is None:
        return finder.take(channel)
    for each in entry.field_names:  # If one is absent, the check of the new file says so.
        if each.name not in derive:
            for name in _channels_of(each.name, finder):
                finder.take(name, is_static=True)
    return True


def _channels_setting(
    found: dict[str, list[str]], static: list[str], finder: ChannelFinder
) -> list[str]:
    """The recipe's names, but each level's own where the variable's would choose something else."""
    on_no_axis: set[str] = set()
    for source_slice in finder.inventory.source_slices:
        if not source_slice.names.levels:
            names = [finder.rename.get(name, name) for name in source_slice.names.channels]
            on_no_axis.update(variable_and_level(name)[0] for name in names if name not in static)
    derived = {variable_and_level(channel)[0] for channel in finder.derive}
    setting = []
    for name, channels in found.items():
        is_plain = name not in on_no_axis | derived
        setting += [name] if channels and is_plain else channels
    return setting


def _by_variable(finder: ChannelFinder, static: list[str]) -> dict[str, Any]:
    """The entries of `derive`, with one for all levels of a variable that no file has."""
    in_source = {variable_and_level(name)[0] for name in (*finder.slices, *static)}
    for source_slice in (*finder.inventory.source_slices, *finder.inventory.static):
        in_source.add(source_slice.names.variable)
    entries = {}
    for channel, entry in finder.derive.items():
        variable, level = variable_and_level(channel)
        if level is None or variable in in_source:
            entries[channel] = entry
        else:
            inputs = [variable_and_level(name)[0] for name in entry["inputs"]]
            entries[variable] = entry | {"inputs": inputs}
    return entries


def _levels_in_source(finder: ChannelFinder) -> list[float]:
    """The recipe's levels that some axis has. A refused variable may have any."""
    on_axes = {
        level for each in finder.inventory.source_slices for level in each.names.levels or ()
    }
    any_is_refused = not all(finder.slices.values())
    levels = [level for level in finder.levels if level in on_axes or any_is_refused]
    return [int(level) if level.is_integer() else level for level in levels]


def _naming_only(setting: Any, channels: list[str]) -> Any:
    """A list of names, or a mapping from names, without those that stand for none of `channels`."""
    if not isinstance(setting, list | dict):
        return setting
    kept = [name for name in setting if name == "*" or channels_named(channels, str(name))]
    return {name: setting[name] for name in kept} if isinstance(setting, dict) else kept


def _drop_absent_channels(settings: dict[str, Any], channels: list[str]) -> None:
    """Take out what names a channel that the source lacks, as a build or a run would refuse it."""
    for group, key in _NAMING_CHANNELS:
        if key in settings.get(group, ()):
            settings[group] = settings[group] | {key: _naming_only(settings[group][key], channels)}
    if all(variable_and_level(channel)[1] is None for channel in channels):
        settings.get("training", {}).pop("level_weights", None)


def _fit_regrid(
    settings: dict[str, Any], regrid: RegridConfig, grids: Iterable[Grid], names: list[str]
) -> list[str]:
    """Take out `regrid` if the source is on the recipe's grid. Returns a note if it is coarser."""
    if regrid.methods:
        settings["regrid"] = settings["regrid"] | {"methods": _naming_only(regrid.methods, names)}
    if not isinstance(regrid.to, float | str):
        return []
    target = named_grid(regrid.to, poles=regrid.poles, order=regrid.order)
    grids = list(grids)
    if grids and all(_is_same_layout(grid, target) for grid in grids):
        del settings["regrid"]
    target_spacing = 180 / len(np.unique(target.lat))
    for grid in grids:
        is_regular = isinstance(grid, RectilinearGrid) and len(grid.lat) > 1
        if is_regular and abs(np.diff(grid.lat)).min() > 1.2 * target_spacing:
            return [f"The source's grid {grid} is coarser than the recipe's, which adds no detail."]
    return []


def _is_same_layout(grid: Grid, target: Grid) -> bool:
    if (grid.dims, grid.lat.shape, grid.shape) != (target.dims, target.lat.shape, target.shape):
        return False
    lon_differences = (grid.lon - target.lon + 180) % 360 - 180
    return bool(max(abs(grid.lat - target.lat).max(), abs(lon_differences).max()) < 1e-4)


def _notes_on_guesses(finder: ChannelFinder) -> list[str]:
    notes = []
    hourly = [name for name, period in finder.accumulate.items() if period == "1h"]
    if hourly:
        notes.append(
            f"The files do not say what {listing(hourly)} sums over, so `accumulate` has 1h, as "
            "in ERA5. For ERA5-Land, change that to daily."
        )
    if finder.derive:
        derived = dict.fromkeys(variable_and_level(channel)[0] for channel in finder.derive)
        notes.append(
            f"The source has no {listing(derived)}. `derive` computes that from other fields, so "
            "it differs a little from what the model was trained on."
        )
    return notes
