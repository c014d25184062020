"""A catalog of 350,000 shards, as 40 years of hourly data at 0.25° make, and the daily loop on it.

The shards are tiny: each holds one step, as it would at that size. Times are of the whole command,
with its start-up. The first build takes some minutes, and is kept for the next run.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.archives import write_settings

ONE_STEP_IN_A_SHARD = "from wx_catalog.frames import shards; shards.MAX_STEPS = 1"
FIRST_BATCH = """
import time, jax, numba
from wx_training import Stream, open_dataset
import wx_training.stream.loading.loader
started = time.perf_counter()
ds = open_dataset("catalog", "era5")
next(Stream(ds, backend="numpy"))
print(f"{time.perf_counter() - started:.2f} s without the imports")
"""
BUILD_ALONE = """
import time
from pathlib import Path
from benchmarks import builders
builders.start_up("wx", Path())
started = time.perf_counter()
builders.wx(Path())
print(f"{time.perf_counter() - started:.2f} s without Dagster and the imports")
"""
PLAIN_ZARR = "from wx_training import open_dataset; open_dataset('catalog', 'era5').store_path"


def write_hours(folder, first, count):
    hours = np.arange(first, first + count)
    values = np.random.default_rng(first).standard_normal((count, 4, 8), np.float32)
    coords = {
        "time": np.datetime64("1980-01-01T00", "s") + hours * np.timedelta64(1, "h"),
        "lat": np.linspace(60, -60, 4),
        "lon": np.arange(8) * 45.0,
    }
    dataset = xr.DataArray(values, coords, name="a").to_dataset()
    dataset.to_netcdf(folder / f"data/{first:06}.nc", engine="scipy")


def add_a_day(folder):
    last = max(folder.glob("data/*"))
    write_hours(folder, int(last.stem) + len(xr.load_dataset(last).time), 24)


def run(title, folder, code, *arguments):
    started = time.perf_counter()
    command = [sys.executable, "-c", f"{ONE_STEP_IN_A_SHARD}\n{code}", *arguments]
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    seconds, remark = time.perf_counter() - started, "" if arguments else output.strip()
    print(f"  {title:24} {seconds:7.2f} s {usage.ru_maxrss / 1e3:6.0f} MB  {remark}", flush=True)


def wx(title, folder, *arguments):
    run(title, folder, "from wx_assets.cli import main; main()", *arguments)


def count_names_and_inodes(folder):
    inodes = []
    for parent, _, _ in os.walk(folder / "catalog/datasets"):
        inodes += [entry.inode() for entry in os.scandir(parent)]
    return np.array([len(inodes), len(set(inodes))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/scale"), help="needs 4 GB")
    parser.add_argument("--shards", type=int, default=350_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    folder = options.data
    write_settings(folder)
    if not any(folder.glob("data/*")):
        for first in range(0, options.shards, 730):
            write_hours(folder, first, min(730, options.shards - first))
    wx("build", folder, "build")
    if not options.rounds:
        return

    before = count_names_and_inodes(folder)
    print(f"  The catalog has {before[0]:,} names and {before[1]:,} inodes.")
    for _ in range(options.rounds):
        add_a_day(folder)
        wx("status with a new day", folder, "status")
        wx("append a day", folder, "build")
    names, inodes = (count_names_and_inodes(folder) - before) / options.rounds
    print(f"  A version adds {names:.0f} names and {inodes:.0f} inodes.")
    wx("build with nothing to do", folder, "build")
    wx("status", folder, "status")
    add_a_day(folder)
    run("append a day", folder, BUILD_ALONE)
    run("open and first batch", folder, FIRST_BATCH)
    wx("verify", folder, "verify")
    run("plain Zarr, at first", folder, PLAIN_ZARR)
    wx("gc", folder, "gc", "--keep-days", "0")


if __name__ == "__main__":
    main()
