"""A build beside `cp`, xarray with Dask and anemoi-datasets, and as it grows."""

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
import h5py
import numpy as np

from benchmarks.workloads import WORKLOADS, blocks, times, touch_memory
from wx_assets import load_definitions
from wx_assets.defs.instance import open_instance
from wx_training.bench import limits

CASES = ["first", "growth", "many"]
MODULUS_FILES = 4


def write_archive(folder, shape, first=0, files=MODULUS_FILES):
    """Contiguous yearly-style HDF5 with random values, from step `first` on."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    config = {"datasets": {"era5": {"source": "data", "splits": {"train": [None, None]}}}}
    (folder / "wx.yaml").write_text(json.dumps(config))
    random = np.random.default_rng(first)
    stamps = times(first + shape[0]).astype(np.float64)
    for steps in np.array_split(np.arange(first, first + shape[0]), files):
        with h5py.File(folder / f"data/part{steps[0]:07}.h5", "w") as file:
            file["timestamp"] = stamps[steps]
            fields = file.create_dataset("fields", (len(steps), *shape[1:]), np.float32)
            for span in blocks(fields.shape):
                fields[span] = random.random((span.stop - span.start, *shape[1:]), np.float32)
    os.sync()


def run(name, folder, options, *, fresh=True):
    """One contender in a process of its own: its seconds beyond start-up, and its peak memory."""
    for output in ("catalog", "out") if fresh else ():
        shutil.rmtree(folder / output, ignore_errors=True)
    os.sync()
    touch_memory()
    if fresh:
        limits.read_rate(list(folder.glob("netcdf/*" if name == "anemoi" else "data/*")))
    python = options.anemoi_python if name == "anemoi" else sys.executable
    command = [python, "-m", "benchmarks.builders", name, folder]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def show(title, runs):
    seconds = [each["seconds"] for each in runs]
    spread, peak = f"{min(seconds):.2f} to {max(seconds):.2f}", max(r["peak"] for r in runs) / 1e6
    print(f"  {title:10} {statistics.median(seconds):7.2f} s ({spread}) {peak:6.0f} MB", flush=True)
    return statistics.median(seconds)


def first(options):
    for name in options.workloads:
        write_archive(folder := options.data / name, WORKLOADS[name].shape)
        runs = defaultdict(list)
        for _ in range(options.rounds):
            for contender in ("cp", "wx", "xarray"):
                runs[contender].append(run(contender, folder, options))
        if options.anemoi_python:
            run("to_netcdf", folder, options)
            runs["anemoi"].append(run("anemoi", folder, options))
        print(f"\n{name}: a first build, median (least to most) and peak resident memory")
        took = {contender: show(contender, each) for contender, each in runs.items()}
        of_copy, lead = took["wx"] / took["cp"], took["xarray"] / took["wx"]
        print(f"  wx: {of_copy:.2f}x cp, {lead:.1f}x as fast as xarray")
        shutil.rmtree(folder)


def growth(options):
    for name in options.workloads:
        steps, *frame = WORKLOADS[name].shape
        for factor in options.factors:
            shape, folder = (round(factor * steps), *frame), options.data / name
            write_archive(folder, shape, files=round(MODULUS_FILES * factor) or 1)
            size, more = 4e-9 * np.prod(shape), max(round(shape[0] / 100), 1)
            print(f"\n{name}, {size:.1f} GB")
            full = show(
                "build",
                [run("wx", folder, options) for _ in range(options.rounds if size < 10 else 1)],
            )
            appends = []
            for number in range(options.rounds):
                write_archive(folder, (more, *frame), shape[0] + number * more, files=1)
                appends.append(run("wx", folder, options, fresh=False))
            share = show(f"append {more}", appends) / full
            print(f"  {full / size:.2f} s a GB; appending 1% costs {share:.1%}")
            shutil.rmtree(folder)


def many(options):
    write_archive(folder := options.data / "many", (20_000, 2, 8, 16), files=20_000)
    command = [sys.executable, "-c", "from wx_assets.cli import main; main()", "build"]
    print("\n20,000 files: the whole `wx build`, with start-up")
    for title in ("first", *["no-op"] * options.rounds, "one more"):
        if title == "one more":
            write_archive(folder, (1, 2, 8, 16), 20_000, files=1)
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        print(f"  {title:10} {time.perf_counter() - started:7.2f} s", flush=True)
    sensor = load_definitions(folder / "wx.yaml").resolve_sensor_def("watch_era5")
    with open_instance(folder.absolute() / "catalog") as instance:
        started = time.perf_counter()
        reason = sensor.evaluate_tick(dg.build_sensor_context(instance)).skip_message
        print(f"  {'a tick':10} {time.perf_counter() - started:7.2f} s  ({reason})")
    shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/build"), help="needs 70 GB")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument(
        "--workloads", nargs="+", choices=["large", "small"], default=["large", "small"]
    )
    parser.add_argument(
        "--factors", nargs="+", type=float, default=[1, 10], help="sizes to grow to"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--anemoi-python", default=".bench/anemoi/bin/python", help="'' to skip")
    options = parser.parse_args()
    for case in options.cases:
        globals()[case](options)


if __name__ == "__main__":
    main()
