"""A variable's two horizontal axes, and where their points lie."""

from typing import Any, NamedTuple

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.roles import Variable
from wx_assets.sources.model.limits import MOST_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats, as_axes
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.grid import degrees_of, unit_vectors

UNSTRUCTURED = (
    "its grid is unstructured, with no rows and columns. "
    "Regrid it to latitudes and longitudes first, as with `cdo remapcon`"
)


class Plane(NamedTuple):
    y: str
    x: str
    lat: Floats
    lon: Floats


def find_plane(variable: Variable) -> Plane | None:
    """None if the variable is no field on a map."""
    options, memo = variable.group.options, variable.group.memo
    if options.lat is not None or options.lon is not None:
        return _given(variable)
    lat, lon = (_first(variable, role) for role in ("lat", "lon"))
    make = _of_coordinates
    if lat is None or lon is None:
        lat, lon = (_first(variable, role) for role in ("rotated lat", "rotated lon"))
        make = _unrotated
    if lat is None or lon is None:
        return None
    if (key := (lat, lon)) not in memo:
        memo[key] = make(lat, lon, variable)
    return memo[key]  # type: ignore[return-value]


def _first(variable: Variable, role: str) -> Array | None:
    return next((array for array in variable.coordinates(role).values() if array.dims), None)


def _given(variable: Variable) -> Plane | None:
    array, options = variable.array, variable.group.options
    if len(array.axes) < 2:
        return None
    y, x = variable.axis("lat") or array.dims[-2], variable.axis("lon") or array.dims[-1]
    degrees = []
    for name, axis in (("lat", y), ("lon", x)):
        check_count("coordinates", (array.sizes[axis],), MOST_COORDINATES)
        own, given = variable.along(axis), options.degrees(name, array.sizes[axis])
        if given is None and own is None:
            raise SettingNeededError(
                f"its axis {axis!r} has no coordinates. Set `{name}` on its source"
            )
        degrees.append(np.asarray(own.values if given is None and own else given, np.float64))
    return Plane(y, x, *degrees)


def _of_coordinates(lat: Array, lon: Array, variable: Variable) -> Plane:
    if len(lat.dims) == len(lon.dims) == 1:
        if lat.dims == lon.dims:
            raise WxError(UNSTRUCTURED)
        return Plane(*lat.dims, *lon.dims, lat.values.astype("f8"), lon.values.astype("f8"))
    if lat.dims != lon.dims or len(lat.dims) > 3:
        raise WxError(f"its latitudes lie along {lat.dims}, but its longitudes along {lon.dims}")
    return _of_points(lat.dims[-2:], _fixed(lat), _fixed(lon))


def _fixed(coordinate: Array) -> Floats:
    """WRF repeats its coordinates at every time."""
    if len(coordinate.dims) == 2:
        return coordinate.values.astype("f8")
    check_count("coordinates", coordinate.shape[1:], MOST_COORDINATES)
    ends = (slice(at, at + 1) for at in (0, coordinate.shape[0] - 1))
    first, last = (coordinate.read((end, slice(None), slice(None)))[0] for end in ends)
    if not np.array_equal(first, last):
        raise WxError("its grid moves with time. Regrid it to a fixed one first")
    return first.astype("f8")


def _of_points(dims: tuple[str, ...], lat: Floats, lon: Floats) -> Plane:
    lat, lon, swapped = as_axes(lat, lon)
    y, x = dims[:: -1 if swapped else 1]
    return Plane(y, x, lat, lon)


def _unrotated(lat: Array, lon: Array, variable: Variable) -> Plane:
    mapping = variable.group.arrays.get(variable.array.text("grid_mapping"))
    attrs: Any = mapping.attrs if mapping else {}
    if not {"grid_north_pole_latitude", "grid_north_pole_longitude"} <= attrs.keys():
        raise WxError("its grid is rotated, but no `grid_mapping` gives the pole. Add one")
    pole_lat, pole_lon, spin = (
        float(np.ravel(attrs.get(key, 0))[0])
        for key in (
            "grid_north_pole_latitude",
            "grid_north_pole_longitude",
            "north_pole_grid_longitude",
        )
    )
    check_count("grid points", (*lat.shape, *lon.shape), MOST_COORDINATES)
    # The true pole lies on the rotated grid's meridian `spin`.
    up, front = unit_vectors(np.array([pole_lat, pole_lat + 90]), np.array(pole_lon))
    points = unit_vectors(lat.values.astype("f8")[:, None], lon.values.astype("f8") - spin)
    true = degrees_of(points @ np.stack([front, np.cross(up, front), up]))
    return _of_points((*lat.dims, *lon.dims), *true)
