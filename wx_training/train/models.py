"""Making a run's network: the user's own, or the reference one for the kind of grid."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax

from wx_catalog.grids.grid import Grid, PointGrid
from wx_catalog.runtime import plugins
from wx_catalog.settings.training import TrainingSettings
from wx_training.train.geometry import Geometry
from wx_training.train.graph_network import GraphNetwork
from wx_training.train.network import Network


def make_network(settings: TrainingSettings, inputs: int, outputs: int, grid: Grid) -> Any:
    """Make the untrained network, which maps (inputs, *grid.dims) to (outputs, *grid.dims)."""
    constructor: Callable[..., Any] = GraphNetwork if isinstance(grid, PointGrid) else Network
    if settings.model is not None:
        constructor = plugins.resolve("model", settings.model, Path.cwd())
    options: dict[str, Any] = dict(settings.model_options)
    if _requires_geometry(constructor):
        options.setdefault("geometry", Geometry(grid))
    arguments = inputs, outputs, grid.field_shape, grid.is_periodic, jax.random.key(settings.seed)
    with explaining_point_shapes(grid):
        return plugins.call("model", settings.model, constructor, *arguments, **options)


@contextmanager
def explaining_point_shapes(grid: Grid) -> Iterator[None]:
    """Add the likely cause to the error of a model that expects rows and columns."""
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(grid, PointGrid):
            error.add_note(
                f"The grid {grid} has no rows and columns: a model gets `grid={grid.field_shape}` "
                "and features as (inputs, point). If yours needs rows, `regrid` the dataset to a "
                "regular grid, or leave `model` out for the graph network."
            )
        raise


def _requires_geometry(constructor: Callable[..., Any]) -> bool:
    """An argument `geometry` that has a default is one of the model's own options."""
    parameter = inspect.signature(constructor).parameters.get("geometry")
    return parameter is not None and parameter.default is parameter.empty
