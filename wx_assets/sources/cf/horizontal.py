"""Finding a variable's two horizontal axes, and the latitude and longitude of their points.

They come from the source's options, from latitude and longitude coordinates of one or two
dimensions, or from the coordinates of a grid with a rotated pole.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats, as_axes
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.sphere import lat_lon_of, unit_vectors

UNSTRUCTURED = (
    "its grid is unstructured, with no rows and columns. "
    "Regrid it to latitudes and longitudes first, as with `cdo remapcon`"
)


class HorizontalCoordinates(NamedTuple):
    """The names of a variable's axes of rows and of columns, with true degrees along them."""

    y: str
    x: str
    lat: Floats  # `lat` and `lon` are each one axis, or are both (y, x).
    lon: Floats


def find_horizontal_coordinates(variable: Variable) -> HorizontalCoordinates | None:
    """A variable's horizontal coordinates, or None if it is no field on a map."""
    options = variable.group.options
    if options.lat is not None or options.lon is not None:
        return _from_options(variable)
    lat = _first_coordinate(variable, "lat")
    lon = _first_coordinate(variable, "lon")
    is_rotated = lat is None or lon is None
    if is_rotated:
        lat = _first_coordinate(variable, "rotated lat")
        lon = _first_coordinate(variable, "rotated lon")
    if lat is None or lon is None:
        return None
    decoded = variable.group.decoded
    if (lat, lon) not in decoded:
        if is_rotated:
            decoded[lat, lon] = _from_rotated_pole(lat, lon, variable)
        else:
            decoded[lat, lon] = _from_lat_lon(lat, lon)
    return decoded[lat, lon]


def _first_coordinate(variable: Variable, coordinate_type: str) -> Array | None:
    """The first coordinate of a type that is no scalar."""
    for coordinate in variable.coordinates(coordinate_type).values():
        if coordinate.dims:
            return coordinate
    return None


def _from_options(variable: Variable) -> HorizontalCoordinates | None:
    """Axes that cannot be recognized are taken to be the last two."""
    array = variable.array
    if len(array.axes) < 2:
        return None
    y = variable.axis("lat") or array.dims[-2]
    x = variable.axis("lon") or array.dims[-1]
    lat = _option_or_coordinate(variable, "lat", y)
    lon = _option_or_coordinate(variable, "lon", x)
    return HorizontalCoordinates(y, x, lat, lon)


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
        if lat.dims == lon.dims:
            raise WxError(UNSTRUCTURED)
        return HorizontalCoordinates(
            y=lat.dims[0], x=lon.dims[0], lat=lat.values.astype("f8"), lon=lon.values.astype("f8")
        )
    if lat.dims != lon.dims or len(lat.dims) > 3:
        raise WxError(f"its latitudes lie along {lat.dims}, but its longitudes along {lon.dims}")
    return _from_points(lat.dims[-2:], _without_time(lat), _without_time(lon))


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


def _from_points(dims: tuple[str, ...], lat: Floats, lon: Floats) -> HorizontalCoordinates:
    lat, lon, is_transposed = as_axes(lat, lon)
    y, x = reversed(dims) if is_transposed else dims
    return HorizontalCoordinates(y, x, lat, lon)


def _from_rotated_pole(lat: Array, lon: Array, variable: Variable) -> HorizontalCoordinates:
    """True coordinates for those of CF's grid mapping `rotated_latitude_longitude`."""
    grid_mapping = variable.group.arrays.get(variable.array.text("grid_mapping"))
    attrs = grid_mapping.attrs if grid_mapping else {}
    if "grid_north_pole_latitude" not in attrs or "grid_north_pole_longitude" not in attrs:
        raise WxError("its grid is rotated, but no `grid_mapping` gives the pole. Add one")
    pole_lat = _angle(attrs, "grid_north_pole_latitude")
    pole_lon = _angle(attrs, "grid_north_pole_longitude")
    # The rotated grid's meridian on which the true pole lies.
    pole_meridian = _angle(attrs, "north_pole_grid_longitude")
    check_count("grid points", (*lat.shape, *lon.shape), MAX_COORDINATES)

    # The rotated frame's axes in the true frame: z is its pole, and x is on that meridian.
    z_axis, x_axis = unit_vectors(np.array([pole_lat, pole_lat + 90]), np.array(pole_lon))
    rotation = np.stack([x_axis, np.cross(z_axis, x_axis), z_axis])
    points = unit_vectors(lat.values.astype("f8")[:, None], lon.values.astype("f8") - pole_meridian)
    true_lat, true_lon = lat_lon_of(points @ rotation)
    return _from_points((*lat.dims, *lon.dims), true_lat, true_lon)


def _angle(attrs: Mapping[str, Any], name: str) -> float:
    return float(np.ravel(attrs.get(name, 0))[0])
