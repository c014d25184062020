"""A build beside `cp`, bare decoding, xarray with Dask and anemoi-datasets, and as it grows."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import dagster as dg
import numpy as np

from benchmarks.archives import MODULUS_FILES, STEPS, WRITERS, write_hdf5, write_small_files
from benchmarks.workloads import WORKLOADS, times, touch_memory
from wx_assets import load_definitions
from wx_assets.defs.instance import open_instance
from wx_training.bench import limits

CASES = ["first", "growth", "daily"]
CONTENDERS = {
    "large": ["cp", "wx", "xarray", "anemoi"],
    "small": ["cp", "wx", "xarray", "anemoi"],
    "netcdf": ["decode", "wx", "xarray", "anemoi"],
    "grib": ["decode", "wx", "xarray", "anemoi"],
    "files": ["decode", "wx"],
}
WX = [sys.executable, "-c", "from wx_assets.cli import main; main()"]


def run(name, folder, options, *, fresh=True):
    """One contender in a process of its own: its seconds beyond start-up, and its peak memory."""
    for output in ("catalog", "out") if fresh else ():
        shutil.rmtree(folder / output, ignore_errors=True)
    os.sync()
    touch_memory()
    if fresh:
        limits.read_rate([*folder.glob("data/*"), *folder.glob("netcdf/*")])
    python = options.anemoi_python if name == "anemoi" else sys.executable
    command = ["timeout", str(options.patience), python, "-m", "benchmarks.builders", name, folder]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 124:
        return {"seconds": np.inf, "cpu": np.inf, "peak": 0}
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def show(title, runs):
    seconds = [each["seconds"] for each in runs]
    median, cpu = statistics.median(seconds), statistics.median(each["cpu"] for each in runs)
    spread, peak = f"{min(seconds):.2f} to {max(seconds):.2f}", max(r["peak"] for r in runs) / 1e6
    print(f"  {title:10} {median:7.2f} s ({spread}) {cpu:6.1f} s of CPU {peak:6.0f} MB", flush=True)
    return median


def first(options):
    for name in options.workloads:
        folder = options.data / name
        if not (folder / "wx.yaml").exists():
            WRITERS[name](folder)
        contenders = [each for each in CONTENDERS[name] if each not in options.without]
        runs = defaultdict(list)
        for _ in range(options.rounds):
            for contender in contenders:
                if contender != "anemoi":
                    runs[contender].append(run(contender, folder, options))
        if "anemoi" in contenders:  # Once, as it is slow.
            (folder / "period.json").write_text(
                json.dumps(times(STEPS[name])[[0, -1]].astype(str).tolist())
            )
            if name in WORKLOADS:
                run("to_netcdf", folder, options)
            runs["anemoi"].append(run("anemoi", folder, options))
        print(f"\n{name}: a first build, median (least to most), and the largest process")
        took = {contender: show(contender, each) for contender, each in runs.items()}
        for other in took.keys() - {"wx"} if "wx" in took else ():
            print(f"  wx takes {took['wx'] / took[other]:.2f} of the time of {other}")
        for output in ("catalog", "out", "netcdf"):
            shutil.rmtree(folder / output, ignore_errors=True)


def growth(options):
    for name in [name for name in options.workloads if name in WORKLOADS]:
        steps, *frame = WORKLOADS[name].shape
        for factor in options.factors:
            shape, folder = (round(factor * steps), *frame), options.data / "growing"
            write_hdf5(folder, shape, files=round(MODULUS_FILES * factor) or 1)
            size, more = 4e-9 * np.prod(shape), max(round(shape[0] / 100), 1)
            print(f"\n{name}, {size:.1f} GB")
            full = show("build", [run("wx", folder, options)])
            appends = []
            for number in range(options.rounds):
                write_hdf5(folder, (more, *frame), shape[0] + number * more, files=1)
                appends.append(run("wx", folder, options, fresh=False))
            share = show(f"append {more}", appends) / full
            print(f"  {full / size:.2f} s a GB; appending 1% costs {share:.1%}")
            shutil.rmtree(folder)


def time_command(title, folder, command, rounds=1):
    seconds = []
    for _ in range(rounds):
        started = time.perf_counter()
        subprocess.run([*WX, command], cwd=folder, check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    print(f"  {title:24} {statistics.median(seconds):7.2f} s", flush=True)


def daily(options):
    folder = options.data / "daily"
    for count in (20, 20_000):
        if count < 100:
            write_small_files(folder, count)
        else:
            write_hdf5(folder, (count, 2, 8, 16), files=count)
        print(f"\n{count:,} files: whole commands, with start-up")
        time_command("a first build", folder, "build")
        time_command("build with nothing to do", folder, "build", options.rounds)
        time_command("status", folder, "status", options.rounds)
        time_command("--help", folder, "--help", options.rounds)
        if count < 100:
            write_small_files(folder, 1, count)
        else:
            write_hdf5(folder, (1, 2, 8, 16), count, files=1)
        time_command("build with one more file", folder, "build")
        sensor = load_definitions(folder / "wx.yaml").resolve_sensor_def("watch_era5")
        with open_instance(folder.absolute() / "catalog") as instance:
            started = time.perf_counter()
            sensor.evaluate_tick(dg.build_sensor_context(instance))
            print(f"  {'a tick of the sensor':24} {time.perf_counter() - started:7.2f} s")
        shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/build"), help="needs 70 GB")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--workloads", nargs="+", choices=list(WRITERS), default=list(WRITERS))
    parser.add_argument("--without", nargs="+", default=[], help="contenders to leave out")
    parser.add_argument("--factors", nargs="+", type=float, default=[1, 5], help="sizes to grow to")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--patience", type=int, default=120, help="seconds for a contender")
    parser.add_argument("--anemoi-python", default=".bench/anemoi/bin/python")
    options = parser.parse_args()
    for case in options.cases:
        globals()[case](options)


if __name__ == "__main__":
    main()
