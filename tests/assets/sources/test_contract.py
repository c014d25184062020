"""What holds for every source: the same values give the same store, whatever is selected.

The layouts of point grids are in test_point_contract.py.
"""

import pickle
import shutil
import zipfile

import netCDF4
import numpy as np
import pytest
from archives import ROOT, Site, assert_holds, weather, write_hdf5, write_netcdf
from writers import write_anemoi, write_grib, write_npz, write_virtual, write_zarr, write_zip

from wx_assets.pipeline.assembly.assemble import assemble
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.inputs import files_with_known_hashes
from wx_assets.pipeline.inventory.inventory import take_inventory
from wx_catalog.frames import shards

pytestmark = pytest.mark.usefixtures("short_shards")

NAMES = ["msl", "t2m", "u10"]
SELECTION = {
    "channels": ["wind", "msl"],
    "rename": {"u10": "wind"},
    "period": ["2001-01-02", "2001-01-08"],
    "step": "12h",
    "region": {"lat": [-50, 50], "lon": [-100, 60]},
}


def _western(data):
    return data.assign_coords(lon=(data.lon + 180) % 360 - 180).sortby("lon")


def _by_variable(folder, data):
    for name, channel in zip("zyx", data.channel.values, strict=True):
        write_netcdf(folder / f"{name}.nc", data.sel(channel=[channel]))


def _mixed(folder, data):
    """With overlaps, too."""
    write_netcdf(folder / "z.nc", data[:9], units="")
    write_netcdf(folder / "in" / "m.nc", data[7:15, ::-1, ::-1], "", format="NETCDF3_64BIT")
    write_grib(folder / "g", _western(data[15:21]))
    write_zarr(folder / "s.zarr", data[20:27, :2], "")
    write_hdf5(folder / "b.h5", data[20:27, 2:])
    write_hdf5(folder / "a.h5", data[27:])


def _one_step_a_file(folder, data):
    for step in range(len(data)):
        write_netcdf(folder / f"{step}.nc", data[step])


def _odd_names(folder, data):
    dataset = data.rename(time="t0", lat="y1", lon="x2").to_dataset("channel")
    dataset.y1.attrs["units"], dataset.x2.attrs["standard_name"] = "degree_N", "longitude"
    write_netcdf(folder / "f.nc", dataset.expand_dims("member"))


def _cdf5(folder, data):
    write_netcdf(folder / "f.nc", data, format="NETCDF3_64BIT_DATA", unlimited_dims=["time"])
    assert (folder / "f.nc").read_bytes()[:4] == b"CDF\x05"


def _groups(folder, data):
    """The axes are in the root, and each variable in a group below it."""
    write_netcdf(folder / "f.nc", data.to_dataset("channel")[[]].assign_coords(data[:, 0].coords))
    with netCDF4.Dataset(folder / "f.nc", "a") as file:
        for name in data.channel.values:
            variable = file.createVariable(f"in/{name}s/{name}", "f4", ("time", "lat", "lon"))
            variable[:] = data.sel(channel=name).values


def _points(folder, data):
    """Coordinates for every point, though the grid is regular."""
    lat, lon = np.meshgrid(data.lat, data.lon, indexing="ij")
    data = data.drop_vars(["lat", "lon"]).rename(lat="j", lon="i")
    write_netcdf(folder / "f.nc", data.assign_coords(lat=(("j", "i"), lat), lon=(("j", "i"), lon)))


def _forecasts(folder, data):
    dataset = data.to_dataset("channel").coarsen(time=3).construct(time=("start", "step"))
    starts = dataset.time.values[:, 0] - np.timedelta64(6, "h")
    leads = np.array([6, 12, 18], "m8[h]").astype("m8[ns]")
    dataset = dataset.drop_vars("time").rename(start="time").assign_coords(time=starts, step=leads)
    write_zarr(folder / "f.zarr", dataset.rename(step="prediction_timedelta"))


def _long_chunks(write, key):
    def layout(folder, data):
        encoding = {name: {key: (25, 2, 3)} for name in NAMES}
        write(folder / "f", _western(data)[:, :, ::-1], encoding=encoding)

    return layout


def _sharded(folder, data):
    encoding = {name: {"chunks": (2, 5, 4), "shards": (8, 5, 8)} for name in NAMES}
    write_zarr(folder / "f", data, encoding=encoding, consolidated=False)


def _cyclic(folder, data):
    data = data[..., [*range(8), 0]].assign_coords(lon=np.arange(9) * 45.0)
    write_netcdf(folder / "f.nc", data)


def _catalog(folder, data):
    other = Site(folder.parent / "group")
    other.built(data)
    folder.rmdir()
    shutil.copytree(other.catalog, folder)


def _grid_file(folder, data):
    write_netcdf(folder / "grid.nc", data[0, 0].to_dataset(name="mask").reset_coords(drop=True))
    write_netcdf(folder / "f.nc", data.drop_vars(["lat", "lon"]).rename(lat="j", lon="i"))
    return {"grid": "data/grid.nc"}


