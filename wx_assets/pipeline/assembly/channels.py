"""Which of the sources' channels a dataset has, and in which units."""

import re
from collections.abc import Iterable

from wx_assets.config.selection import Selection
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_catalog.channels import channel_indices
from wx_catalog.errors import SettingNeededError, WxError, listing, suggestion

_SYNONYMS = {
    **dict.fromkeys(("kelvin", "degk", "degreesk"), "K"),
    **dict.fromkeys(("pascal", "pascals"), "Pa"),
    **dict.fromkeys(("meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("(0-1)", "0-1", "fraction", "dimensionless"), "1"),
    **dict.fromkeys(("celsius", "degreescelsius", "degreesc", "deg_c"), "degC"),
}


def known_channels(inventory: SourceInventory, selection: Selection) -> dict[str, list[str]]:
    """Each variable's channels: variables as they first appear, and levels ascending."""
    levels: dict[str, dict[str, float]] = {}
    for source_slice in inventory.source_slices:
        names = source_slice.names
        named = [str(name) for name in selection.channels or () if name != names.variable]
        offered = {*names.among(None, selection.levels), *names.among(named, None)}
        for at in sorted(offered - {*names.static(source_slice.piece, selection)}):
            name = names.channels[at]
            own = levels.setdefault(names.variable if names.levels else name, {})
            own.setdefault(name, names.levels[at] if names.levels else -1e30)
    return {variable: sorted(own, key=own.__getitem__) for variable, own in levels.items()}


def choose_channels(
    inventory: SourceInventory, selection: Selection
) -> tuple[list[str], list[str]]:
    """The chosen ones, and all."""
    _check_refusals(inventory, selection)
    _check_names(inventory, selection)
    variables = known_channels(inventory, selection)
    known = list(dict.fromkeys(name for own in variables.values() for name in own))
    if not known:
        raise (SettingNeededError if inventory.static else WxError)(no_steps(inventory))
    wanted = selection.channels and [
        each
        for name in selection.channels
        for each in ([name] if name in known else variables.get(str(name), [name]))
    ]
    for source_slice in inventory.static:
        if names := [
            name for name in source_slice.names.channels if name in {*(wanted or ())} - {*known}
        ]:
            raise WxError(
                f"{source_slice.file.label}: {names[0]!r} has no time axis, so it is no channel. "
                "List it under `static` in wx.yaml."
            )
    try:
        return [known[index] for index in channel_indices(known, wanted)], known
    except WxError as error:
        raise WxError(f"`channels` in wx.yaml does not fit the source. {error}") from None


def no_steps(inventory: SourceInventory) -> str:
    advice = "Check `source` in wx.yaml."
    if inventory.static:
        advice = (
            f"{inventory.static[0].file.label} has {inventory.static[0].piece.name!r} without a time. "
            "Add files with times, or set `axes: {time: ...}` and `time_units` on the source."
        )
    notes = "".join(f"\n  {note}" for note in inventory.notes)
    return f"The source's files hold no time steps. {advice}{notes}"


def _check_refusals(inventory: SourceInventory, selection: Selection) -> None:
    named, lines = [*(selection.named_channels or ()), *(selection.static or ())], []
    causes: dict[tuple[str, str], dict[str, None]] = {}
    needs_setting = False
    for label, names, cause, has_cure in inventory.refused:
        pattern = rf"({'|'.join(map(re.escape, names))})(_-?[\d.]+)?"
        if selection.named_channels is None or any(re.fullmatch(pattern, name) for name in named):
            causes.setdefault((label, cause), {})[repr(names[0])] = None
            needs_setting |= has_cure
    for (label, cause), variables in causes.items():
        lines.append(f"{label}: cannot take {listing(variables, 6)}, because {cause}.")
    if lines:
        others = ["Or list the other variables under `channels`."] * bool(inventory.source_slices)
        raise (SettingNeededError if needs_setting else WxError)("\n".join(lines[:20] + others))


def _check_names(inventory: SourceInventory, selection: Selection) -> None:
    """A mistyped name would otherwise change nothing, unnoticed."""
    source_slices = [*inventory.source_slices, *inventory.static]
    refused = {name for each in inventory.refused for name in each.names}
    before = {name for s in source_slices for name in (s.piece.name, *s.piece.channels)}
    after = {name for s in source_slices for name in (s.names.variable, *s.names.channels)}
    before |= {old for old, new in selection.rename.items() if new in refused}
    settings = (("rename", selection.rename, before), ("static", selection.static, after))
    for key, given, known in (*settings, ("accumulate", selection.accumulate, after)):
        for name in given or ():
            if name not in known:
                raise WxError(
                    f"`{key}` in wx.yaml names {name!r}, which no file has. "
                    f"{suggestion(name, sorted(known))}"
                )
    levels = sorted(
        {level for source_slice in source_slices for level in source_slice.names.levels or ()}
    )
    if lacking := [level for level in selection.levels or () if level not in levels]:
        raise WxError(
            f"`levels` in wx.yaml has {lacking[0]:g}, which no file has. "
            f"Choose from: {listing((f'{level:g}' for level in levels), 40)}."
        )


def check_one_kind(channel: str, sources: Iterable[SourceSlice]) -> None:
    kinds = {each.piece.kind: each.file.label for each in sources if each.piece.kind}
    if len(kinds) > 1:
        (kind, label), (other_kind, other_label) = [*kinds.items()][:2]
        raise SettingNeededError(
            f"{other_label}: {channel!r} is {other_kind}, but in {label} it is {kind}. "
            "Set `rename` on the source of one of them."
        )


def one_unit(channel: str, sources: Iterable[SourceSlice]) -> str:
    spellings: dict[str, tuple[str, str]] = {}
    for each in sources:
        if unit := each.unit(each.names.channels.index(channel)):
            spellings.setdefault(_plainly(unit), (unit, each.file.label))
    found = list(spellings.values())
    if len(found) > 1:
        (unit, label), (other_unit, other_label) = found[:2]
        raise SettingNeededError(
            f"{other_label}: {channel!r} is in {other_unit!r}, but {label} has it in {unit!r}. "
            "Convert one of them. If only the spelling differs, set `units` on its source."
        )
    return found[0][0] if found else ""


def _plainly(unit: str) -> str:
    """`m/s`, `m s-1` and `m s**-1` are one unit."""
    unit = re.sub(r"[\s*^]", "", unit)
    unit = re.sub(r"/([A-Za-z]+)(\d*)", lambda match: f"{match[1]}-{match[2] or 1}", unit)
    return _SYNONYMS.get(unit.lower(), unit)
