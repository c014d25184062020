"""Finding the variables that are a vector's components along a grid, and not east and north."""

import re
from typing import Literal

from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.model.coordinates import FileGrid, HorizontalCoordinates
from wx_assets.sources.model.protocol import AlongGrid
from wx_assets.sources.model.vectors import (
    GEOGRAPHIC_GRIB_GRIDS,
    IN_GRIB_NAME,
    Component,
    partner_name,
    winds_by_name,
)

_IN_STANDARD_NAME = re.compile(
    r"(?<![a-z])(?:([xy])(?=_(?:wind|velocity|stress|transport|displacement|force))"
    r"|grid_(east|north)ward)"
)
_NO_VECTOR = re.compile(r"square_of_|product_of_| ")  # A blank leads to "standard_error" or such.
_EAST_OR_NORTH = re.compile(r"eastward|northward|zonal|meridional", re.IGNORECASE)
_WRF_WINDS = re.compile(r"([UV])(10|\1|_PL|_ZL)?")
_COMPONENTS: dict[str, Component] = {
    **dict.fromkeys(("x", "u", "east"), "x"),
    **dict.fromkeys(("y", "v", "north"), "y"),
}


def find_along_grid(
    variable: Variable, grid: FileGrid, horizontal: HorizontalCoordinates
) -> AlongGrid | None:
    """How a variable lies along its grid. None for a scalar, or if x and y are east and north."""
    component = _component(variable)
    if component is None:
        return find_unmarked_winds(variable, horizontal, [variable.name]).get(variable.name)
    if horizontal.points is not None:  # Without rows, nothing shows where x points.
        grib_grid = variable.array.text("GRIB_gridType")
        is_geographic = grid.is_geographic or grib_grid in GEOGRAPHIC_GRIB_GRIDS
        return None if is_geographic else AlongGrid(axis=component, partner="")
    if horizontal.lat.ndim == 1:
        return None
    x_axis, x_rises = _run_of_x(variable, horizontal)
    partner = _partner(variable, component)
    return AlongGrid(axis=component, partner=partner, x_axis=x_axis, x_rises=x_rises)


def find_unmarked_winds(
    variable: Variable, horizontal: HorizontalCoordinates, names: list[str]
) -> dict[str, AlongGrid]:
    """Those of a variable's `names` that sound like winds, if nothing says how they point."""
    array = variable.array
    if horizontal.lat.ndim == 1 or array.text("GRIB_uvRelativeToGrid"):
        return {}
    if _EAST_OR_NORTH.search(array.text("standard_name") + array.text("long_name")):
        return {}
    x_axis, x_rises = _run_of_x(variable, horizontal)
    return winds_by_name(names, x_axis, x_rises=x_rises)


def _run_of_x(variable: Variable, horizontal: HorizontalCoordinates) -> tuple[Literal[0, 1], bool]:
    """Which axis of the coordinates is x, and whether x rises with its index."""
    x_dim = _x_dimension(variable, horizontal)
    coordinate = variable.group.dimension_coordinate(x_dim)
    if coordinate is None or coordinate.is_text:
        x_rises = variable.array.text("GRIB_iScansNegatively") != "1"
    else:
        x_rises = bool(coordinate.values[0] <= coordinate.values[-1])
    return (1 if x_dim == horizontal.x else 0), x_rises


def _component(variable: Variable) -> Component | None:
    """By CF's standard name, by WRF's own names, or by what cfgrib keeps of a GRIB message."""
    array = variable.array
    standard_name = array.text("standard_name")
    if _NO_VECTOR.search(standard_name):
        return None
    match = _IN_STANDARD_NAME.search(standard_name)
    if match is None and any(dim.startswith("west_east") for dim in array.dims):
        match = _WRF_WINDS.fullmatch(variable.name)
    if match is None and array.text("GRIB_uvRelativeToGrid") == "1":
        match = IN_GRIB_NAME.search(array.text("GRIB_name"))
    if match is None:
        return None
    return _COMPONENTS[(match[1] or match[2]).lower()]


def _partner(variable: Variable, component: Component) -> str:
    """Names decide. Where they suggest nothing, the file's only such pair belongs together."""
    same: list[str] = []
    opposite: list[str] = []
    for name in variable.group.arrays:
        other = Variable(name, variable.group)
        if _quantity(other) != _quantity(variable) or _component(other) is None:
            continue
        (same if _component(other) == component else opposite).append(name)
    partner = partner_name(variable.name, component, opposite)
    if not partner and len(same) == len(opposite) == 1:
        return opposite[0]
    return partner


def _quantity(variable: Variable) -> str:
    """What the standard names of both components have in common."""
    standard_name = _IN_STANDARD_NAME.sub("", variable.array.text("standard_name"))
    return re.sub("(east|north)ward", "", standard_name)


def _x_dimension(variable: Variable, horizontal: HorizontalCoordinates) -> str:
    """The axis that says it is x, or else the one that varies faster in the file."""
    slower, faster = (dim for dim in variable.array.dims if dim in (horizontal.y, horizontal.x))
    group = variable.group
    is_swapped = group.map_axis(slower) == "x" or group.map_axis(faster) == "y"
    return slower if is_swapped else faster