def _own_reader(folder, data):
    shutil.copy(ROOT / "examples" / "npz_reader.py", folder.parent)
    write_npz(folder / "f.npz", data)
    return {"reader": "npz_reader:Npz"}


LAYOUTS = {
    "netcdf 3": lambda to, data: write_netcdf(to / "f.nc", data, format="NETCDF3_CLASSIC"),
    "netcdf 5": _cdf5,
    "netcdf named h5": lambda to, data: write_netcdf(to / "2001.h5", data),
    "netcdf groups": _groups,
    "netcdf long chunks": _long_chunks(write_netcdf, "chunksizes"),
    "channel axis": lambda to, data: write_netcdf(to / "f.nc", data.to_dataset(name="fields")),
    "south first": lambda to, data: write_netcdf(to / "f.nc", data[:, :, ::-1]),
    "from 180 west": lambda to, data: write_netcdf(to / "f.nc", _western(data)),
    "0 and 360 east": _cyclic,
    "transposed": lambda to, data: write_netcdf(to / "f.nc", data.transpose("lon", "lat", ...)),
    "time reversed": lambda to, data: write_netcdf(to / "f.nc", data[::-1]),
    "float64": lambda to, data: write_netcdf(to / "f.nc", data.astype(np.float64)),
    "odd names": _odd_names,
    "every point": _points,
    "by variable": _by_variable,
    "mixed": _mixed,
    "one step a file": _one_step_a_file,
    "hdf5": lambda to, data: write_hdf5(to / "f.h5", data),
    "hdf5 gzip": lambda to, data: write_hdf5(to / "f.h5", data, compression="gzip"),
    "hdf5 lzf": lambda to, data: write_hdf5(to / "f.h5", data, compression="lzf"),
    "hdf5 big-endian": lambda to, data: write_hdf5(to / "f.h5", data, dtype=">f8"),
    "hdf5 turned": lambda to, data: write_hdf5(to / "f.h5", _western(data)[:, :, ::-1]),
    "hdf5 virtual": lambda to, data: write_virtual(to / "f.h5", data, to.parent / "years"),
    "zarr 2": lambda to, data: write_zarr(to / "f.zarr", data, zarr_format=2),
    "zarr 3": lambda to, data: write_zarr(to, data.transpose("lon", "lat", ...), mode="w"),
    "zarr sharded": _sharded,
    "zarr long chunks": _long_chunks(write_zarr, "chunks"),
    "zarr forecasts": _forecasts,
    "anemoi": lambda to, data: write_anemoi(to / "f.zarr", data),
    "grib": lambda to, data: write_grib(to / "f.nc", data),
    "grib turned": lambda to, data: write_grib(to / "f.grib2", _western(data)[::-1, :, ::-1]),
    "zip": lambda to, data: write_zip(to / "f.nc", {"a.nc": data[:, :1], "b/c.nc": data[:, 1:]}),
    "zip stored": lambda to, data: write_zip(to / "f.zip", {"a.nc": data}, zipfile.ZIP_STORED),
    "wx dataset": _catalog,
    "grid file": _grid_file,
    "own reader": _own_reader,
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The truth and its store's version, whole and then selected."""
    truth = weather(steps=33, channels=NAMES)
    truth[4, 0, 2, 1] = -np.nan
    part = _western(truth).sel(time=slice(*SELECTION["period"]), lat=slice(50, -50))
    part = part.sel(lon=slice(-100, 60))[::2, [2, 0]].assign_coords(channel=["wind", "msl"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "MAX_STEPS", 10)
        stores = [Site(tmp_path_factory.mktemp("plain")).built(each) for each in (truth, part)]
    return [
        (data, ds.store_path.parent.name) for data, ds in zip((truth, part), stores, strict=True)
    ]


def _files(site):
    return {p: p.stat().st_mtime_ns for p in [site.data, *site.data.rglob("*")]}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_store(site, expected, layout):
    source = {"path": "data"} | (LAYOUTS[layout](site.data, expected[0][0]) or {})
    before = _files(site)
    for settings, (truth, version) in zip(({}, SELECTION), expected, strict=True):
        ds = site.built(source=source, **settings)
        assert_holds(ds, truth)
        assert ds.store_path.parent.name == version
    again = site.build().values()
    assert all(each.reused and not each.source_bytes_read for each in again)
    assert _files(site) == before
    context = BuildContext.for_inspecting(site.folder, site.project.config.executor)
    config = site.project.dataset("era5")
    files = files_with_known_hashes(site.project, "era5", config)
    placements = assemble(take_inventory(context, files, config), config, site.project).placements
    source_slice = next(
        each.source_slice for each in placements if "msl" in each.source_slice.names.channels
    )
    sent = pickle.loads(pickle.dumps(source_slice))  # As to another process, or to a Dask worker.
    with sent.file.opened() as source:
        first = sent.read_fields(source, slice(0, 1), [sent.names.channels.index("msl")])
    np.testing.assert_array_equal(first[0, 0], truth.sel(time=sent.times.dates(0), channel="msl"))
