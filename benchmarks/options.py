"""What each option of the stream costs, from a warm cache: python -m benchmarks.options

Every case delivers ready JAX arrays. The cases take turns, so that a slow spell of the machine hits
all alike, and each one's share of the plain stream is the median over the rounds.
"""

import argparse
import json
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import h5py
import jax
import numpy as np
import xarray as xr

from benchmarks.workloads import WORKLOADS, times, write_source
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_training import Stream, open_dataset
from wx_training.bench.limits import memcpy_rate

FORCINGS = {"forcings": ["cos_zenith", "sin_day"]}
EUROPE = {"region": {"lat": (30, 75), "lon": (-30, 45)}}
NEARLY_ALL = {"region": {"lat": (-85, 85), "lon": (10, 350)}}
LOG_SPACING = 4  # Every fourth channel has a logarithm.
TURN_SECONDS = 0.4
PREFETCHED = 4  # Batches that may be ready when a turn starts, and are not counted.


@dataclass(frozen=True)
class Case:
    name: str
    dataset: str = "float32"  # An encoding, "log" or "points".
    options: dict = field(default_factory=dict)


CASES = [
    Case("plain"),
    Case("`differences`", options={"differences": True}),
    Case("`log` on a quarter of the channels", "log"),
    Case("two forcings", options=FORCINGS),
    Case("all three", "log", {"differences": True, **FORCINGS}),
    Case("`tisr` and `cos_zenith`", options={"forcings": ["tisr", "cos_zenith"]}),
    Case("`region`: Europe", options=EUROPE),
    Case("`region`: nine tenths", options=NEARLY_ALL),
    Case("`crop=128`", options={"crop": 128}),
    Case("`crop=128`, verifying", options={"crop": 128, "verify": "always"}),
    Case("`int16`", "int16"),
    Case("`lz4`", "lz4"),
    Case("`compact`", "compact"),
    Case("point grid", "points"),
    Case("point grid, nine tenths", "points", NEARLY_ALL),
    Case("point grid, two forcings", "points", FORCINGS),
    Case("`staged`", options={"reader": "staged"}),
    Case("`staged`, all three", "log", {"reader": "staged", "differences": True, **FORCINGS}),
    Case('`cache="device"`', options={"cache": "device"}),
]


def build(folder, name, **settings):
    dataset = {"source": "fields.h5", "splits": {"train": [None, None]}, **settings}
    (folder / "wx.yaml").write_text(json.dumps({"datasets": {name: dataset}}))
    build_dataset(BuildRequest(LoadedProject.load(folder / "wx.yaml"), name))
    return open_dataset(folder / "catalog", name)


def write_points(folder, regular):
    """The same values as a list of the regular grid's points."""
    if (folder / "points.nc").exists():
        return
    lat, lon = (axis.ravel() for axis in np.meshgrid(regular.lat, regular.lon, indexing="ij"))
    with h5py.File(folder / "fields.h5") as file:
        values = file["fields"][:].reshape(*file["fields"].shape[:2], -1)
    variables = {"area": ("point", regular.area_weights.ravel(), {"standard_name": "cell_area"})}
    for index, name in enumerate(regular.channels):
        variables[name] = ("time", "point"), values[:, index], {"cell_measures": "area: area"}
    coords = {
        "time": times(len(values)),
        "lat": ("point", lat, {"units": "degrees_north"}),
        "lon": ("point", lon, {"units": "degrees_east"}),
    }
    xr.Dataset(variables, coords).to_netcdf(folder / "points.part", engine="h5netcdf")
    (folder / "points.part").rename(folder / "points.nc")


def prepare(root, workload, gigabytes, kinds):
    """Build whichever of these kinds of dataset is missing, and open them."""
    frame_shape = workload.shape[1:]
    steps = round(gigabytes * 1e9 / (4 * prod(frame_shape)))
    folder = root / f"options-{workload.name}-{steps}"
    write_source(folder, (steps, *frame_shape))
    datasets = {"float32": build(folder, "float32")}
    for kind in kinds - {"float32"}:
        if kind == "log":
            methods = dict.fromkeys(datasets["float32"].channels[::LOG_SPACING], "log")
            datasets[kind] = build(folder, kind, stats={"normalize": methods})
        elif kind == "points":
            write_points(folder, datasets["float32"])
            datasets[kind] = build(folder, kind, source="points.nc")
        else:
            datasets[kind] = build(folder, kind, encoding=kind)
    return datasets


def windows_a_second(stream, batch_size):
    for _ in range(PREFETCHED):
        jax.block_until_ready(next(stream))
    batches = 0
    started = time.perf_counter()
    while time.perf_counter() - started < TURN_SECONDS:
        jax.block_until_ready(next(stream))
        batches += 1
    return batches * batch_size / (time.perf_counter() - started)


def measure(workload, datasets, cases, rounds):
    """Return the windows a second of each case in each round, and those that memcpy would give."""
    window_bytes = 2 * 4 * prod(workload.shape[1:])
    rates = {"memcpy": []}
    with ExitStack() as stack:
        streams = {}
        for case in cases:
            if case.options.get("crop", 0) > min(workload.shape[2:]):
                continue
            stream = Stream(datasets[case.dataset], batch_size=workload.batch_size, **case.options)
            streams[case.name] = stack.enter_context(stream)
            for batch in stream.epoch():  # Compiles, caches the files and verifies them.
                jax.block_until_ready(batch)
        for _ in range(rounds):
            rates["memcpy"].append(memcpy_rate(threads=2) / window_bytes)
            for name, stream in streams.items():
                rates.setdefault(name, []).append(windows_a_second(stream, workload.batch_size))
    return rates


def table(results, cases):
    header = [f"{name.capitalize()}: windows a second | Share of plain" for name in results]
    lines = [f"| | {' | '.join(header)} |", "|---" * (1 + 2 * len(results)) + "|"]
    for name in ["memcpy", *(case.name for case in cases)]:
        cells = []
        for rates in results.values():
            if name not in rates:
                cells += ["", ""]
                continue
            share = statistics.median(np.divide(rates[name], rates["plain"]))
            cells += [f"{statistics.median(rates[name]):,.0f}", f"{share:.2f}"]
        title = "Limit: memcpy on two threads" if name == "memcpy" else name
        lines.append(f"| {title} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/data"), help="needs 12 GB")
    parser.add_argument("--workloads", nargs="+", default=["large", "small"])
    parser.add_argument("--gigabytes", type=float, default=0.8, help="of each dataset, as float32")
    parser.add_argument("--rounds", type=int, default=5, help="0 only builds the datasets")
    parser.add_argument("--cases", nargs="+", default=[""], help="parts of their names")
    arguments = parser.parse_args()
    chosen = ["plain", *arguments.cases]
    cases = [case for case in CASES if any(part in case.name for part in chosen)]
    results = {}
    for name in arguments.workloads:
        kinds = {case.dataset for case in cases}
        datasets = prepare(arguments.data, WORKLOADS[name], arguments.gigabytes, kinds)
        if arguments.rounds:
            results[name] = measure(WORKLOADS[name], datasets, cases, arguments.rounds)
    print(table(results, cases))


if __name__ == "__main__":
    main()
