"""What holds for every source on a list of points: the same values give the same dataset."""

import pickle
import shutil

import meshes
import numpy as np
import pytest
import xarray as xr
import zarr
from archives import Site
from meshes import fields, with_attrs
from point_archives import point_weather, write_points
from writers import write_zarr, write_zip

from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import files_with_known_hashes
from wx_assets.pipeline.inventory.inventory import take_inventory

TRUTH = point_weather(steps=6, channels=["msl", "t2m"], points=meshes.COUNT)
TRUTH[2, 1, 7] = np.nan
SELECTION = {"channels": ["t2m"], "step": "12h", "region": {"lat": [-50, 50], "lon": [-100, 60]}}


def _icon(folder):
    dataset = fields(TRUTH, "cell").merge(meshes.icon_grid())
    dataset.to_netcdf(folder / "f.nc")


def _icon_with_grid_file(folder):
    """The grid file has ICON's older standard names, and lies among the data."""
    meshes.icon_grid(("grid_latitude", "grid_longitude")).to_netcdf(folder / "grid.nc")
    fields(TRUTH, "ncells").assign_attrs(uuidOfHGrid=meshes.UUID).to_netcdf(folder / "f.nc")
    return {"grid": "data/grid.nc"}


def _icon_grib(folder):
    meshes.icon_grid().to_netcdf(folder.parent / "grid.nc")
    messages = [
        meshes.point_grib(field, frame.time.values, number, **meshes.icon_keys())
        for frame in TRUTH
        for field, number in zip(frame.values, (151, 167), strict=True)
    ]
    (folder / "f.grib2").write_bytes(b"".join(messages))
    return {"grid": "grid.nc"}


def _mpas(folder):
    dataset = meshes.mpas_output(fields(TRUTH, "nCells")).merge(meshes.mpas_mesh())
    dataset.to_netcdf(folder / "f.nc", format="NETCDF3_64BIT")


def _ugrid(folder):
    dataset = with_attrs(fields(TRUTH, "faces"), mesh="mesh", location="face")
    dataset.merge(meshes.ugrid_mesh()).to_netcdf(folder / "f.nc")


def _zarr_with_grid_file(folder):
    meshes.mpas_mesh().to_netcdf(folder.parent / "mesh.nc")
    encoding = {name: {"chunks": (4, 7)} for name in ("msl", "t2m")}
    write_zarr(folder / "f.zarr", fields(TRUTH, "values"), encoding=encoding)
    return {"grid": "mesh.nc"}


def _anemoi(folder):
    group = zarr.create_group(folder / "f.zarr", zarr_format=2)
    group.create_array(
        "data", data=TRUTH.values[:, :, None], chunks=(1, 2, 1, 8), fill_value=np.nan
    )
    group.create_array("dates", data=TRUTH.time.values.astype("M8[s]"))
    group.create_array("latitudes", data=meshes.LAT)
    group.create_array("longitudes", data=meshes.LON)
    group.attrs.update({"variables": ["msl", "t2m"], "field_shape": [meshes.COUNT]})


def _zip(folder):
    write_points(folder / "f.nc", TRUTH)
    write_zip(folder / "f.nc", {"f.nc": (folder / "f.nc").read_bytes()})


def _catalog(folder):
    other = Site(folder.parent / "group")
    _icon(other.data)
    other.build()
    folder.rmdir()
    shutil.copytree(other.catalog, folder)


def _own_reader(folder):
    write_points(folder / "f.nc", TRUTH, meshes.AREAS)
    return {"reader": "point_archives:PointReader"}


LAYOUTS = {
    "cf with areas": lambda to: write_points(to / "f.nc", TRUTH.transpose(), meshes.AREAS),
    "icon": _icon,
    "icon with a grid file": _icon_with_grid_file,
    "icon grib": _icon_grib,
    "mpas": _mpas,
    "ugrid": _ugrid,
    "zarr with a grid file": _zarr_with_grid_file,
    "anemoi": _anemoi,
    "zip": _zip,
    "wx dataset": _catalog,
    "own reader": _own_reader,
}


def _assert_holds(ds, truth, areas):
    found = ds.to_xarray()
    assert found.dims == ("time", "channel", "point")
    xr.testing.assert_equal(found.reset_coords(drop=True), truth.reset_coords(drop=True))
    np.testing.assert_allclose([ds.lat, ds.lon], [truth.lat, truth.lon], atol=5e-5)
    np.testing.assert_allclose(ds.area_weights, areas / areas.mean(), rtol=1e-5)
    assert not ds.static


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_points_gives_the_same_dataset(site, layout):
    source = {"path": "data"} | (LAYOUTS[layout](site.data) or {})
    site.configure(source=source)
    assert not [line for line in site.warnings() if "left out" in line or "nothing" in line]
    _assert_holds(site.open(), TRUTH, meshes.AREAS)


@pytest.mark.parametrize("layout", ["icon grib", "zarr with a grid file", "anemoi", "wx dataset"])
def test_each_kind_of_reader_gives_any_part(site, layout):
    source = {"path": "data"} | (LAYOUTS[layout](site.data) or {})
    inside = (np.abs(meshes.LAT) <= 50) & ((meshes.LON + 100) % 360 <= 160)
    part = site.built(source=source, **SELECTION)
    _assert_holds(part, TRUTH[::2, 1:, inside], meshes.AREAS[inside])
    assert all(each.reused and not each.source_bytes_read for each in site.build().values())

    context = BuildContext.for_inspecting(site.folder, site.project.config.executor)
    config = site.project.dataset("era5")
    inventory = take_inventory(
        context, files_with_known_hashes(site.project, "era5", config), config
    )
    has_t2m = (s for s in inventory.source_slices if "t2m" in s.names.channels and len(s.times))
    sent = pickle.loads(pickle.dumps(next(has_t2m)))  # As to another process, or to a Dask worker.
    with sent.file.opened() as opened:
        first = sent.read_fields(opened, slice(0, 1), [sent.channel_index("t2m")])
    np.testing.assert_array_equal(first.ravel(), TRUTH[0, 1, inside])
