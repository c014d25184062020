"""Finding a variable's horizontal axes, and the latitude and longitude of their points.

They come from the source's options, from its grid file, from latitude and longitude coordinates of
one or two dimensions, from a list of points (`point_grids`), or from a map's x and y.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.point_grids import find_point_grid
from wx_assets.sources.cf.projections import from_map, grid_mapping
from wx_assets.sources.model.coordinates import FileGrid, GridFile, GridKind, HorizontalCoordinates
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats
from wx_catalog.errors import SettingNeededError, WxError

_HORIZONTAL_TYPES = (None, "lat", "lon", "rotated lat", "rotated lon")


def find_grid(variable: Variable) -> FileGrid | None:
    """The grid that a variable lies on, or None if it is no field on a map. No values are read."""
    options = variable.group.options
    if options.lat is not None or options.lon is not None:
        return _grid_of_options(variable)
    return (
        find_in_grid_file(variable)
        or _grid_of_lat_lon(variable)
        or find_point_grid(variable)
        or _projected_grid(variable)
    )


def find_in_grid_file(variable: Variable) -> FileGrid | None:
    """The grid of the source's grid file that has the variable's dimensions, or else its sizes."""
    grid_file: GridFile | None = variable.group.options.grid_file
    if grid_file is None:
        return None
    sizes = variable.array.sizes
    free_dims = [dim for dim in sizes if variable.group.axis_type(dim) in _HORIZONTAL_TYPES]
    grids = grid_file.grids()
    fits = [(grid, list(grid.sizes)) for grid in grids if grid.sizes.items() <= sizes.items()]
    for grid in grids:
        shape = list(grid.sizes.values())
        for first in reversed(range(len(free_dims))):
            dims = free_dims[first : first + len(shape)]
            if [sizes[dim] for dim in dims] == shape:
                fits.append((grid, dims))
    if not fits:
        return None
    grid, dims = fits[0]

    def read() -> HorizontalCoordinates:
        grid_file.check_uuid(variable.group.attribute("uuidOfHGrid"))
        found = grid.read()
        own_dims = dict(zip(grid.sizes, dims, strict=True))
        return found._replace(y=found.y and own_dims[found.y], x=own_dims[found.x])

    return grid._replace(sizes={dim: sizes[dim] for dim in dims}, read=read)


def lat_lon_grid(lat: Array, lon: Array) -> FileGrid:
    """The rows and columns that these latitudes and longitudes give."""
    sizes = dict(list((lat.sizes | lon.sizes).items())[-2:])
    return FileGrid(GridKind.LAT_LON, sizes, partial(_from_lat_lon, lat, lon))


def _grid_of_lat_lon(variable: Variable) -> FileGrid | None:
    lat = _first_coordinate(variable, "lat")
    lon = _first_coordinate(variable, "lon")
    is_rotated = lat is None or lon is None
    if is_rotated:
        lat = _first_coordinate(variable, "rotated lat")
        lon = _first_coordinate(variable, "rotated lon")
    if lat is None or lon is None or (len(lat.dims) == 1 and lat.dims == lon.dims):
        return None
    grid = lat_lon_grid(lat, lon)
    read = partial(_from_rotated_pole, lat, lon, variable) if is_rotated else grid.read
    return grid._replace(read=_shared(variable, (lat, lon), read))


def _projected_grid(variable: Variable) -> FileGrid | None:
    group = variable.group
    mapping = grid_mapping(variable)
    by_axis = {group.map_axis(dim): group.dimension_coordinate(dim) for dim in variable.array.dims}
    y, x = by_axis.get("y"), by_axis.get("x")
    if mapping is None or y is None or x is None:
        return None
    read = _shared(variable, (y, x, mapping), partial(_from_projection, y, x, mapping))
    sizes = {dim: size for dim, size in variable.array.sizes.items() if dim in y.dims + x.dims}
    return FileGrid(GridKind.PROJECTED, sizes, read)


def _shared(
    variable: Variable, arrays: tuple[Array, ...], read: Callable[[], HorizontalCoordinates]
) -> Callable[[], HorizontalCoordinates]:
    """`read`, done once for all the variables that have these coordinates."""
    shared: Callable[[], HorizontalCoordinates]
    shared = variable.group.decoded.setdefault(arrays, cache(read))
    return shared


def _first_coordinate(variable: Variable, coordinate_type: str) -> Array | None:
    """The first coordinate of a type that is no scalar."""
    for coordinate in variable.coordinates(coordinate_type).values():
        if coordinate.dims:
            return coordinate
    return None


def _grid_of_options(variable: Variable) -> FileGrid | None:
    """Axes that cannot be recognized are taken to be the last two."""
    array = variable.array
    if len(array.axes) < 2:
        return None
    y = variable.axis("lat") or array.dims[-2]
    x = variable.axis("lon") or array.dims[-1]

    def read() -> HorizontalCoordinates:
        lat = _option_or_coordinate(variable, "lat", y)
        lon = _option_or_coordinate(variable, "lon", x)
        return HorizontalCoordinates(y, x, lat, lon)

    return FileGrid(GridKind.LAT_LON, {y: array.sizes[y], x: array.sizes[x]}, read)


def _option_or_coordinate(variable: Variable, option: str, axis: str) -> Floats:
    length = variable.array.sizes[axis]
    check_count("coordinates", (length,), MAX_COORDINATES)
    degrees = variable.group.options.degrees(option, length)
    if degrees is not None:
        return degrees
    coordinate = variable.group.dimension_coordinate(axis)
    if coordinate is None:
        raise SettingNeededError(
            f"its axis {axis!r} has no coordinates. Set `{option}` on its source"
        )
    return np.asarray(coordinate.values, np.float64)


def _from_lat_lon(lat: Array, lon: Array) -> HorizontalCoordinates:
    if len(lat.dims) == len(lon.dims) == 1:
        return HorizontalCoordinates(
            y=lat.dims[0], x=lon.dims[0], lat=lat.values.astype("f8"), lon=lon.values.astype("f8")
        )
    if lat.dims != lon.dims or len(lat.dims) > 3:
        raise WxError(f"its latitudes lie along {lat.dims}, but its longitudes along {lon.dims}")
    return HorizontalCoordinates.of_map(lat.dims[-2:], _without_time(lat), _without_time(lon))


def _without_time(coordinate: Array) -> Floats:
    """A coordinate's values (y, x). WRF repeats them at every time, of which two are compared."""
    if len(coordinate.dims) == 2:
        return coordinate.values.astype("f8")
    check_count("coordinates", coordinate.shape[1:], MAX_COORDINATES)

    def at_step(step: int) -> Any:
        return coordinate.read_coordinates((slice(step, step + 1), slice(None), slice(None)))[0]

    first = at_step(0)
    last = at_step(coordinate.shape[0] - 1)
    if not np.array_equal(first, last, equal_nan=True):
        raise WxError("its grid moves with time. Regrid it to a fixed one first")
    return first.astype("f8")


def _from_rotated_pole(lat: Array, lon: Array, variable: Variable) -> HorizontalCoordinates:
    mapping = grid_mapping(variable)
    if mapping is None:
        raise WxError("its grid is rotated, but no `grid_mapping` gives the pole. Add one")
    return _from_projection(lat, lon, mapping)


def _from_projection(y: Array, x: Array, mapping: Array) -> HorizontalCoordinates:
    check_count("grid points", (*y.shape, *x.shape), MAX_COORDINATES)
    rows, columns = y.values.astype("f8")[:, None], x.values.astype("f8")
    lat, lon = from_map(mapping, rows, columns, x.text("units"))
    return HorizontalCoordinates.of_map((*y.dims, *x.dims), lat, lon)
