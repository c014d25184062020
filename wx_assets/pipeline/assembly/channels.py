"""Choosing a dataset's channels among those of its sources, and checking their names and units."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import chain

from wx_assets.config.selection import Selection
from wx_assets.formulas.derivations import Derivation
from wx_assets.pipeline.inventory.inventory import Refusal, SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_catalog.channels import channel_indices, variable_and_level
from wx_catalog.errors import SettingNeededError, WxError, listing, suggestion

_MAX_REFUSALS_SHOWN = 20
_BELOW_ALL_LEVELS = -1e30  # Sorts a variable's single-level channel before its others.
# A channel's name that ends in its level, as z_500, z500 and t850hPa do, but not t2m or u10.
_NAME_WITH_LEVEL = re.compile(
    r"(?![uv]10$|channel_)(?P<variable>.*?[A-Za-z]_?)(?P<level>\d+(\.\d+)?)(_?hPa)?"
)
_UNIT_SYNONYMS = {
    **dict.fromkeys(("kelvin", "degk", "degreesk"), "K"),
    **dict.fromkeys(("pascal", "pascals"), "Pa"),
    **dict.fromkeys(("meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("(0-1)", "0-1", "fraction", "dimensionless"), "1"),
    **dict.fromkeys(("celsius", "degreescelsius", "degreesc", "deg_c"), "degC"),
}


def choose_channels(
    inventory: SourceInventory, selection: Selection, derived: Mapping[str, Derivation]
) -> tuple[list[str], list[str]]:
    """The channels that the settings select, in the dataset's order, and all that are available."""
    check_refusals(inventory, selection)
    _check_names_in_settings(inventory, selection, derived)
    _check_levels(inventory, selection)
    by_variable = _channels_by_variable(inventory, selection)
    _add_derived(by_variable, derived, selection)
    available = list(dict.fromkeys(chain.from_iterable(by_variable.values())))
    if not available:
        raise _no_time_steps(inventory)
    wanted = selection.channels
    if wanted:
        wanted = _with_variables_expanded(wanted, available, by_variable)
        _check_none_is_static(set(wanted) - set(available), inventory, derived)
        _check_all_have_a_grid(set(wanted) - set(available), inventory)
    try:
        indices = channel_indices(available, wanted)
    except WxError as error:
        raise WxError(f"`channels` in wx.yaml does not fit the source. {error}") from None
    return [available[index] for index in indices], available


def named_levels_advice(
    inventory: SourceInventory, channels: list[str], levels: list[float]
) -> str | None:
    """What to write in place of `levels`, if some of these channels have theirs only in the name.

    wx does not choose by such a name, as u100 may be the wind at 100 m or at 100 hPa.
    """
    file_of_channel: dict[str, str] = {}
    for source_slice in inventory.source_slices:
        if not source_slice.names.levels:
            file_of_channel |= dict.fromkeys(source_slice.names.channels, source_slice.file.label)
    levels_by_variable: dict[str, dict[str, float]] = {}
    for channel in channels:
        match = _NAME_WITH_LEVEL.fullmatch(channel)
        if match and channel in file_of_channel:
            levels_by_variable.setdefault(match["variable"], {})[channel] = float(match["level"])
    level_of: dict[str, float] = {}
    for variable, own_levels in levels_by_variable.items():
        has_a_wanted_level = not set(own_levels.values()).isdisjoint(levels)
        suffixes_look_like_levels = variable.endswith("_") or len(own_levels) > 2
        if has_a_wanted_level or suffixes_look_like_levels:
            level_of |= own_levels
    wanted = [name for name in channels if name not in level_of or level_of[name] in levels]
    if not level_of or not wanted:
        return None
    example = next(iter(level_of))
    return (
        f"{file_of_channel[example]}: `levels` in wx.yaml does not choose among channels that have "
        f"their level only in their name, such as {example!r}. In its place, write "
        f"`channels: [{', '.join(wanted)}]`."
    )


def check_same_kind(channel: str, sources: Iterable[SourceSlice]) -> None:
    """Refuse a channel whose files differ in level type or step type, as GRIB can tell."""
    label_by_kind = {source.piece.kind: source.file.label for source in sources}
    label_by_kind.pop("", None)
    if len(label_by_kind) > 1:
        (kind, label), (other_kind, other_label), *_ = label_by_kind.items()
        raise SettingNeededError(
            f"{other_label}: {channel!r} is {other_kind}, but in {label} it is {kind}. "
            "Set `rename` on the source of one of them."
        )


