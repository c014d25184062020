"""Where the points of a field lie: the `Grid` protocol, each kind of grid, and making one.

Other folders import all of these from here. To add a kind:

1. subclass `Grid` in a file of its own, and write its abstract methods;
2. have `grid_from_arrays` return it;
3. add an example to `GRIDS` in tests/catalog/grids/test_grid_contract.py.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from wx_catalog.grids.curvilinear import CurvilinearGrid
from wx_catalog.grids.points import PointGrid
from wx_catalog.grids.protocol import Grid
from wx_catalog.grids.rectilinear import RectilinearGrid
from wx_catalog.grids.sphere import Floats, Indices

__all__ = [
    "CurvilinearGrid",
    "Floats",
    "Grid",
    "Indices",
    "PointGrid",
    "RectilinearGrid",
    "grid_from_arrays",
    "group_by_weight",
    "make_grid",
]


def grid_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Grid:
    """The grid whose `to_arrays` gave these. Other arrays among them are ignored."""
    lat, lon = arrays["lat"], arrays["lon"]
    if "areas" not in arrays:
        return make_grid(lat, lon)
    return PointGrid(lat, lon, arrays["areas"], arrays.get("corners"), bool(arrays["are_stations"]))


def make_grid(lat: Floats, lon: Floats) -> Grid:
    """The grid that has these coordinates: an axis of each, or both for every point (y, x)."""
    if lat.ndim == 2:
        return CurvilinearGrid(lat, lon)
    return RectilinearGrid(lat, lon)


def group_by_weight(fields: NDArray[Any], weights: Floats) -> NDArray[Any]:
    """Reshape fields (..., y, x) to (..., run, point), where a run's points share one weight.

    `weights` are a grid's, so a run is a row or a single point, in the order of `weights.ravel()`.
    """
    return fields.reshape(*fields.shape[:-2], weights.size, -1)
