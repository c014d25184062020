"""Small archives with known values, written by other libraries than those that wx reads with."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import xarray as xr

from wx_assets.cli import main
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_catalog.upkeep.gc import collect_garbage
from wx_training import open_dataset

ROOT = Path(__file__).parents[2]
WX = [sys.executable, "-c", "from wx_assets.cli import main; main()"]


def weather(start="2001-01-01", steps=40, *, channels="abc", shape=(5, 8), seed=0, freq="6h", **kw):
    """Random fields (time, channel, lat, lon) on a global grid, each channel in its own range."""
    noise = np.random.default_rng(seed).standard_normal((steps, len(channels), *shape))
    scale = np.arange(1, len(channels) + 1)[:, None, None]
    return xr.DataArray(
        (100 * scale + scale * noise).astype(np.float32),
        coords={
            "time": xr.date_range(start, periods=steps, freq=freq, **kw),
            "channel": list(channels),
            "lat": np.linspace(90, -90, shape[0]),
            "lon": np.arange(shape[1]) * 360 / shape[1],
        },
    )


def band_areas(lat):
    """Of rows that are evenly spaced."""
    half = abs(lat[1] - lat[0]) / 2
    top, bottom = np.minimum(lat + half, 90), np.maximum(lat - half, -90)
    return np.sin(np.deg2rad(top)) - np.sin(np.deg2rad(bottom))


def write_netcdf(path, data, units="K", **options):
    dataset = data.to_dataset("channel").copy() if isinstance(data, xr.DataArray) else data.copy()
    for variable in dataset.data_vars.values():
        variable.attrs.setdefault("units", units)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.to_netcdf(path, engine="netcdf4", **options)


def write_hdf5(path, data, *, bare=False, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("fields", data=data.values, **options)
        if not bare:
            file["timestamp"] = data.time.values.astype("datetime64[s]").astype(np.float64)
            file["channel"] = np.array(data.channel.values, "S")
            file["lat"], file["lon"] = data.lat.values, data.lon.values


class Site:
    """A folder with `data/` and a `wx.yaml` for one dataset, named `era5`."""

    def __init__(self, root):
        self.root, self.data = root, root / "data"
        self.config, self.catalog = root / "wx.yaml", root / "catalog"
        self.home = self.catalog / "datasets" / "era5"
        self.data.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, **settings):
        dataset = {"source": "data", "splits": {"train": [None, None]}, **settings}
        self.config.write_text(json.dumps({"datasets": {"era5": dataset}}, indent=1))
        return self

    @property
    def project(self):
        return LoadedProject.load(self.config)

    @property
    def folder(self):
        return self.project.folder("era5")

    def build(self, *, rehash=False, config=None):
        """Build in this process, without Dagster. Returns the result of each stage."""
        return build_dataset(BuildRequest(self.project, "era5", rehash, config)).stages

    def gc(self, keep_days, *, dry_run):
        in_use = self.project.versions_in_use("era5")
        return collect_garbage(self.folder, keep_days, dry_run=dry_run, in_use=in_use)

    def warnings(self):
        return [warning for outcome in self.build().values() for warning in outcome.warnings]

    def open(self, **options):
        return open_dataset(self.catalog, "era5", **options)

    def built(self, data=None, **settings):
        if data is not None:
            write_netcdf(self.data / "all.nc", data)
        if settings:
            self.configure(**settings)
        self.build()
        return self.open()

    def command(self, *arguments):
        """Run a `wx` command in this process, which saves the seconds that imports take."""
        out, err, code = io.StringIO(), io.StringIO(), 0
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        with (
            mock.patch.object(sys, "argv", ["wx", *map(str, arguments)]),
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                main()
            except SystemExit as end:
                code = end.code or 0
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)
        if isinstance(code, str):  # As the interpreter treats a message.
            print(code, file=err)
            code = 1
        return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())

    def command_json(self, *arguments):
        done = self.command(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def wx(self, *arguments, **options):
        """Run a `wx` command as a process of its own."""
        command = [*WX, *map(str, arguments)]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, **options)

    def wx_json(self, *arguments):
        done = self.wx(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def run_python(code, *arguments, **environment):
    """Run `code` in a new interpreter, and return what it prints."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = {**os.environ, **environment}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=240)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_holds(ds, truth):
    """Both wx and plain xarray read `truth` from the dataset."""
    for found in (ds.to_xarray(), xr.open_zarr(ds.store_path, chunks=None)["fields"]):
        assert found.dims == ("time", "channel", "lat", "lon")
        np.testing.assert_array_equal(found.values, truth.values)
        np.testing.assert_array_equal(found.time.values, truth.time.values)
        assert found.channel.values.tolist() == truth.channel.values.tolist()
        np.testing.assert_allclose(found.lat, truth.lat, atol=5e-5)
        np.testing.assert_allclose(found.lon, truth.lon, atol=5e-5)


def frames_at(truth, times):
    """The values of `truth` at an array of times."""
    places = truth.get_index("time").get_indexer(times.ravel())
    assert (places >= 0).all()
    return truth.values[places.reshape(times.shape)]