def common_units(channel: str, sources: Iterable[SourceSlice]) -> str:
    """A channel's units as the first file spells them, or "". Raises if two files disagree."""
    first_units = first_label = first_normalized = ""
    for source in sources:
        units = source.units_of(source.channel_index(channel))
        if not units or units == first_units:
            continue
        if not first_units:
            first_units = units
            first_label = source.file.label
            first_normalized = _normalized(units)
        elif _normalized(units) != first_normalized:
            raise SettingNeededError(
                f"{source.file.label}: {channel!r} is in {units!r}, but {first_label} has it in "
                f"{first_units!r}. To convert each file from its own units, set "
                f"`convert: {{{channel}: {json.dumps(first_units)}}}` in wx.yaml. If only the "
                "spelling differs, set `units` on its source."
            )
    return first_units


def _normalized(units: str) -> str:
    """One spelling for `m/s`, `m s-1` and `m s**-1`."""
    units = re.sub(r"[\s*^]", "", units)
    units = re.sub(r"/([A-Za-z]+)(\d*)", lambda match: f"{match[1]}-{match[2] or 1}", units)
    return _UNIT_SYNONYMS.get(units.lower(), units)


def _channels_by_variable(inventory: SourceInventory, selection: Selection) -> dict[str, list[str]]:
    """The available channels: variables as they first appear, and levels ascending.

    A channel is available if it is on one of `levels` or is named itself, and is not static.
    """
    levels_by_variable: dict[str, dict[str, float]] = {}
    for source_slice in inventory.source_slices:
        names = source_slice.names
        named = [str(name) for name in selection.channels or () if name != names.variable]
        on_chosen_levels = names.among(chosen=None, levels=selection.levels)
        named_in_full = names.among(chosen=named, levels=None)
        indices = {*on_chosen_levels, *named_in_full}
        indices -= set(names.static(source_slice.piece, selection))
        for index in sorted(indices):
            channel = names.channels[index]
            variable = names.variable if names.levels else channel
            level = names.levels[index] if names.levels else _BELOW_ALL_LEVELS
            levels_by_variable.setdefault(variable, {}).setdefault(channel, level)
    return {
        variable: sorted(level_by_channel, key=level_by_channel.__getitem__)
        for variable, level_by_channel in levels_by_variable.items()
    }


def _add_derived(
    by_variable: dict[str, list[str]], derived: Mapping[str, Derivation], selection: Selection
) -> None:
    """Add the derived channels, but for those that are on none of `levels` and are not named."""
    on_levels = {f"{level:g}" for level in selection.levels or ()}
    for channel, derivation in derived.items():
        level = derivation.level
        is_on_level = level is None or not on_levels or f"{level:g}" in on_levels
        is_named = channel in (selection.channels or ()) or channel in selection.derive
        if not derivation.is_static and (is_on_level or is_named):
            channels = by_variable.setdefault(derivation.variable, [])
            if channel not in channels:
                channels.append(channel)


def _with_variables_expanded(
    wanted: Iterable[str | int], available: list[str], by_variable: dict[str, list[str]]
) -> list[str | int]:
    """Replace each variable by its channels, unless a channel has that very name."""
    expanded: list[str | int] = []
    for name in wanted:
        if name not in available and str(name) in by_variable:
            expanded += by_variable[str(name)]
        else:
            expanded.append(name)
    return expanded


def _check_none_is_static(
    unavailable: set[str | int], inventory: SourceInventory, derived: Mapping[str, Derivation]
) -> None:
    for name, derivation in derived.items():
        if derivation.is_static and name in unavailable:
            raise WxError(
                f"`derive.{name}` uses only static fields, so it is no channel. List it under "
                "`static` in wx.yaml."
            )
    for source_slice in inventory.static:
        for name in source_slice.names.channels:
            if name in unavailable:
                raise WxError(
                    f"{source_slice.file.label}: {name!r} has no time axis, so it is no channel. "
                    "List it under `static` in wx.yaml."
                )


def _check_all_have_a_grid(unavailable: set[str | int], inventory: SourceInventory) -> None:
    for name, label in inventory.without_grid.items():
        if name in unavailable:
            raise WxError(
                f"{label}: {name!r} has no latitudes and longitudes, so it is no channel. "
                "Add them to the file, or take it out of `channels` in wx.yaml."
            )


