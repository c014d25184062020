"""The setting `derive`: which fields the sources offer to formulas, and which those then read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wx_assets.config.selection import Selection
from wx_assets.formulas.derivations import Derivation, FieldInfo, plan_derivations
from wx_assets.pipeline.assembly.channels import check_refusals
from wx_assets.pipeline.assembly.conversions import wanted_units
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.sources.model.selection import in_period
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError

Derivations = Mapping[str, Derivation]  # By derived channel.


def plan_derived_channels(
    inventory: SourceInventory, selection: Selection, project_root: Path
) -> Derivations:
    """All that the entries of `derive` give, whether or not the dataset takes it."""
    if not selection.derive:
        return {}
    fields = _offered_fields(inventory, selection)
    try:
        return plan_derivations(selection.derive, fields, project_root)
    except WxError:
        check_refusals(inventory, selection)  # An input may be absent because it was refused.
        raise


def derived_entry(entries: Mapping[str, str], channel: str, derivation: Derivation) -> str | None:
    """What a setting such as `accumulate` says of a derived channel, or else of its variable."""
    return entries.get(channel) or entries.get(derivation.variable)


def own_accumulation(channel: str, derivation: Derivation, selection: Selection) -> str | None:
    """What `accumulate` says of a derived channel.

    Where a formula replaces a field that it reads, an entry of that name is the source field's.
    """
    if channel in derivation.source_inputs:
        return None
    return derived_entry(selection.accumulate, channel, derivation)


def taken_static(derivations: Derivations, selection: Selection) -> list[str]:
    """The derived fields without a time axis that the dataset takes."""
    return [
        name
        for name, derivation in derivations.items()
        if derivation.is_static
        and (selection.static is None or {name, derivation.variable} & set(selection.static))
    ]


@dataclass
class FieldsRead:
    """The source channels that some of a dataset's channels are made of, by how they are read."""

    # Those that are taken as the dataset would hold them: sampled, held or accumulated.
    as_channels: dict[str, None] = field(default_factory=dict)
    # For each formula that `accumulate` names, those that it takes at their own times.
    as_terms: dict[str, list[str]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """All of them, each once."""
        terms = [name for names in self.as_terms.values() for name in names]
        return list(dict.fromkeys([*self.as_channels, *terms]))


def fields_read(channels: list[str], derivations: Derivations, selection: Selection) -> FieldsRead:
    """Follow each of the dataset's channels back to the source channels that have times."""
    read = FieldsRead()
    visited: set[tuple[str, str | None]] = set()

    def visit(channel: str, summed: str | None) -> None:
        if (channel, summed) in visited:
            return
        visited.add((channel, summed))
        derivation = derivations[channel]
        _check_not_held(channel, derivation, selection)
        if own_accumulation(channel, derivation, selection):
            if summed:
                raise WxError(
                    f"`accumulate` in wx.yaml names {summed!r}, and also {channel!r}, which it is "
                    "derived from. Keep one of them."
                )
            summed = channel
            read.as_terms.setdefault(channel, [])
        for name in derivation.inputs:
            if name in derivation.static_inputs:
                continue
            if name not in derivation.source_inputs:
                visit(name, summed)
            elif summed:
                read.as_terms[summed].append(name)
            else:
                read.as_channels[name] = None

    for channel in channels:
        if channel in derivations:
            visit(channel, None)
        else:
            read.as_channels[channel] = None
    return read


def _check_not_held(channel: str, derivation: Derivation, selection: Selection) -> None:
    if channel not in derivation.source_inputs and derived_entry(
        selection.hold, channel, derivation
    ):
        raise WxError(
            f"`hold` in wx.yaml names {channel!r}, which is derived. Name the slower ones among "
            f"its inputs in its place: {', '.join(derivation.inputs)}."
        )


def _offered_fields(inventory: SourceInventory, selection: Selection) -> dict[str, FieldInfo]:
    """Every field of the sources, in the units of its first file in the period that has any."""
    in_or_near = sorted(
        inventory.source_slices, key=lambda each: not in_period(each.times, selection).any()
    )
    fields: dict[str, FieldInfo] = {}
    for source_slice in (*in_or_near, *inventory.static):
        names = source_slice.names
        for index, channel in enumerate(names.channels):
            if channel in fields and (fields[channel].units or source_slice.piece.times is None):
                continue
            variable, level = variable_and_level(channel)
            if names.levels:
                variable, level = names.variable, names.levels[index]
            units = wanted_units(channel, source_slice, selection) or source_slice.units_of(index)
            is_static = source_slice.piece.times is None or channel in (selection.static or ())
            fields[channel] = FieldInfo(variable, level, units, is_static)
    return fields
