"""Putting together each channel's recipe from the settings.

The order is: read, convert, turn winds, hold or accumulate, derive, regrid. A channel is derived on
its inputs' grid where they share one, and else after they are regridded. So that a field is
regridded once and not for each term, sums are taken on the source's grid.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.formulas.derivations import Derivation
from wx_assets.formulas.units import conversion
from wx_assets.pipeline.assembly.accumulations import Terms
from wx_assets.pipeline.assembly.conversions import is_converted
from wx_assets.pipeline.assembly.derived_channels import (
    Derivations,
    derived_entry,
    own_accumulation,
)
from wx_assets.pipeline.assembly.grid_winds import component_of
from wx_assets.pipeline.assembly.grids import KnownGrids
from wx_assets.pipeline.assembly.input_series import InputSeries
from wx_assets.pipeline.assembly.series import SourceSeries
from wx_assets.pipeline.assembly.static_sources import home_grid, static_sources, taking_static
from wx_assets.pipeline.inventory.inventory import SourceInventory
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.recipes.methods import regrid_method
from wx_assets.pipeline.recipes.recipe import Recipe, Values
from wx_assets.pipeline.recipes.steps import (
    Converted,
    Derived,
    Joined,
    Regridded,
    SourceField,
    StaticInput,
    Turned,
)
from wx_assets.pipeline.recipes.time_steps import Accumulated, Held
from wx_assets.pipeline.recipes.winds import direction_of_x
from wx_assets.sources.model.protocol import AlongGrid
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid


def _made_once(make: Callable[..., Recipe]) -> Callable[..., Recipe]:
    """Have a planner's method give the very same step when it is asked for it again."""

    def made(planner: "RecipePlanner", *arguments: Any) -> Recipe:
        key = (make, *arguments)
        if key not in planner._made:
            planner._made[key] = make(planner, *arguments)
        return planner._made[key]

    return made


