"""One small mesh as each model writes it, with areas that are known without wx."""

import numpy as np
import xarray as xr
from point_archives import scattered
from scipy.spatial import SphericalVoronoi
from writers import raw_grib

COUNT = 30
LAT, LON = scattered(COUNT)
UUID = "a27b8de6-18c4-11e4-820a-b5b098c6a5c0"


def _vectors(lat, lon):
    lat, lon = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


_VORONOI = SphericalVoronoi(_vectors(LAT, LON))
_VORONOI.sort_vertices_of_regions()
AREAS = _VORONOI.calculate_areas()
NODE_LAT = np.degrees(np.arcsin(_VORONOI.vertices[:, 2]))
NODE_LON = np.degrees(np.arctan2(_VORONOI.vertices[:, 1], _VORONOI.vertices[:, 0]))
CORNER_COUNTS = np.array([len(region) for region in _VORONOI.regions])
NODES = np.array([region + [-1] * (8 - len(region)) for region in _VORONOI.regions], "i4")


def fields(data, dim):
    """`data` (time, channel, point) as variables along `dim`, without coordinates."""
    return data.drop_vars(["lat", "lon"]).rename(point=dim).to_dataset("channel")


def with_attrs(dataset, **attrs):
    return dataset.assign({name: each.assign_attrs(attrs) for name, each in dataset.items()})


def icon_grid(standard_names=("latitude", "longitude")):
    """In radians, with bounds that are padded with the fill value."""
    grid = xr.Dataset(attrs={"uuidOfHGrid": UUID})
    axes = zip(("clat", "clon"), standard_names, (LAT, LON), (NODE_LAT, NODE_LON), strict=True)
    for name, standard_name, centres, nodes in axes:
        attrs = {"units": "radian", "standard_name": standard_name, "bounds": f"{name}_vertices"}
        grid.coords[name] = ("cell", np.radians(centres), attrs)
        corners = np.where(NODES < 0, np.nan, np.radians(nodes)[NODES])
        grid[f"{name}_vertices"] = (("cell", "nv"), corners)
    return grid


def mpas_mesh():
    return xr.Dataset(
        {
            "latCell": ("nCells", np.radians(LAT)),
            "lonCell": ("nCells", np.radians(LON)),
            "latVertex": ("nVertices", np.radians(NODE_LAT)),
            "lonVertex": ("nVertices", np.radians(NODE_LON)),
            "areaCell": ("nCells", AREAS * 6371229.0**2),
            "nEdgesOnCell": ("nCells", CORNER_COUNTS.astype("i4")),
            "verticesOnCell": (("nCells", "maxEdges"), np.where(NODES < 0, 7, NODES + 1)),
        }
    )


def mpas_output(dataset):
    """With the times as text, and no coordinate for them."""
    text = [f"{time:%Y-%m-%d_%H:%M:%S}".ljust(64) for time in dataset.indexes["time"]]
    return dataset.drop_vars("time").rename(time="Time").assign(xtime=("Time", np.array(text, "S")))


def ugrid_mesh(*, centres=True):
    """Its faces count their nodes from 1, along the first axis."""
    topology = {
        "cf_role": "mesh_topology",
        "topology_dimension": 2,
        "node_coordinates": "node_x node_y",
        "face_node_connectivity": "face_nodes",
        "face_dimension": "faces",
    }
    numbering = {"cf_role": "face_node_connectivity", "start_index": 1, "_FillValue": -999}
    mesh = xr.Dataset(
        {
            "node_x": ("nodes", NODE_LON, {"standard_name": "longitude"}),
            "node_y": ("nodes", NODE_LAT, {"standard_name": "latitude"}),
            "face_nodes": (("most", "faces"), np.where(NODES < 0, -999, NODES + 1).T, numbering),
        }
    )
    if centres:
        topology["face_coordinates"] = "face_x face_y"
        mesh["face_x"] = ("faces", LON, {"units": "degrees_east"})
        mesh["face_y"] = ("faces", LAT, {"units": "degrees_north"})
    return mesh.assign(mesh=((), 0, topology))


def point_grib(values, time, number, edition=2, **grid):
    """One message of the parameter `number`, with its values kept exactly in edition 2."""
    moment = np.datetime64(time, "m").item()
    keys = {"dataDate": int(f"{moment:%Y%m%d}"), "dataTime": int(f"{moment:%H%M}")}
    exact = {"packingType": "grid_ieee"} if edition == 2 else {}
    return raw_grib(values, edition, **grid, **keys, paramId=number, **exact)


def icon_keys(count=COUNT, uuid=UUID):
    return {
        "gridDefinitionTemplateNumber": 101,
        "numberOfDataPoints": count,
        "numberOfGridUsed": 26,
        "uuidOfHGrid": uuid.replace("-", ""),
    }
