"""Finding the variables that lie on a list of points: an unstructured grid, or stations.

CF gives such a list a latitude and a longitude along one dimension. `meshes` and `healpix` find
those that are described in other ways.
"""

import re
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from wx_assets.sources.cf.cells import by_cell, find_areas, in_degrees, padded, read_areas
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.cf.healpix import healpix_grids
from wx_assets.sources.cf.meshes import is_part_of_mesh, mesh_grids
from wx_assets.sources.model.coordinates import FileGrid, GridKind, HorizontalCoordinates
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats
from wx_assets.sources.model.protocol import Points
from wx_catalog.errors import WxError

MESH_DIMS = re.compile(r"cell|edge|vertex|vertices|node|face", re.IGNORECASE)

_STATION_DIMS = re.compile(r"station|stn|site", re.IGNORECASE)
# By a part of the name of a dimension, or by ICON's name of the latitudes.
_KINDS = {"edge|^elat ": GridKind.EDGES, "vertex|vertices|node|^vlat ": GridKind.VERTICES}
_ICON_AND_SCRIP_NAMES = re.compile(r"(?:[cve]|grid_center_)(lat|lon)")
_ORTHOGONAL = "Rewrite it with the dimensions (time, station), and one time axis for all stations"


def point_grids(group: Group) -> list[FileGrid]:
    """Every list of points in a group. Of those along one dimension, the first is the usual one."""
    if "point grids" not in group.decoded:
        found = [
            *mesh_grids(group),
            *healpix_grids(group),
            *_cf_grids(group),
            *_reduced_gaussian_grids(group),
            *_ragged_grids(group),
        ]
        group.decoded["point grids"] = [grid._replace(read=cache(grid.read)) for grid in found]
    grids: list[FileGrid] = group.decoded["point grids"]
    return grids


def find_point_grid(variable: Variable) -> FileGrid | None:
    """The list of points that a variable lies on: that of the `coordinates` it names, if any."""
    array = variable.array
    grids = [grid for grid in point_grids(variable.group) if grid.sizes.keys() <= set(array.dims)]
    named = set(array.text("coordinates").split())
    return max(grids, key=lambda grid: len(named.intersection(grid.arrays)) > 1, default=None)


def describes_points(variable: Variable, grid: FileGrid) -> bool:
    """Whether an array on a list of points is no field, as a station's name or a cell's area is."""
    array = variable.array
    if array.is_text or "cf_role" in array.attrs or "instance_dimension" in array.attrs:
        return True
    if variable.coordinates("time") and variable.axis("time"):
        return False
    areas = [find_areas(variable.group, dim) for dim in grid.sizes]
    is_named = variable.name in (*grid.arrays, *areas)
    return is_named or "sample_dimension" in array.attrs or is_part_of_mesh(variable)


def check_times_are_shared(variable: Variable, point_dim: str) -> None:
    """Refuse a variable whose points each have their own times."""
    group = variable.group
    if group.axis_type(point_dim) == "time":
        raise WxError(
            "it lies along a track, and wx needs points that stay in place. Grid it first"
        )
    times = variable.coordinates("time")
    if any(array.axes and point_dim not in array.axes for array in times.values()):
        return
    named = ["time", *variable.array.text("coordinates").split()]
    if any(point_dim in array.axes for name, array in times.items() if name in named):
        raise WxError(f"each of its points has its own times. {_ORTHOGONAL}")


def _cf_grids(group: Group) -> Iterator[FileGrid]:
    """The pairs of coordinates that variables name, and then any along one dimension."""
    roles = {name: _role(group, name) for name, a in group.arrays.items() if len(a.dims) == 1}
    lists = [array.text("coordinates").split() for array in group.arrays.values()]
    pairs: dict[str, str] = {}
    for names in (*lists, list(roles)):
        for lat_role, lon_role in (("lat", "lon"), ("y", "x")):
            lon_names = [name for name in names if roles.get(name) == lon_role]
            for lat in (name for name in names if roles.get(name) == lat_role):
                alike = [n for n in lon_names if group.arrays[n].dims == group.arrays[lat].dims]
                if alike:
                    pairs.setdefault(lat, alike[0])
    for lat, lon in pairs.items():
        sizes = group.arrays[lat].sizes
        (dim,) = sizes
        kinds = (kind for clue, kind in _KINDS.items() if re.search(clue, f"{lat} {dim}".lower()))
        kind = next(kinds, GridKind.CELLS)
        arrays = (lat, lon, _bounds_name(group, lat), _bounds_name(group, lon))
        yield FileGrid(kind, sizes, partial(_read_cf, group, lat, lon, kind), arrays)


