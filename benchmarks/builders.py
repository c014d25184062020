"""Each contender of the build benchmark. It first runs on a tiny archive, which is its start-up."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np


def cp(folder):
    subprocess.run(["cp", "-r", "--reflink=never", folder / "data", folder / "out"], check=True)


def wx(folder):
    from wx_assets.config.project import LoadedProject
    from wx_assets.pipeline.build import BuildRequest, build_dataset

    build_dataset(BuildRequest(LoadedProject.load(folder / "wx.yaml"), "era5"))


def xarray(folder):
    """Uncompressed Zarr and wx's statistics in one graph, less the quantiles and all hashing."""
    import dask
    import dask.array
    import xarray as xr

    with ExitStack() as stack:
        files = [stack.enter_context(h5py.File(p))["fields"] for p in sorted(folder.glob("data/*"))]
        chunks = (max((32 << 20) // (4 * int(np.prod(files[0].shape[1:]))), 1), -1, -1, -1)
        joined = dask.array.concatenate([dask.array.from_array(each, chunks) for each in files])
        fields = xr.DataArray(joined.rechunk(chunks), dims=("time", "channel", "lat", "lon"))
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


def to_netcdf(folder):
    """anemoi-datasets reads no such HDF5, so it gets the same values as NetCDF."""
    import xarray as xr

    (folder / "netcdf").mkdir(exist_ok=True)
    for path in folder.glob("data/*"):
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
    """`anemoi-datasets create` with its default settings, which compress."""
    from anemoi.datasets.__main__ import main

    stamps = np.concatenate([h5py.File(p)["timestamp"][:] for p in folder.glob("data/*")])
    start, end = (str(np.datetime64(int(f(stamps)), "s")) for f in (min, max))
    (folder / "out").mkdir()
    recipe = {
        **{
            "name": "bench",
            "description": "Random values",
            "licence": "none",
            "attribution": "none",
        },
        "dates": {"start": start, "end": end, "frequency": "6h"},
        "input": {"netcdf": {"path": str(folder.absolute() / "netcdf/*.nc")}},
    }
    (folder / "out/recipe.yaml").write_text(json.dumps(recipe))
    sys.argv = [
        "anemoi-datasets",
        "create",
        f"{folder}/out/recipe.yaml",
        f"{folder}/out/bench.zarr",
    ]
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise


def main():
    name, folder = sys.argv[1], Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as tiny:
        os.mkdir(f"{tiny}/data")  # noqa: PTH102
        Path(tiny, "wx.yaml").write_text((folder / "wx.yaml").read_text())
        with h5py.File(f"{tiny}/data/tiny.h5", "w") as file:
            file["fields"] = np.random.default_rng(0).random((200, 2, 32, 64), np.float32)
            file["timestamp"] = 978_307_200 + 21_600.0 * np.arange(200)
        if name == "anemoi":
            to_netcdf(Path(tiny))
        globals()[name](Path(tiny))
    os.sync()
    started = time.perf_counter()
    globals()[name](folder)
    os.sync()
    seconds = time.perf_counter() - started
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    )
    print("\n" + json.dumps({"seconds": seconds, "peak": 1024 * int(peak.split()[1])}))


if __name__ == "__main__":
    main()
