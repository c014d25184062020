"""Meshes whose cells list their vertices: those of the UGRID conventions, and MPAS's."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.cells import by_cell, corners_at, in_degrees, read_areas
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.model.coordinates import FileGrid, GridKind, HorizontalCoordinates
from wx_assets.sources.model.orientation import Floats
from wx_assets.sources.model.protocol import Points
from wx_catalog.errors import WxError
from wx_catalog.grids.sphere import lat_lon_of, unit_vectors

_UGRID_LOCATIONS = {"face": GridKind.CELLS, "node": GridKind.VERTICES, "edge": GridKind.EDGES}
_MPAS_LOCATIONS = {"Cell": GridKind.CELLS, "Vertex": GridKind.VERTICES, "Edge": GridKind.EDGES}
_MPAS_MESH_ARRAYS = re.compile(
    r"(lat|lon|[xyzf]|area|angle|d[cv]|boundary|bdyMask|obtuse)(Cell|Edge|Vertex|Triangle)"
    r"|\w+On(Cell|Edge|Vertex)\w*|indexTo\w+ID|mesh[A-Z]\w+|gridSpacing|(cell|triangle\w*)Quality"
)


def mesh_grids(group: Group) -> Iterator[FileGrid]:
    """The cells, the vertices and the edges of each mesh in a group."""
    for array in group.arrays.values():
        if array.text("cf_role") == "mesh_topology":
            yield from _ugrid_grids(group, array)
    for location, kind in _MPAS_LOCATIONS.items():
        names = (f"lat{location}", f"lon{location}")
        if all(name in group.arrays and len(group.arrays[name].dims) == 1 for name in names):
            read = partial(_read_mpas, group, location)
            yield FileGrid(kind, group.arrays[names[0]].sizes, read, names)


def is_part_of_mesh(variable: Variable) -> bool:
    """Whether an array without times is one with which MPAS or ICON describes its mesh."""
    arrays = variable.group.arrays
    is_icon_grid_file = "vertex_of_cell" in arrays and "neighbor_cell_index" in arrays
    return is_icon_grid_file or _MPAS_MESH_ARRAYS.fullmatch(variable.name) is not None


def _read_mpas(group: Group, location: str) -> HorizontalCoordinates:
    if group.attribute("on_a_sphere").upper() == "NO":
        raise WxError("its mesh lies on a plane, and not on the Earth. Use one on a sphere")
    arrays = group.arrays
    (dim,) = arrays[f"lat{location}"].dims
    lat, lon = in_degrees(group, f"lat{location}", f"lon{location}")
    corners = None
    if location == "Cell" and arrays.keys() >= {"verticesOnCell", "latVertex", "lonVertex"}:
        indices = by_cell(arrays["verticesOnCell"], dim) - 1
        if "nEdgesOnCell" in arrays:  # Past that number, entries may hold anything.
            indices[np.arange(indices.shape[1]) >= arrays["nEdgesOnCell"].values[:, None]] = -1
        corners = corners_at(indices, *in_degrees(group, "latVertex", "lonVertex"))
    points = Points(areas=read_areas(group, dim), corners=corners)
    return HorizontalCoordinates(None, dim, lat, lon, points)


def _ugrid_grids(group: Group, mesh: Array) -> Iterator[FileGrid]:
    named = [name for key in mesh.attrs for name in mesh.text(key).split() if name in group.arrays]
    for location, kind in _UGRID_LOCATIONS.items():
        centres = _coordinate_names(group, mesh, location)
        nodes = _node_list(group, mesh, location)
        array = group.arrays[centres[0]] if centres else nodes
        if array is None:
            continue
        stated_dim = mesh.text(f"{location}_dimension")
        dim = stated_dim if stated_dim in array.dims else array.dims[0]
        read = partial(_read_ugrid, group, mesh, location, dim)
        yield FileGrid(kind, {dim: array.sizes[dim]}, read, tuple(named))


def _coordinate_names(group: Group, mesh: Array, location: str) -> tuple[str, str] | None:
    """The (latitude, longitude) of a location, or else its (y, x), which UGRID lists as x, y."""
    names = [
        name
        for name in mesh.text(f"{location}_coordinates").split()
        if name in group.arrays and len(group.arrays[name].dims) == 1
    ]
    by_type = {group.types[name]: name for name in names}
    if "lat" in by_type and "lon" in by_type:
        return by_type["lat"], by_type["lon"]
    if len(names) < 2:
        return None
    first, second, *_ = names
    clues = f"{first} {group.arrays[first].text('standard_name')}".lower()
    is_y_first = re.search(r"(?<![a-z])(y|lat|latitude)(?![a-z])", clues)
    return (first, second) if is_y_first else (second, first)


def _node_list(group: Group, mesh: Array, location: str) -> Array | None:
    """The array that lists the nodes of each face or edge."""
    nodes = group.arrays.get(mesh.text(f"{location}_node_connectivity"))
    return nodes if nodes is not None and len(nodes.dims) == 2 else None


def _read_ugrid(group: Group, mesh: Array, location: str, dim: str) -> HorizontalCoordinates:
    corners = None
    nodes = _node_list(group, mesh, location)
    node_names = _coordinate_names(group, mesh, "node")
    if nodes is not None and node_names is not None:
        indices = by_cell(nodes, dim) - float(nodes.text("start_index") or 0)
        corners = corners_at(indices, *in_degrees(group, *node_names))
    centre_names = _coordinate_names(group, mesh, location)
    if centre_names is not None:
        lat, lon = in_degrees(group, *centre_names)
    elif corners is not None:
        lat, lon = _centres(corners)
    else:
        raise WxError(f"its mesh does not say where each {location} lies. Add `node_coordinates`")
    points = Points(areas=read_areas(group, dim), corners=corners if location == "face" else None)
    return HorizontalCoordinates(None, dim, lat, lon, points)


def _centres(corners: Floats) -> tuple[Floats, Floats]:
    """The mean place of each cell's distinct corners."""
    is_distinct = (corners != np.roll(corners, 1, axis=1)).any(axis=2)
    vectors = unit_vectors(corners[..., 0], corners[..., 1])
    return lat_lon_of((vectors * is_distinct[..., None]).sum(axis=1))
