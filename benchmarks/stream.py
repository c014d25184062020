"""wx beside its peers and the machine's limits, in one interleaved run: `make bench`."""

import argparse
import json
import os
import select
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

from benchmarks.workloads import START, STEP, WORKLOADS, prepare, touch_memory
from wx_training import Stream
from wx_training.bench import limits

# What each contender reads.
MODULUS_FILES = {
    "wx": "catalog/datasets/float32/pool",
    "wx_first": "catalog/datasets/float32/pool",
    "wx_direct": "catalog/datasets/float32/pool",
    "h5py": "fields.h5",
    "dali": "fields.h5",
    "xbatcher": "plain.zarr",
    "grain": "plain.zarr",
    "anemoi": "anemoi.zarr",
}
CASES = ["large/warm", "small/warm", "large/cold", "small/cold", "subset/cold"]
# glibc then keeps freed pages, which saves a peer from faulting them in again for each batch.
KEEP_PAGES = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**34)}


def files(folder, name):
    path = folder / MODULUS_FILES[name]
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]


def make_cold(paths):
    limits.evict(paths)
    touch_memory()


def window_starts(ds, workload, cold):
    """wx's own order, for all. Cold windows share no frame, so every byte comes from the disk."""
    options = {"start_hours": [0, 12] if cold else None, "passes": 1, "backend": "numpy"}
    stream = Stream(ds, "train", workload.batch_size, channels=[0], **options)
    return np.array([(batch.times[:, 0] - START) // STEP for batch in stream])


def expected_sample(folder, workload, starts):
    chosen, stats = workload.channels or slice(None), np.load(folder / "stats.npz")
    mean, std = (stats[name][chosen][:, None, None] for name in ("mean", "std"))
    with h5py.File(folder / "fields.h5") as file:
        pair = [[file["fields"][t + n, chosen][None, :, ::7, ::11] for t in starts] for n in (0, 1)]
    return (np.array(pair, np.float64) - mean) / std


def launch(name, folder, workload, options):
    python = options.anemoi_python if name == "anemoi" else sys.executable
    arguments = json.dumps([str(folder), workload.shape, workload.batch_size, workload.channels])
    return subprocess.Popen(
        [python, "-m", "benchmarks.contender", name, arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | ({} if name.startswith("wx") else KEEP_PAGES),
    )


def ask(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)
    # A dead contender's own children may keep the pipe open.
    while not select.select([process.stdout], [], [], 1)[0]:
        if process.poll() is not None:
            sys.exit(f"{process.args[3]} was killed, perhaps for lack of memory.")
    return process.stdout.readline() or sys.exit(f"{process.args[3]} failed: see above.")


def run_case(case, options):
    """The rates of each contender in GB/s. A peer's are those of its best thread count."""
    workload, cold = WORKLOADS[case.split("/")[0]], case.endswith("cold")
    folder, ds = options.data / workload.name, prepare(options.data, workload)
    os.sync()  # Only clean pages can be evicted.
    starts = window_starts(ds, workload, cold)
    np.save(folder / "starts.npy", np.tile(starts, (1 if cold else 4, 1)))
    expected = expected_sample(folder, workload, starts[0])
    run = {"starts": str(folder / "starts.npy"), "sample": str(folder / "sample.npy"), "cold": cold}
    names = [name for name in options.only if name != ("wx_first" if cold else "wx_direct")]
    paths = {name: files(folder, name) for name in MODULUS_FILES}
    rates = defaultdict(lambda: defaultdict(list))

    def measure(name, threads, *, evict=cold):
        seconds = 60 if name.startswith("wx") else options.seconds
        ask(processes[name], run | {"threads": threads, "seconds": seconds})
        (make_cold if evict else limits.read_rate)(paths[name])
        rate = float(ask(processes[name], "go")) / 1e9
        np.testing.assert_allclose(np.load(run["sample"]), expected, 0, 1e-5, err_msg=name)
        return rate

    with ExitStack() as stack:
        processes = {}
        for _ in range(options.rounds):
            for name in names:
                if name not in processes:
                    processes[name] = stack.enter_context(launch(name, folder, workload, options))
                    # Untimed: each fills the cache its own way.
                    measure(name, options.threads[0], evict=True)
                for threads in [0] if name.startswith("wx") else options.threads:
                    rates[name][threads].append(measure(name, threads))
                if workload.channels:  # With frames this large, they do not all fit in memory.
                    processes.clear()
                    stack.close()
            limit = (
                limits.disk_rate(sorted(paths["wx"], key=os.path.getsize)[::-1][:48])
                if cold
                else limits.memcpy_rate(2)
            )
            rates["limit"][0].append(limit / 1e9)
    return {name: max(each.values(), key=statistics.median) for name, each in rates.items()}


def show(case, rates):
    medians = {name: statistics.median(each) for name, each in rates.items()}
    print(f"\n{case}: median GB/s (least to most)")
    for name, each in rates.items():
        print(f"  {name:9} {medians[name]:6.2f}  ({min(each):.2f} to {max(each):.2f})")
    peers = [rate for name, rate in medians.items() if not name.startswith(("wx", "limit"))]
    for name in (name for name in medians if name.startswith("wx")):
        lead = f", {medians[name] / max(peers):.1f}x the best peer" if peers else ""
        print(f"  {name}: {medians[name] / medians['limit']:.0%} of the limit{lead}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/data"), help="needs 60 GB")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument(
        "--only", nargs="+", choices=list(MODULUS_FILES), default=list(MODULUS_FILES)
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="the most that a peer's run takes")
    parser.add_argument("--threads", nargs="+", type=int, default=[2, 4], help="for the peers")
    parser.add_argument("--anemoi-python", default=".bench/anemoi/bin/python")
    parser.add_argument("--plot", type=Path, help="draw the results into this file")
    options = parser.parse_args()
    options.only = list(dict.fromkeys(["wx", *options.only]))
    saved = options.data / "results.json"  # Cases can be run apart, and plotted together.
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for case in options.cases:
        results[case] = run_case(case, options)
        show(case, results[case])
        saved.write_text(json.dumps(results, indent=1))
    if options.plot:
        from benchmarks.plot import draw

        draw(results, options.plot)


if __name__ == "__main__":
    main()
