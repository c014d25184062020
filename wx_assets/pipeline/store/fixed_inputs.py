"""Gathering what recipes need besides source channels: weights, and static fields."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from wx_assets.pipeline.assembly.recipe_book import RecipeBook
from wx_assets.pipeline.recipes.recipe import Indices, Recipe, Values
from wx_assets.pipeline.recipes.steps import Regridded
from wx_assets.pipeline.store.computation import FixedInputs, PartRegridding
from wx_assets.pipeline.store.regriddings import Regriddings
from wx_catalog.errors import WxError

Parts = dict[str, tuple[Indices, Indices]]  # By grid: the rows and columns that are read.


def fixed_inputs(
    recipes: Iterable[Recipe],
    book: RecipeBook,
    static: dict[tuple[str, str], Values],
    regriddings: Regriddings,
) -> tuple[FixedInputs, Parts]:
    """What these recipes need, and the part of each source grid that the target lies in."""
    grids = book.grids.by_digest
    used = {}
    for recipe in recipes:
        for step in recipe.steps():
            if isinstance(step, Regridded) and (step.field.grid, step.method) not in used:
                grid = step.field.grid
                try:
                    used[grid, step.method] = regriddings.get(grids[grid], step.method)
                except WxError as error:
                    raise WxError(f"`regrid` in wx.yaml, for {step.field}: {error}") from None

    parts: Parts = {}
    for grid in dict.fromkeys(grid for grid, _ in used):
        from_grid = [each for (source, _), each in used.items() if source == grid]
        rows = reduce(np.union1d, [each.source_rows for each in from_grid])
        columns = reduce(np.union1d, [each.source_columns for each in from_grid])
        parts[grid] = rows, columns
    shapes = {digest: grid.shape for digest, grid in grids.items()}
    shapes |= {grid: (len(rows), len(columns)) for grid, (rows, columns) in parts.items()}

    of_parts = {}
    for (grid, method), regridding in used.items():
        rows, columns = parts[grid]
        own = (
            rows.searchsorted(regridding.source_rows),
            columns.searchsorted(regridding.source_columns),
        )
        takes_all = (len(own[0]), len(own[1])) == shapes[grid]
        of_parts[grid, method] = PartRegridding(regridding, None if takes_all else own)
    cut_static = {
        (name, grid): values.take(parts[grid][0], 1).take(parts[grid][1], 2)
        if grid in parts
        else values
        for (name, grid), values in static.items()
    }
    return FixedInputs(shapes, cut_static, of_parts), parts
