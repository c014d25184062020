"""Finishing a dataset's static fields: regridding them, deriving others, and feeding formulas."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.assembly.grid_winds import component_of
from wx_assets.pipeline.assembly.recipe_book import RecipeBook
from wx_assets.pipeline.assembly.static_sources import taking_static
from wx_assets.pipeline.recipes.methods import regrid_method
from wx_assets.pipeline.recipes.recipe import Recipe, Values
from wx_assets.pipeline.recipes.steps import StaticInput
from wx_assets.pipeline.store.computation import ChannelGroup, Computation
from wx_assets.pipeline.store.fixed_inputs import fixed_inputs
from wx_assets.pipeline.store.regriddings import Regriddings
from wx_assets.pipeline.store.static import StaticCopy, read_static_copies
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.protocol import Correction
from wx_catalog.channels import variable_and_level
from wx_catalog.errors import WxError
from wx_catalog.reuse.cache import Cache


@dataclass(frozen=True)
class StaticFields:
    """The static fields of a dataset, in order of name."""

    names: list[str]
    values: NDArray[np.float32]  # (field, lat, lon)
    files: list[str]  # The labels of the files that hold them.
    notes: list[str]  # A warning for each field that was left out, or has no values.
    corrections: list[Correction] = field(default_factory=list)
    recipes: dict[str, str] = field(default_factory=dict)  # In words, for those that are changed.


def read_static(assembly: Assembly, cache: Cache) -> StaticFields:
    """The static fields that the settings ask for, on the dataset's grid."""
    book, selection = assembly.recipes, assembly.recipes.selection
    regriddings = Regriddings(cache, assembly.grid)
    grids = [assembly.grid, *book.grids.by_digest.values()]
    copies, notes = read_static_copies(book.inventory, selection, grids, cache)
    fields = {}
    recipes = {}
    for name in sorted(copies.keys() - book.static.keys()):
        label = copies[name].source_slice.file.label
        try:
            fields[name], recipe = _on_target(name, copies[name], book, regriddings)
        except WxError as error:
            fault = f"{label}: the static field {name!r} cannot be regridded. {error}"
            if selection.static is not None:
                raise WxError(fault) from None
            notes.append(f"{fault} It is left out.")
            continue
        if recipe != name:
            recipes[name] = recipe
        if np.isnan(fields[name]).all():
            notes.append(
                f"{label}: the static field {name!r} is missing at every point. "
                "Fetch it again, or set `static` in wx.yaml without it."
            )
    used = [copies[name] for name in fields]
    fields |= _derive(book, regriddings)
    recipes |= {name: str(recipe) for name, recipe in book.static.items()}
    used += _inputs_of([*book.computed.values(), *book.static.values()], book, cache).values()

    names = sorted(fields)
    values = np.array([fields[name] for name in names], np.float32).reshape(
        -1, *assembly.grid.shape
    )
    # One NaN for all, so that equal values hash alike.
    values = np.where(np.isnan(values), np.float32("nan"), values)
    files = sorted({label for copy in used for label in copy.files})
    corrections = [correction for copy in used for correction in copy.corrections]
    return StaticFields(names, values, files, notes, corrections, recipes)


def read_static_inputs(
    recipes: Iterable[Recipe], book: RecipeBook, regriddings: Regriddings
) -> dict[tuple[str, str], Values]:
    """The static fields that some recipes take, by name and grid."""
    recipes = list(recipes)
    copies = _inputs_of(recipes, book, regriddings.cache)
    inputs = dict(book.angles)
    for step in _static_steps(recipes, book):
        values = copies[step.name].values
        if step.grid == book.grids.digest_of(regriddings.target):
            values, _ = _on_target(step.name, copies[step.name], book, regriddings)
        inputs[step.name, step.grid] = values[None]
    return inputs


def _static_steps(recipes: list[Recipe], book: RecipeBook) -> list[StaticInput]:
    """The steps that take a static field of the sources, each field on each grid once."""
    steps = (step for recipe in recipes for step in recipe.steps() if isinstance(step, StaticInput))
    distinct = {(step.name, step.grid): step for step in steps}
    return [step for key, step in distinct.items() if key not in book.angles]


def _inputs_of(recipes: list[Recipe], book: RecipeBook, cache: Cache) -> dict[str, StaticCopy]:
    copies: dict[str, StaticCopy] = {}
    for name in dict.fromkeys(step.name for step in _static_steps(recipes, book)):
        selection = taking_static(book.selection, [name])
        own, _ = read_static_copies(book.inventory, selection, [book.static_grids[name]], cache)
        copies[name] = own[name]
    return copies


def _on_target(
    name: str, copy: StaticCopy, book: RecipeBook, regriddings: Regriddings
) -> tuple[NDArray[np.float32], str]:
    """A field on the dataset's grid, and its recipe in words."""
    source_slice, regrid = copy.source_slice, book.selection.regrid
    channel = source_slice.channel_index(name)
    units = source_slice.units_of(channel)
    recipe = f"{name} in {units}" if channel in source_slice.converted else name
    if regrid is None or same_grid(source_slice.subset.grid, regriddings.target):
        return copy.values, recipe
    if component_of(name, source_slice, regrid):
        raise WxError(
            f"{name!r} may point along the axes of its grid, and only winds with a time axis are "
            "turned to east and north. Leave it out of `static`."
        )
    method = regrid_method(book.selection, name, variable_and_level(name)[0], units, copy.values)
    grid = book.grids.by_digest[book.grids.digest_of(source_slice.subset.grid)]
    regridding = regriddings.get(grid, method)
    part = copy.values[np.ix_(regridding.source_rows, regridding.source_columns)]
    out = np.empty(regriddings.target.shape, np.float32)
    regridding.apply(part[None, None], out[None, None], regrid.min_valid)
    return out, f"{recipe}, regridded ({method})"


def _derive(book: RecipeBook, regriddings: Regriddings) -> dict[str, NDArray[np.float32]]:
    """The static fields that are formulas of others."""
    recipes = dict(enumerate(book.static.values()))
    inputs = read_static_inputs(recipes.values(), book, regriddings)
    fixed, _ = fixed_inputs(recipes.values(), book, inputs, regriddings)
    values = np.empty((len(recipes), 1, *regriddings.target.shape), np.float32)
    group = ChannelGroup(recipes, bundles={}, step_bytes=1)
    Computation(np.zeros(1, np.int64), [group], fixed).fill(dict(enumerate(values)))
    return dict(zip(book.static, values[:, 0], strict=True))
