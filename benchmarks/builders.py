"""Each contender of the build benchmark. It first runs on a tiny archive, which is its start-up.

A contender takes a folder from `archives.py`, and tells its format by its files' names.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

CORES = len(os.sched_getaffinity(0))


def files_in(folder):
    return sorted(folder.glob("data/*"))


def format_of(folder):
    return files_in(folder)[0].suffix


def cp(folder):
    subprocess.run(["cp", "-r", "--reflink=never", folder / "data", folder / "out"], check=True)


def decode(folder):
    """Read every value with the format's own library, in a process for each core, and keep none."""
    decode_file = {".nc": decode_netcdf, ".grib": decode_grib}[format_of(folder)]
    paths = files_in(folder)
    decode_file(None)
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(decode_file, paths, chunksize=max(len(paths) // 100, 1)))


def decode_netcdf(path):
    import netCDF4

    if path is not None:
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            for variable in file.variables.values():
                variable[...]


def decode_grib(path):
    import eccodes

    if path is not None:
        with path.open("rb") as file:
            while message := eccodes.codes_grib_new_from_file(file):
                eccodes.codes_get_values(message)
                eccodes.codes_release(message)


def wx(folder):
    from wx_assets.config.project import LoadedProject
    from wx_assets.pipeline.build import BuildRequest, build_dataset

    build_dataset(BuildRequest(LoadedProject.load(folder / "wx.yaml"), "era5"))


def xarray(folder):
    """Uncompressed Zarr and wx's statistics in one graph, less the quantiles and all hashing."""
    import dask
    import xarray as xr

    with ExitStack() as stack:
        fields = open_with_xarray(folder, stack)
        steps = max((32 << 20) // (4 * int(np.prod(fields.shape[1:]))), 1)
        fields = fields.chunk(time=steps, channel=-1, lat=-1, lon=-1)
        area = xr.DataArray(np.cos(np.linspace(-1.57, 1.57, fields.sizes["lat"])), dims="lat")
        wide, over = fields.astype(np.float64), ("time", "lat", "lon")
        results = [fields.min(over), fields.max(over), fields.count(over), wide.mean("time")]
        # Sums of powers, as `weighted(...).std()` would hold the whole archive for a second pass.
        for values in (wide, wide.diff("time")):
            results += [
                (power.sum(("time", "lon")) * area).sum("lat") for power in (values, values**2)
            ]
        encoding = {"fields": {"compressors": None}}
        write = fields.to_dataset(name="fields").to_zarr(
            folder / "out", compute=False, encoding=encoding, consolidated=False
        )
        dask.compute(write, results)


def open_with_xarray(folder, stack):
    """All files as one lazy array (time, channel, lat, lon)."""
    import dask.array
    import xarray as xr

    paths = files_in(folder)
    if format_of(folder) == ".h5":
        arrays = [stack.enter_context(h5py.File(path))["fields"] for path in paths]
        chunks = (max((32 << 20) // (4 * int(np.prod(arrays[0].shape[1:]))), 1), -1, -1, -1)
        fields = dask.array.concatenate([dask.array.from_array(each, chunks) for each in arrays])
    elif format_of(folder) == ".nc":
        joined = xr.open_mfdataset(paths, compat="override", coords="minimal", engine="netcdf4")
        fields = stack.enter_context(joined).to_dataarray().transpose("valid_time", ...).data
    else:
        options = {"engine": "cfgrib", "indexpath": "", "chunks": {"time": 14}}
        joined = xr.open_mfdataset(paths, compat="override", coords="minimal", **options)
        fields = stack.enter_context(joined)["t"].data
    return xr.DataArray(fields, dims=("time", "channel", "lat", "lon"))


def to_netcdf(folder):
    """anemoi-datasets reads no such HDF5, so it gets the same values as NetCDF."""
    import xarray as xr

    (folder / "netcdf").mkdir(exist_ok=True)
    for path in files_in(folder):
        with h5py.File(path) as file:
            values, stamps = file["fields"][:], file["timestamp"][:].astype("datetime64[s]")
        height, width = values.shape[2:]
        axes = {
            "time": ("time", stamps.astype("datetime64[ns]"), {"standard_name": "time"}),
            "latitude": ("latitude", np.linspace(90, -90, height), {"units": "degrees_north"}),
            "longitude": ("longitude", np.arange(width) * 360 / width, {"units": "degrees_east"}),
        }
        variables = {f"c{n}": (list(axes), values[:, n]) for n in range(values.shape[1])}
        xr.Dataset(variables, axes).to_netcdf(folder / "netcdf" / f"{path.stem}.nc")


def anemoi(folder):
    """`anemoi-datasets create` with its default settings. `--processes` fails in 0.5.47."""
    from anemoi.datasets.__main__ import main

    data = folder.absolute() / "data"
    if format_of(folder) == ".grib":
        source = {"grib": {"path": f"{data}/{{date:strftime(%Y-%m)}}.grib"}}
    elif format_of(folder) == ".nc":
        names = sorted({path.name.partition("_")[0] for path in files_in(folder)})
        pattern = "{date:strftime(%Y-%m)}.nc"
        source = {"join": [{"netcdf": {"path": f"{data}/{name}_{pattern}"}} for name in names]}
    else:
        source = {"netcdf": {"path": f"{data.with_name('netcdf')}/*.nc"}}
    start, end = json.loads((folder / "period.json").read_text())
    recipe = dict.fromkeys(("name", "description", "licence", "attribution"), "bench")
    recipe |= {"dates": {"start": start, "end": end, "frequency": "6h"}, "input": source}
    (folder / "out").mkdir()
    (folder / "out/recipe.yaml").write_text(json.dumps(recipe))
    paths = [f"{folder}/out/recipe.yaml", f"{folder}/out/bench.zarr"]
    sys.argv = ["anemoi-datasets", "create", *paths]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise


def start_up(name, folder):
    """Run a contender on two steps in the folder's format, so that it has loaded its code."""
    if name == "anemoi":
        import anemoi.datasets.create  # noqa: F401
        import earthkit.data  # noqa: F401

        return
    from benchmarks import archives

    with tempfile.TemporaryDirectory() as temporary:
        tiny = Path(temporary)
        if format_of(folder) == ".h5":
            archives.write_hdf5(tiny, (200, 2, 32, 64), files=1)
        elif format_of(folder) == ".nc":
            archives.write_small_files(tiny, 2)
        else:
            archives.write_grib(tiny, steps=2)
        globals()[name](tiny)


def cpu_seconds():
    return sum(os.times()[:4])


def main():
    name, folder = sys.argv[1], Path(sys.argv[2])
    start_up(name, folder)
    os.sync()
    started, cpu_before = time.perf_counter(), cpu_seconds()
    globals()[name](folder)
    os.sync()
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before
    status = Path("/proc/self/status").read_text()
    own_peak = int(status.partition("VmHWM:")[2].split()[0])
    peak = max(own_peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    print("\n" + json.dumps({"seconds": seconds, "cpu": cpu, "peak": 1024 * peak}))


if __name__ == "__main__":
    main()