@dataclass(eq=False)
class RecipePlanner:
    """Makes recipes. A step that several channels need is made once, and so is worked out once."""

    inventory: SourceInventory
    selection: Selection
    derivations: Derivations
    inputs: InputSeries
    grid: Grid  # The dataset's.
    grids: KnownGrids = field(default_factory=KnownGrids)
    # By name and grid: the cosines and sines by which winds are turned.
    angles: dict[tuple[str, str], Values] = field(default_factory=dict)
    static_grids: dict[str, Grid] = field(default_factory=dict)  # Where each input is taken from.

    def __post_init__(self) -> None:
        self._target = self.grids.digest_of(self.grid)
        self._made: dict[tuple[object, ...], Recipe] = {}

    def recipe(self, channel: str) -> Recipe:
        """The recipe of one of the dataset's channels, or of a derived static field."""
        if channel in self.derivations:
            return self._on_target(self._derived(channel, False), channel, self.units(channel))
        return self._on_target(self._source(channel, False), channel, self.units(channel))

    def units(self, channel: str) -> str:
        """The units that a channel has in the dataset."""
        if channel not in self.derivations:
            return self.inputs.units[channel]
        return self._converted_to(channel) or self.derivations[channel].units

    def _converted_to(self, channel: str) -> str | None:
        """Where a formula replaces a field that it reads, `convert` is for that field."""
        derivation = self.derivations[channel]
        if channel in derivation.source_inputs:
            return None
        return derived_entry(self.selection.convert, channel, derivation)

    @_made_once
    def _derived(self, channel: str, as_term: bool) -> Recipe:
        """With `as_term`, it is part of a formula that is accumulated, so its inputs are not."""
        derivation = self.derivations[channel]
        is_summed = bool(own_accumulation(channel, derivation, self.selection))
        arguments = [
            self._argument(name, derivation, as_term or is_summed) for name in derivation.inputs
        ]
        if len({argument.grid for argument in arguments}) > 1:
            arguments = [
                self._on_target(argument, name, self._units_of_input(name, derivation))
                for name, argument in zip(derivation.inputs, arguments, strict=True)
            ]
        grid = arguments[0].grid if arguments else self._target
        recipe: Recipe = Derived(grid, channel, derivation, tuple(arguments))
        units = self._converted_to(channel)
        if units:
            recipe = _in_units(recipe, channel, derivation.units, units)
        if channel in self.inputs.formula_terms:
            recipe = self._accumulated(recipe, *self.inputs.formula_terms[channel])
        return recipe

    def _argument(self, name: str, derivation: Derivation, as_term: bool) -> Recipe:
        if name in derivation.source_inputs:
            is_static = name in derivation.static_inputs
            return self._static(name) if is_static else self._source(name, as_term)
        if self._converted_to(name):
            raise WxError(
                f"`convert` in wx.yaml names {name!r}, which is derived, and which "
                f"`derive.{derivation.variable}` uses in turn. Convert the inputs of {name!r} in "
                "its place, or write the factor into its formula."
            )
        return self._derived(name, as_term)

    def _units_of_input(self, name: str, derivation: Derivation) -> str:
        if name in derivation.source_inputs:
            return self.inputs.units.get(name, "")
        return self.units(name)

    @_made_once
    def _source(self, channel: str, as_term: bool) -> Recipe:
        recipe = self._at_own_times(channel)
        if channel in self.inputs.held:
            return self.inputs.held[channel].applied_to(recipe)
        if as_term:
            return recipe
        return self._accumulated(recipe, self.inputs.series[channel], self.inputs.terms[channel])

    @_made_once
    def _at_own_times(self, channel: str) -> Recipe:
        """A source channel, on its files' grid or, if they have several, on the dataset's."""
        series = self.inputs.series[channel]
        example_of_kind: dict[tuple[str, AlongGrid | None], SourceSlice] = {}
        kind_of_source = []
        for source in series.sources:
            component = None
            if channel in self.inputs.partners:
                component = component_of(channel, source, self.selection.regrid)
            kind = (self.grids.digest_of(source.subset.grid), component)
            example_of_kind.setdefault(kind, source)
            kind_of_source.append(list(example_of_kind).index(kind))
        stretches = [
            self._turned(channel, along, example, grid) if along else self._read(channel, grid)
            for (grid, along), example in example_of_kind.items()
        ]
        if len(stretches) == 1:
            return stretches[0]
        units = self.inputs.units[channel]
        on_target = tuple(self._on_target(stretch, channel, units) for stretch in stretches)
        stretch_of_time = np.array(kind_of_source)[series.source_index]
        return Joined(self._target, on_target, series.times.seconds, stretch_of_time)

    @_made_once
    def _read(self, channel: str, grid: str) -> Recipe:
        changes = is_converted(channel, self.inputs.series[channel].sources)
        return SourceField(grid, channel, self.inputs.units[channel] if changes else None)

    def _turned(self, channel: str, along: AlongGrid, example: SourceSlice, grid: str) -> Recipe:
        partner = self.inputs.partners[channel]
        self.inputs.check_same_units(channel, partner)
        angles = []
        direction = direction_of_x(example, along)
        for name, values in zip(("cosine of x", "sine of x"), direction, strict=True):
            self.angles[name, grid] = values[None]
            angles.append(StaticInput(grid, name))
        own, other = self._read(channel, grid), self._read(partner, grid)
        if along.axis == "x":
            return Turned(grid, "east", own, other, *angles)
        return Turned(grid, "north", other, own, *angles)

    @_made_once
    def _static(self, name: str) -> Recipe:
        sources = static_sources(self.inventory, taking_static(self.selection, [name]))[name]
        of_channels = (series.sources[0].subset.grid for series in self.inputs.series.values())
        grid = home_grid(sources, [*of_channels, self.grid]) if self.selection.regrid else self.grid
        self.static_grids[name] = grid
        return StaticInput(self.grids.digest_of(grid), name)

    def _accumulated(self, recipe: Recipe, series: SourceSeries, terms: Terms) -> Recipe:
        if not terms.signs.any():
            return recipe
        term_times = series.times.seconds[terms.time_indices]
        order = np.lexsort((term_times, -terms.signs, terms.frames))
        factors = terms.signs * (1.0 if terms.weights is None else terms.weights)
        return Accumulated(
            recipe.grid,
            recipe,
            terms.method,
            ends=self.inputs.times.seconds[terms.frames[order]],
            term_times=term_times[order],
            factors=factors[order].astype(np.float64),
            checked_channel=series.channels[0] if terms.may_reset else None,
        )

    def _on_target(self, recipe: Recipe, channel: str, units: str) -> Recipe:
        if recipe.grid == self._target:
            return recipe
        variable, _ = variable_and_level(channel)
        return self._regridded(recipe, regrid_method(self.selection, channel, variable, units))

    @_made_once
    def _regridded(self, recipe: Recipe, method: str) -> Recipe:
        if isinstance(recipe, StaticInput):  # It is regridded as it is read, by its own method.
            return StaticInput(self._target, recipe.name)
        if isinstance(recipe, Held):  # Each value is then regridded once, however long it is held.
            return replace(recipe, grid=self._target, field=self._regridded(recipe.field, method))
        min_valid = self.selection.regrid.min_valid if self.selection.regrid else 0.0
        weights = self.grids.weights_key(recipe.grid, self.grid, method)
        return Regridded(self._target, recipe, method, min_valid, weights)


def _in_units(recipe: Recipe, channel: str, units: str, wanted: str) -> Recipe:
    try:
        change = conversion(units, wanted)
    except WxError as error:
        raise WxError(
            f"`convert` in wx.yaml cannot turn the derived {channel!r} from {units!r} into "
            f"{wanted!r}. {error} Its entry under `derive` may give its `units`."
        ) from None
    return recipe if change.is_identity else Converted(recipe.grid, recipe, change, wanted)
