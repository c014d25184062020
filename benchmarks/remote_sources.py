"""Builds from each format, on SeaweedFS and on a web server that answer 30 ms late.

    python -m benchmarks.remote_sources

Each source has 16 days of z, t and q on 6 levels at 1.5 degrees. The dataset takes two variables on
four levels, in the order z_300, t_300, z_500 and so on. What it needs are the messages, chunks or
fields that hold those. The servers count what they send, HTTP's headers included. It needs `weed`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from benchmarks.distant import distant
from benchmarks.remote import start_seaweed
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from public_stores import write_arco
from writers import grib_message

LEVELS = [100, 200, 300, 500, 700, 850]
CHANNELS = [f"{name}_{level}" for level in LEVELS[2:] for name in "zt"]
STEPS, SHAPE = 64, (121, 240)
# The command tells its own peak memory. That of `wait4` would be no less than its parent's.
INIT = """
import atexit
from wx_assets.cli import main
atexit.register(lambda: print(open("/proc/self/status").read()))
main()
"""


def fields():
    coords = {
        "time": xr.date_range("2020", periods=STEPS, freq="6h"),
        "level": LEVELS,
        "lat": np.linspace(90, -90, SHAPE[0]),
        "lon": np.arange(SHAPE[1]) * 1.5,
    }
    noise = np.random.default_rng(0).standard_normal((3, STEPS, len(LEVELS), *SHAPE), "f4")
    values = 250 + np.round(noise.cumsum(-1) * 64) / 64
    return xr.Dataset({name: (tuple(coords), values[k]) for k, name in enumerate("ztq")}, coords)


def days(data):
    return [
        (f"{start // 4:02}", data.isel(time=slice(start, start + 4)))
        for start in range(0, STEPS, 4)
    ]


def write_grib(path, data, **keys):
    """Each writer returns the bytes that the dataset needs."""
    needed = 0
    with path.open("wb") as file:
        for step, level, name in np.ndindex(data.sizes["time"], len(LEVELS), 3):
            level_keys = {"typeOfLevel": "isobaricInhPa", "level": LEVELS[level]}
            field = data["ztq"[name]][step, level]
            size = file.write(
                grib_message(field, field.name, bitsPerValue=16, **level_keys, **keys)
            )
            needed += size * (f"{field.name}_{LEVELS[level]}" in CHANNELS)
    return needed


def one_grib(path, data):
    return write_grib(path, data, edition=1)


def one_ccsds_grib(path, data):
    return write_grib(path, data, packingType="grid_ccsds")


def daily_grib(folder, data):
    folder.mkdir()
    return sum(one_ccsds_grib(folder / f"{name}.grib2", day) for name, day in days(data))


def netcdf3(path, data):
    data.to_netcdf(path, format="NETCDF3_64BIT", engine="netcdf4", unlimited_dims=["time"])
    return len(CHANNELS) * data["z"][:, 0].nbytes


def daily_netcdf4(folder, data):
    folder.mkdir()
    chunking = {"chunksizes": (1, 1, *SHAPE), "zlib": True, "complevel": 1}
    needed = 0
    for name, day in days(data):
        day.to_netcdf(
            folder / f"{name}.nc", engine="netcdf4", encoding=dict.fromkeys(day, chunking)
        )
        with h5py.File(folder / f"{name}.nc") as file:
            for step, level in np.ndindex(4, 4):
                corner = (step, 2 + level, 0, 0)
                needed += sum(file[v].id.get_chunk_info_by_coord(corner).size for v in "zt")
    return needed


def zarr_store(folder, data):
    chunking = {"chunks": (1, len(LEVELS), *SHAPE)}
    data.to_zarr(folder, zarr_format=2, encoding=dict.fromkeys(data, chunking))
    return sum(path.stat().st_size for path in folder.glob("[zt]/[0-9]*"))


SOURCES = {
    "GRIB 1, one file": ("one.grib", one_grib),
    "GRIB 2 with CCSDS, one file": ("one.grib2", one_ccsds_grib),
    "GRIB 2 with CCSDS, daily files": ("grib", daily_grib),
    "NetCDF-3, one file": ("one.nc", netcdf3),
    "NetCDF-4 with zlib, daily files": ("netcdf", daily_netcdf4),
    "Zarr, all levels in a chunk": ("a.zarr", zarr_store),
}


def prepare(root):
    """Write the sources unless they are there, and return the bytes needed from each."""
    if not (root / "needed.json").exists():
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir(parents=True)
        data = fields()
        needed = {name: write(root / name, data) for name, write in SOURCES.values()}
        arco = write_arco(
            root / "buckets", "2020-01-01", "2020-01-01", shape=(721, 1440), variables=273
        )
        arco.rename(root / "arco.zarr")
        (root / "needed.json").write_text(json.dumps(needed))
    return json.loads((root / "needed.json").read_text())


def build_seconds(source, scratch):
    """The time until the store is written. The later stages read no source."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "wx.yaml")
        dataset = {"source": source, "channels": CHANNELS, "splits": {"train": [None, None]}}
        path.write_text(json.dumps({"datasets": {"d": dataset}}))
        started = time.perf_counter()
        stages = build_dataset(BuildRequest(LoadedProject.load(path), "d")).stages
        seconds = time.perf_counter() - started
    return seconds - stages["event_index"].seconds - stages["normalization_stats"].seconds


def on_the_web(server, root, name):
    """This server has no index pages, so a folder's files are named."""
    is_folder = (root / name).is_dir() and not name.endswith(".zarr")
    paths = sorted((root / name).iterdir()) if is_folder else [root / name]
    return [f"{server.address}/{path.relative_to(root)}" for path in paths]


def time_init(address, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        started = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", INIT, "init", address], cwd=folder)
    peak = 1024 * int(output.rpartition(b"VmHWM:")[2].split()[0])
    return f"{time.perf_counter() - started:.1f} s, {peak / 1e6:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(".bench/remote_sources"))
    parser.add_argument("--servers", nargs="*", default=["web", "s3"], choices=["web", "s3"])
    options = parser.parse_args()
    root = options.root.absolute()
    needed = prepare(root)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=root.parent)))
        servers = {}
        if "web" in options.servers:
            servers["web"] = stack.enter_context(distant("web", root))
        if "s3" in options.servers:
            servers["s3"], bucket = start_seaweed(stack, scratch / "weed")
            bucket.put(str(root), "private/sources", recursive=True)
        if not servers:
            return

        def address(kind, name):
            return (
                on_the_web(servers[kind], root, name)
                if kind == "web"
                else [f"s3://private/sources/{name}"]
            )

        for kind in servers:  # Imports, compiles and connects.
            build_seconds(address(kind, "a.zarr"), scratch)
        print("| Source | Needed | From a disk | Server | Fetched | Requests | Time |")
        print("|---|---|---|---|---|---|---|")
        for title, (name, _) in SOURCES.items():
            local = build_seconds(str(root / name), scratch)
            for kind, server in servers.items():
                requests, sent = server.requests(), server.bytes_sent()
                seconds = build_seconds(address(kind, name), scratch)
                ratio = (server.bytes_sent() - sent) / needed[name]
                cells = [title, f"{needed[name] / 1e6:.0f} MB", f"{local:.1f} s", kind]
                cells += [f"{ratio:.2f}x", str(server.requests() - requests), f"{seconds:.1f} s"]
                print(f"| {' | '.join(cells)} |", flush=True)
        for kind in servers:
            print(f"wx init on ARCO, {kind}: {time_init(*address(kind, 'arco.zarr'), scratch)}")


if __name__ == "__main__":
    main()
