"""Reading the centres, corners and areas of a list of points, in the form that `Points` has."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.cf.projections import from_map, grid_mapping
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats
from wx_catalog.errors import WxError

_IN_RADIANS_UNSAID = re.compile(r"(lat|lon)(Cell|Vertex|Edge)|[cve](lat|lon)")  # MPAS and ICON.
_USUAL_AREAS = ("areaCell", "areaTriangle", "cell_area", "dual_area", "grid_area", "area")
_MAX_CORNERS = 8 * MAX_COORDINATES  # Of all cells together.


def in_degrees(
    group: Group, lat_name: str, lon_name: str, values: tuple[Floats, Floats] | None = None
) -> tuple[Floats, Floats]:
    """True degrees for two coordinates, which may be in radians, rotated or projected.

    With `values`, such as those of their bounds, these are converted in their place.
    """
    lat_array, lon_array = group.arrays[lat_name], group.arrays[lon_name]
    lat, lon = values or (lat_array.values.astype("f8"), lon_array.values.astype("f8"))
    units = lon_array.text("units")
    if units.lower().startswith("rad") or (not units and _IN_RADIANS_UNSAID.fullmatch(lon_name)):
        return np.degrees(lat), np.degrees(lon)
    is_on_map = lon_array.text("standard_name").startswith(("projection_", "grid_"))
    if not is_on_map and (group.types[lon_name] == "lon" or units.lower().startswith("deg")):
        return lat, lon
    for name in group.arrays:
        mapping = grid_mapping(Variable(name, group))
        if mapping is not None:
            return from_map(mapping, lat, lon, units)
    raise WxError(
        f"its coordinates {lon_name!r} and {lat_name!r} are no longitudes and latitudes, and no "
        "`grid_mapping` gives their projection. Add one, or units of degrees"
    )


def find_areas(group: Group, dim: str) -> str | None:
    """The name of the array of cell areas along a dimension: by `cell_measures`, or by its own."""
    names = []
    for array in group.arrays.values():
        names += re.findall(r"area:\s*(\S+)", array.text("cell_measures"))
    names += [name for name, a in group.arrays.items() if a.text("standard_name") == "cell_area"]
    for name in (*names, *_USUAL_AREAS):
        if name in group.arrays and group.arrays[name].dims == (dim,):
            return name
    return None


def read_areas(group: Group, dim: str) -> Floats | None:
    """The cell areas along a dimension, or None unless the file has one for every cell."""
    name = find_areas(group, dim)
    if name is None or group.arrays[name].is_text:
        return None
    areas = group.arrays[name].values.astype("f8")
    return areas if (np.isfinite(areas) & (areas > 0)).all() else None


def by_cell(array: Array, dim: str) -> Floats:
    """An array of each cell's corners as (cell, corner), with NaN where it is marked as missing."""
    check_count("corners of cells", array.shape, _MAX_CORNERS)
    values = array.read_coordinates((slice(None), slice(None))).astype("f8")
    return values if array.dims[0] == dim else values.T


def corners_at(indices: Floats, lat: Floats, lon: Floats) -> Floats | None:
    """The corners of cells that list their vertices from 0. Negative or NaN entries are padding."""
    is_corner = indices >= 0
    if (indices[is_corner] >= len(lat)).any():
        raise WxError(
            f"its cells name vertices beyond the {len(lat):,} that it has. Check `start_index`"
        )
    positions = np.where(is_corner, indices, 0).astype(np.intp)
    return padded(np.where(is_corner, lat[positions], np.nan), lon[positions])


def padded(lat: NDArray[Any], lon: NDArray[Any]) -> Floats | None:
    """Corners (cell, corner, 2), in which a cell repeats its last one in place of those it lacks.

    None unless the first corner of every cell is there.
    """
    is_corner = (np.abs(lat) < 90.001) & (np.abs(lon) <= 720)
    if not is_corner.size or not is_corner[:, 0].all():
        return None
    latest = np.maximum.accumulate(np.where(is_corner, np.arange(lat.shape[1]), 0), axis=1)
    corners = [np.take_along_axis(degrees, latest, axis=1) for degrees in (lat, lon)]
    return np.stack(corners, axis=-1)
