"""Finding a recipe's channels in a source, under whatever names and in whatever units it has."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wx_assets.formulas.units import conversion_or_none, same_units
from wx_assets.init import variables
from wx_assets.init.variables import KnownVariable, Substitute
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.protocol import level_names
from wx_catalog.channels import variable_and_level
from wx_catalog.times import TimeAxis

_HOUR = 3600
_FEWEST_LEVELS_OF_A_COLUMN = 10


class _Match(NamedTuple):
    """How a channel of the recipe is had from one that the source has."""

    rename: dict[str, str]
    convert: dict[str, str]
    accumulate: dict[str, str]
    source_slices: list[SourceSlice]


@dataclass
class ChannelFinder:
    """Looks for channels, and gathers the settings that give those which it finds."""

    inventory: SourceInventory
    levels: list[float]  # The recipe's.
    rename: dict[str, str] = field(default_factory=dict)
    convert: dict[str, str] = field(default_factory=dict)
    accumulate: dict[str, str] = field(default_factory=dict)
    derive: dict[str, dict[str, Any]] = field(default_factory=dict)
    causes: dict[str, str] = field(default_factory=dict)  # Why a field that is there will not do.
    # Of each source channel that is used, by its name in the dataset.
    slices: dict[str, list[SourceSlice]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._slices_in_source: dict[str, list[SourceSlice]] = {}
        for source_slice in (*self.inventory.source_slices, *self.inventory.static):
            for channel in source_slice.names.channels:
                self._slices_in_source.setdefault(channel, []).append(source_slice)
        self._refusals = {refusal.variable: refusal for refusal in self.inventory.refused}

    def take(self, channel: str, *, is_static: bool = False) -> bool:
        """Whether the source has this channel, or what it can be derived from."""
        match = self._match(channel, is_static)
        if match:
            self._use(channel, match)
            return True
        variable, level = variable_and_level(channel)
        if level is None:
            substitute = variables.SUBSTITUTES_AT_THE_SURFACE.get(variable)
        else:
            substitute = variables.SUBSTITUTES_ON_LEVELS.get(variable)
        return substitute is not None and self._derive(channel, level, substitute)

    def has_levels(self, variable: str) -> bool:
        """Whether a name of the recipe stands for levels."""
        if variable in variables.ON_LEVELS:
            return True
        is_known = variable in variables.AT_THE_SURFACE or variable in self._slices_in_source
        in_source = (variable_and_level(channel)[0] for channel in self._slices_in_source)
        return not is_known and variable in in_source

    def _use(self, channel: str, match: _Match) -> None:
        self.rename |= match.rename
        self.convert |= match.convert
        self.accumulate |= match.accumulate
        self.slices[channel] = match.source_slices

    def _derive(self, channel: str, level: float | None, substitute: Substitute) -> bool:
        inputs = []
        matches: dict[str, _Match | None] = {}
        for name in substitute.inputs:
            if level is None and name in variables.ON_LEVELS:  # The whole column.
                column = {each: self._match(each) for each in level_names(name, self.levels)}
                if len(column) < _FEWEST_LEVELS_OF_A_COLUMN:
                    return False
                matches |= column
                inputs.append(name)
            else:
                inputs += level_names(name, None if level is None else [level])
                matches[inputs[-1]] = self._match(inputs[-1])
        found = {name: match for name, match in matches.items() if match}
        if len(found) < len(matches):
            return False
        for name, match in found.items():
            self._use(name, match)
        self.derive[channel] = {"function": substitute.function, "inputs": inputs}
        return True

    def _match(self, channel: str, is_static: bool = False) -> _Match | None:
        """The first field that fits, under any of the names that the channel may have."""
        variable, level = variable_and_level(channel)
        table = variables.AT_THE_SURFACE if level is None else variables.ON_LEVELS
        known = table.get(variable, KnownVariable(""))
        for name in (variable, *known.other_names):
            in_source = name + channel.removeprefix(variable)
            slices = self._slices_in_source.get(in_source, [])
            slices = [each for each in slices if is_static or each.piece.times is not None]
            # Only an axis of levels is renamed as a whole.
            is_on_axis = all(each.names.levels for each in slices)
            old, new = (name, variable) if is_on_axis else (in_source, channel)
            rename = {old: new} if old != new else {}
            # A refused `z` is taken to be the one on levels.
            is_ambiguous = level is None and name in variables.ON_LEVELS
            refusal = None if is_ambiguous else self._refusals.get(name)
            if slices:
                match = self._checked(channel, in_source, known, slices)
                if match:
                    return match._replace(rename=rename)
            elif refusal and refusal.needs_setting:  # The user is then told which.
                return _Match(rename, {}, {}, [])
            elif refusal:
                self.causes[channel] = f"{name!r} cannot be taken, because {refusal.cause}"
        return None

    def _checked(
        self, channel: str, name: str, known: KnownVariable, slices: list[SourceSlice]
    ) -> _Match | None:
        """A match, unless the source's channel `name` has the wrong units or too short sums."""
        variable, _ = variable_and_level(channel)
        convert = {}
        for units in {each.units_of(each.channel_index(name)) for each in slices}:
            if not (units and known.units) or same_units(units, known.units):
                continue
            if conversion_or_none(units, known.units) is None:
                self.causes[channel] = f"it is in {units!r}, which is not {known.units!r}"
                return None
            # `z` would name the surface field too, which need not have the same units.
            convert[channel if variable == "z" else variable] = known.units
        if not known.is_sum:
            return _Match({}, convert, {}, slices)
        period = _period_of_sums(name, slices)
        if period is None:
            self.causes[channel] = (
                f"ERA5's {name!r} is a sum over one hour, and the source lacks the hours in between"
            )
            return None
        return _Match({}, convert, {channel: period}, slices)


def _period_of_sums(name: str, slices: list[SourceSlice]) -> str | None:
    """The entry of `accumulate` for a sum, or None if its values leave time uncovered."""
    seconds = np.unique(np.concatenate([each.times.seconds for each in slices]))
    spacing = TimeAxis(seconds, slices[0].times.calendar).step.length
    starts = slices[0].piece.sums_from
    if isinstance(starts, list):
        longest = (slices[0].times.seconds - np.array(starts)).max()
        return "auto" if longest >= spacing else None
    if starts == "last step":
        return "auto"
    in_name = re.search(r"_(\d+)hr$", name)
    hours = int(in_name[1]) if in_name else 1
    return f"{hours}h" if hours * _HOUR >= spacing else None