def _no_time_steps(inventory: SourceInventory) -> WxError:
    advice = "Check `source` in wx.yaml."
    if inventory.static:
        example = inventory.static[0]
        advice = (
            f"{example.file.label} has {example.piece.name!r} without a time. "
            "Add files with times, or set `axes: {time: ...}` and `time_units` on the source."
        )
    notes = "".join(f"\n  {note}" for note in inventory.notes)
    message = f"The source's files hold no time steps. {advice}{notes}"
    if inventory.static or inventory.static_needs_setting:
        return SettingNeededError(message)
    return WxError(message)


def check_refusals(inventory: SourceInventory, selection: Selection) -> None:
    """Raise for the variables that wx cannot take, unless the settings leave them out."""
    groups: dict[tuple[str, str], list[Refusal]] = {}
    for refusal in inventory.refused:
        if _is_selected(refusal, selection):
            groups.setdefault((refusal.label, refusal.cause), []).append(refusal)
    if not groups:
        return
    lines = []
    needs_setting = False
    for (label, cause), refusals in list(groups.items())[:_MAX_REFUSALS_SHOWN]:
        variables = dict.fromkeys(repr(refusal.variable) for refusal in refusals)
        lines.append(f"{label}: cannot take {listing(variables, 6)}, because {cause}.")
        needs_setting |= any(refusal.needs_setting for refusal in refusals)
    if inventory.source_slices:
        lines.append("Or list the other variables under `channels`.")
    error_type = SettingNeededError if needs_setting else WxError
    raise error_type("\n".join(lines))


def _is_selected(refusal: Refusal, selection: Selection) -> bool:
    """The levels of a refused variable may be unknown, so its name with any level counts."""
    if selection.named_channels is None:
        return True
    any_name = "|".join(re.escape(name) for name in refusal.names)
    selected = [*selection.named_channels, *(selection.static or ()), *selection.formula_inputs]
    return any(re.fullmatch(rf"({any_name})(_-?[\d.]+)?", name) for name in selected)


def _check_names_in_settings(
    inventory: SourceInventory, selection: Selection, derived: Mapping[str, Derivation]
) -> None:
    """Refuse a name that no file has. A mistyped one would otherwise change nothing, unnoticed."""
    names_in_files: set[str] = set()
    names_in_dataset: set[str] = set()
    for source_slice in (*inventory.source_slices, *inventory.static):
        names_in_files.update([source_slice.piece.name], source_slice.piece.channels)
        names_in_dataset.update([source_slice.names.variable], source_slice.names.channels)
    refused = set(chain.from_iterable(refusal.names for refusal in inventory.refused))
    names_in_files.update(old for old, new in selection.rename.items() if new in refused)
    _check_names("rename", selection.rename, names_in_files)
    for channel, derivation in derived.items():
        names_in_dataset.update([channel, derivation.variable])
    _check_names("static", selection.static or (), names_in_dataset)
    _check_names("accumulate", selection.accumulate, names_in_dataset)
    with_variables = names_in_dataset | {variable_and_level(name)[0] for name in names_in_dataset}
    _check_names("convert", selection.convert, with_variables)
    _check_names("hold", selection.hold, with_variables)
    if selection.regrid:
        _check_names("regrid.methods", selection.regrid.methods, with_variables)


def _check_names(setting: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise WxError(
                f"`{setting}` in wx.yaml names {name!r}, which no file has. "
                f"{suggestion(name, sorted(known))}"
            )


def _check_levels(inventory: SourceInventory, selection: Selection) -> None:
    known: set[float] = set()
    for source_slice in (*inventory.source_slices, *inventory.static):
        known.update(source_slice.names.levels or ())
    levels = selection.levels or []
    for wanted in levels:
        if wanted not in known:
            by_variable = _channels_by_variable(inventory, selection)
            available = list(chain.from_iterable(by_variable.values()))
            advice = named_levels_advice(inventory, available, levels)
            if advice:
                raise WxError(f"`levels` in wx.yaml has {wanted:g}, which no axis has.\n{advice}")
            choices = [f"{level:g}" for level in sorted(known)]
            raise WxError(
                f"`levels` in wx.yaml has {wanted:g}, which no file has. "
                f"Choose from: {listing(choices, 40)}."
            )
