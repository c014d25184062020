"""Builds that regrid 0.25° fields, beside a plain build and beside `cdo remap` and then a build."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr

from benchmarks.build import run
from benchmarks.workloads import WORKLOADS, times, touch_memory
from wx_catalog.grids.named import named_grid
from wx_training import open_dataset
from wx_training.bench import limits

TARGETS = [1.5, "O96"]
FILES = 4
# In a process of its own, for its peak memory: the weights, and then one field after another.
WEIGHTS = """
import json, sys, time, timeit
import numpy as np
from wx_catalog.grids.named import named_grid
from wx_catalog.regridding import make_regridding
started = time.perf_counter()
target = named_grid(sys.argv[1])
weights = make_regridding(named_grid(0.25), target, "conservative")
seconds = time.perf_counter() - started
peak = next(line for line in open("/proc/self/status") if "VmHWM" in line)
fields = np.random.default_rng(0).random((1, 32, 721, 1440), np.float32)
out = np.empty((1, 32, *target.shape), np.float32)
field = min(timeit.repeat(lambda: weights.apply(fields, out), number=1, repeat=8)) / 32
read = min(timeit.repeat(fields.max, number=1, repeat=8)) / 32
print(json.dumps([seconds, 1024 * int(peak.split()[1]), field, read]))
"""


def write_archive(folder, steps):
    """Uncompressed NetCDF, which both wx and CDO read, with random values."""
    if (folder / "data").exists():
        return
    _, channels, height, width = WORKLOADS["large"].shape
    (folder / "part").mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for part in np.array_split(times(steps), FILES):
        axes = {
            "time": part,
            "lat": ("lat", np.linspace(90, -90, height), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(width) * 360 / width, {"units": "degrees_east"}),
        }
        shape = (len(part), height, width)
        variables = {
            f"c{number}": (list(axes), random.random(shape, np.float32), {"units": "1"})
            for number in range(channels)
        }
        encoding = {name: {"_FillValue": None} for name in variables}
        path = folder / f"part/{part[0].astype(int)}.nc"
        xr.Dataset(variables, axes).to_netcdf(path, encoding=encoding)
    (folder / "part").rename(folder / "data")


def build(folder, options, **settings):
    dataset = {"source": "data", "splits": {"train": [None, None]}, **settings}
    (folder / "wx.yaml").write_text(json.dumps({"datasets": {"era5": dataset}}))
    return run("wx", folder, options)


def last_frame(folder):
    return open_dataset(folder / "catalog", "era5").to_xarray()[-1].values


def describe_for_cdo(target):
    """CDO finds no corners for a reduced grid, so it is given wx's."""
    grid = named_grid(target)
    if len(grid.dims) == 2:
        lines = {"gridtype": "lonlat", "ysize": len(grid.lat), "xsize": len(grid.lon)}
    else:
        corners = grid.cells.corners(np.arange(len(grid.lat)))
        lines = {"gridtype": "unstructured", "gridsize": len(grid.lat), "nvertex": 4}
        lines |= {"ybounds": corners[..., 0], "xbounds": corners[..., 1]}
    lines |= {"yvals": grid.lat, "xvals": grid.lon}
    return "".join(f"{key}={' '.join(map(str, np.ravel(value)))}\n" for key, value in lines.items())


def cdo(*arguments):
    subprocess.run(["cdo", "-s", *arguments], check=True)


def cdo_weights(source, folder, target):
    """The seconds that CDO takes for its weights."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / "grid").write_text(describe_for_cdo(target))
    started = time.perf_counter()
    cdo(f"gencon,{folder}/grid", next(source.glob("data/*")), folder / "weights.nc")
    return time.perf_counter() - started


def cdo_then_build(source, folder, options):
    """One CDO for each core, with ready weights and its files in the page cache, and then wx."""
    paths = sorted(source.glob("data/*"))
    operator = f"remap,{folder}/grid,{folder}/weights.nc"
    shutil.rmtree(source / "catalog", ignore_errors=True)
    touch_memory()
    limits.read_rate(paths)
    started = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda path: cdo(operator, path, folder / "data" / path.name), paths))
    seconds = time.perf_counter() - started
    built = build(folder, options)
    return built | {"seconds": seconds + built["seconds"]}


def compare_builds(source, cdo_folders, options):
    runs = defaultdict(list)
    for _ in range(options.rounds):
        runs["No regridding"].append(build(source, options))
        for target in TARGETS:
            runs[f"`regrid: {target}`"].append(build(source, options, regrid=target))
            if target not in cdo_folders:
                continue
            ours = last_frame(source)
            title = f"`cdo remap` to {target}, then a build"
            runs[title].append(cdo_then_build(source, cdo_folders[target], options))
            np.testing.assert_allclose(ours, last_frame(cdo_folders[target]), atol=1e-6)
    size = sum(path.stat().st_size for path in source.glob("data/*"))
    print(f"| A first build of {size / 1e9:.1f} GB | Seconds | Least to most | wx's peak MB |")
    print("|---|---|---|---|")
    for title, each in runs.items():
        seconds = [one["seconds"] for one in each]
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        peak = max(one["peak"] for one in each) / 1e6
        print(f"| {title} | {statistics.median(seconds):.2f} | {spread} | {peak:.0f} |")


def compare_weights(cdo_seconds):
    print("\n| Weights to | Seconds | CDO's | Peak MB | A field, ms | Only reading it, ms |")
    print("|---|---|---|---|---|---|")
    for target in TARGETS:
        output = subprocess.check_output([sys.executable, "-c", WEIGHTS, str(target)])
        seconds, peak, field, read = json.loads(output)
        theirs = f"{cdo_seconds[target]:.1f}" if cdo_seconds else "not installed"
        costs = f"{peak / 1e6:.0f} | {1e3 * field:.2f} | {1e3 * read:.2f}"
        print(f"| {target} | {seconds:.2f} | {theirs} | {costs} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench"), help="needs 7 GB")
    parser.add_argument("--steps", type=int, default=WORKLOADS["large"].shape[0])
    parser.add_argument("--patience", type=int, default=120, help="seconds for a build")
    parser.add_argument("--rounds", type=int, default=3, help="0 only writes the data")
    options = parser.parse_args()
    root = options.data.absolute() / f"regrid-{options.steps}"
    source = root / "source"
    write_archive(source, options.steps)
    if not options.rounds:
        return
    folders = {target: root / f"cdo_{target}" for target in TARGETS if shutil.which("cdo")}
    cdo_seconds = {target: cdo_weights(source, each, target) for target, each in folders.items()}
    compare_builds(source, folders, options)
    compare_weights(cdo_seconds)


if __name__ == "__main__":
    main()