def _role(group: Group, name: str) -> str | None:
    """Whether a coordinate is "lat" or "lon", or the "y" or "x" of a rotated or projected grid."""
    usual_name = _ICON_AND_SCRIP_NAMES.fullmatch(name)
    if usual_name:
        return usual_name[1]
    if group.types[name] in ("lat", "lon"):
        return group.types[name]
    return {
        **dict.fromkeys(("grid_latitude", "projection_y_coordinate"), "y"),
        **dict.fromkeys(("grid_longitude", "projection_x_coordinate"), "x"),
    }.get(group.arrays[name].text("standard_name"))


def _bounds_name(group: Group, name: str) -> str:
    """The array of a coordinate's corners, or empty text. Some tools drop `bounds`."""
    coordinate = group.arrays[name]
    usual_names = [f"{name}_{suffix}" for suffix in ("bnds", "bounds", "vertices")]
    for candidate in (coordinate.text("bounds"), *usual_names, name.replace("center", "corner")):
        bounds = group.arrays.get(candidate)
        if bounds is not None and len(bounds.dims) == 2 and coordinate.dims[0] in bounds.dims:
            return candidate
    return ""


def _read_cf(group: Group, lat_name: str, lon_name: str, kind: GridKind) -> HorizontalCoordinates:
    (dim,) = group.arrays[lat_name].dims
    lat, lon = in_degrees(group, lat_name, lon_name)
    if _are_stations(group, dim):
        return HorizontalCoordinates(None, dim, lat, lon, Points(are_stations=True))
    corners = _corners(group, lat_name, lon_name) if kind == GridKind.CELLS else None
    points = Points(areas=read_areas(group, dim), corners=corners)
    return HorizontalCoordinates(None, dim, lat, lon, points)


def _corners(group: Group, lat_name: str, lon_name: str) -> Floats | None:
    names = _bounds_name(group, lat_name), _bounds_name(group, lon_name)
    if not all(names):
        return None
    (dim,) = group.arrays[lat_name].dims
    lat, lon = (by_cell(group.arrays[name], dim) for name in names)
    if lat.shape != lon.shape or lat.shape[1] < 3:
        return None
    is_given = np.isfinite(lat) & np.isfinite(lon)
    lat[is_given], lon[is_given] = in_degrees(
        group, lat_name, lon_name, (lat[is_given], lon[is_given])
    )
    return padded(lat, lon)


def _are_stations(group: Group, dim: str) -> bool:
    has_identifiers = any(
        array.text("cf_role") == "timeseries_id" and dim in array.dims
        for array in group.arrays.values()
    )
    is_series = group.attribute("featureType").lower().startswith("timeseries")
    return has_identifiers or is_series or _STATION_DIMS.search(dim) is not None


def _reduced_gaussian_grids(group: Group) -> Iterator[FileGrid]:
    """As CDO writes them: the latitude of each row, and the number of its points."""
    users = [a for a in group.arrays.values() if a.text("CDI_grid_type") == "gaussian_reduced"]
    if not users:
        return
    lat_name = users[0].text("CDI_grid_latitudes") or "lat"
    counts_name = users[0].text("CDI_grid_reduced_points") or "reduced_points"
    if group.arrays.keys() >= {lat_name, counts_name}:
        dim, size = users[0].dims[-1], users[0].shape[-1]
        read = partial(_read_reduced_rows, group, lat_name, counts_name, dim, size)
        yield FileGrid(GridKind.CELLS, {dim: size}, read, is_geographic=True)


def _read_reduced_rows(
    group: Group, lat_name: str, counts_name: str, dim: str, size: int
) -> HorizontalCoordinates:
    check_count("grid points", (size,), MAX_COORDINATES)
    row_lat, counts = group.arrays[lat_name].values, group.arrays[counts_name].values
    if counts.sum() != size or not np.allclose(row_lat, -row_lat[::-1], atol=1e-3):
        raise WxError("it is a part of a reduced grid, without longitudes. Use its GRIB file")
    lon = np.concatenate([np.arange(count) * 360 / count for count in counts.tolist()])
    lat = np.repeat(row_lat.astype("f8"), counts.astype(np.intp))
    return HorizontalCoordinates(None, dim, lat, lon, Points())


def _ragged_grids(group: Group) -> Iterator[FileGrid]:
    """The dimension along which a ragged array has the reports of all stations, to refuse it."""

    def refuse() -> HorizontalCoordinates:
        raise WxError(f"it is a ragged array of stations' reports. {_ORTHOGONAL}")

    for array in group.arrays.values():
        if "sample_dimension" in array.attrs:
            yield FileGrid(GridKind.CELLS, {array.text("sample_dimension"): 0}, refuse)
        elif "instance_dimension" in array.attrs:
            yield FileGrid(GridKind.CELLS, array.sizes, refuse)
