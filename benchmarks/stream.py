"""wx beside its peers and the machine's limits, in one interleaved run: `make bench`.

A case is a workload and where its bytes are: `warm` in the page cache, `cold` on the disk, `capped`
on a disk of 500 MB/s, or `beyond` the memory of the process, which reads them pass after pass.
"""

import argparse
import json
import os
import select
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from statistics import median

import h5py
import numpy as np

from benchmarks import confinement
from benchmarks.peers.forcings import FORCINGS, Forcings
from benchmarks.plot import LABELS, draw
from benchmarks.workloads import START, STEP, WORKLOADS, prepare, touch_memory
from wx_training import Stream
from wx_training.bench import limits

# What each contender reads.
FILES = {
    "wx": "catalog/datasets/float32/pool",
    "wx_first": "catalog/datasets/float32/pool",
    "wx_cached": "catalog/datasets/float32/pool",
    "wx_compact": "catalog/datasets/compact/pool",
    "h5py": "fields.h5",
    "dali": "fields.h5",
    "xbatcher": "plain.zarr",
    "grain": "plain.zarr",
    "anemoi": "anemoi.zarr",
}
PEERS = [name for name in FILES if not name.startswith("wx")]
ENTRANTS = {
    "warm": ["wx", "wx_first", "wx_compact", *PEERS],
    "cold": ["wx", "wx_cached", "wx_compact", *PEERS],
    "capped": ["wx", "wx_compact"],
    "beyond": ["wx", "wx_cached", "h5py"],
}
CASES = [
    *("large/warm", "large/cold", "small/warm", "small/cold", "realistic/warm", "realistic/cold"),
    *("subset/cold", "large/capped", "small/capped", "small/beyond"),
]
CAPPED_RATE = 500_000_000
LIMITED_MEMORY = 1 << 30  # A third of the archive.
# glibc then keeps freed pages, which saves a peer from faulting them in again for each batch.
KEEP_PAGES = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**34)}


@cache
def files(folder, name):
    path = folder / FILES[name]
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]


def window_starts(ds, workload, start_hours):
    """wx's own order, for all."""
    options = {"start_hours": start_hours, "history": workload.history, "backend": "numpy"}
    with Stream(ds, "train", workload.batch_size, channels=[0], passes=1, **options) as stream:
        return np.array([(batch.times[:, 0] - START) // STEP for batch in stream])


def expected_sample(folder, workload, starts):
    """Some points of the first batch's arrays, in float64."""
    chosen, stats = workload.channels or slice(None), np.load(folder / "stats.npz")
    mean, std, change_std = (
        stats[key][chosen, None, None] for key in ("mean", "std", "change_std")
    )
    steps = np.add.outer(starts, range(workload.history + 1))
    with h5py.File(folder / "fields.h5") as file:
        frames = [[file["fields"][step, chosen][:, ::7, ::11] for step in row] for row in steps]
    frames = np.array(frames, np.float64)
    states = (frames - mean) / std
    if not workload.realistic:
        return states[:, :-1], states[:, -1:]
    forcings = Forcings(stats["times"], stats["lat"][::7], stats["lon"][::11])
    shape = (steps.shape[1], len(FORCINGS), *frames.shape[-2:])
    forced = [forcings.fill(start, np.empty(shape)) for start in starts]
    return states[:, :-1], np.diff(frames[:, -2:], axis=1) / change_std, forced


def launch(name, folder, workload, group, options):
    python = options.anemoi_python if name == "anemoi" else sys.executable
    task = workload.shape, workload.batch_size, workload.channels, workload.history
    arguments = json.dumps([str(folder), *task, workload.realistic])
    return subprocess.Popen(
        [python, "-m", "benchmarks.contender", name, arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | ({} if name.startswith("wx") else KEEP_PAGES),
        preexec_fn=partial(confinement.join, group) if group else None,
    )


def ask(process, message):
    print(json.dumps(message), file=process.stdin, flush=True)
    # A dead contender's own children may keep the pipe open.
    while not select.select([process.stdout], [], [], 1)[0]:
        if process.poll() is not None:
            sys.exit(f"{process.args[3]} was killed, perhaps for lack of memory.")
    return process.stdout.readline() or sys.exit(f"{process.args[3]} failed: see above.")


class Case:
    """The runs of one case. Each contender's process lasts as long as `stack`."""

    def __init__(self, case, options, stack):
        workload_name, self.kind = case.split("/")
        self.workload, self.options, self.stack = WORKLOADS[workload_name], options, stack
        self.folder = options.data / workload_name
        ds = prepare(options.data, self.workload)
        os.sync()  # Only clean pages can be evicted.
        # Cold windows share no frame, so every byte comes from the disk.
        self.is_cold = self.kind in ("cold", "capped")
        self.start_hours = self.workload.hours_apart if self.is_cold else None
        starts = window_starts(ds, self.workload, self.start_hours)
        np.save(self.folder / "starts.npy", np.tile(starts, (4 if self.kind == "warm" else 1, 1)))
        self.expected = expected_sample(self.folder, self.workload, starts[0])
        self.processes = {}
        self.group = None
        if self.kind == "capped":
            self.group = stack.enter_context(confinement.capped_disk(self.folder, CAPPED_RATE))
        if self.kind == "beyond":
            self.group = stack.enter_context(confinement.limited_memory(LIMITED_MEMORY))

    def rate(self, name, threads):
        """Time one run, in GB/s. A contender's first is preceded by an untimed one."""
        if name not in self.processes:
            process = launch(name, self.folder, self.workload, self.group, self.options)
            self.processes[name] = self.stack.enter_context(process)
            # Warm, each fills the page cache its own way. Else this only starts the contender.
            fills_cache = self.kind == "warm" and name in ("wx", "wx_compact")
            self._run(
                name, threads, 60 if fills_cache else 0.2, evict=self.kind != "warm" or fills_cache
            )
        runs_to_the_end = name.startswith("wx") and self.kind != "capped"
        seconds = 60 if runs_to_the_end else self.options.seconds * (2 if self.group else 1)
        return self._run(name, threads, seconds, evict=self.is_cold)

    def close_contender(self, name):
        self.processes.pop(name).communicate()

    def limit(self):
        if self.kind == "warm":
            return limits.memcpy_rate(2) / 1e9
        if self.kind == "capped":
            return CAPPED_RATE / 1e9
        return limits.disk_rate(sorted(files(self.folder, "wx"), key=os.path.getsize)[-24:]) / 1e9

    def _run(self, name, threads, seconds, *, evict):
        sample = self.folder / "sample.npz"
        run = {"starts": str(self.folder / "starts.npy"), "sample": str(sample)}
        run |= {"start_hours": self.start_hours, "threads": threads, "seconds": seconds}
        ask(self.processes[name], run)
        if evict:
            limits.evict(files(self.folder, name))
            touch_memory()
        elif self.kind == "warm":
            limits.read_rate(files(self.folder, name))
        rate = float(ask(self.processes[name], "go")) / 1e9
        for found, expected in zip(np.load(sample).values(), self.expected, strict=True):
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=name)
        return rate


def run_case(name, options):
    """The rates of each contender. A peer goes on with its best thread count of the first round."""
    rates, best_threads = defaultdict(list), {}
    with ExitStack() as stack:
        case = Case(name, options, stack)
        entrants = [each for each in ENTRANTS[case.kind] if each in options.only]
        if case.workload.channels:
            entrants = [each for each in entrants if each != "wx_compact"]
        for _ in range(options.rounds):
            for entrant in entrants:
                choices = options.threads if entrant in PEERS else [0]
                trials = {n: case.rate(entrant, n) for n in best_threads.get(entrant, choices)}
                best_threads[entrant] = [max(trials, key=trials.get)]
                rates[entrant].append(max(trials.values()))
                if case.workload.channels or case.kind == "beyond":  # Not all fit in memory.
                    case.close_contender(entrant)
            rates["limit"].append(case.limit())
    return rates


def table(results):
    """Median GB/s of inputs and targets, as Markdown."""
    columns = [{name: median(each) for name, each in rates.items()} for rates in results.values()]

    def row(label, cell):
        return " | ".join(["", label, *map(cell, columns), ""]).strip()

    def rate(name, column):
        return f"{column[name]:.2f}" if name in column else ""

    def lead(name, column):
        peers = [column[peer] for peer in PEERS if peer in column]
        return f"{column[name] / max(peers):.1f}x" if peers and name in column else ""

    def over_float32(column):
        return f"{column['wx_compact'] / column['wx']:.2f}x" if "wx_compact" in column else ""

    titles = [case.replace("/", ", ").capitalize() for case in results]
    lines = [f"| | {' | '.join(titles)} |", "|---" * (len(titles) + 1) + "|"]
    lines.append(row("Limit: memcpy on two threads, or the disk", partial(rate, "limit")))
    lines += [row(label, partial(rate, name)) for name, label in LABELS.items()]
    lines.append(
        row("wx as a share of the limit", lambda each: f"{each['wx'] / each['limit']:.0%}")
    )
    lines.append(row("wx over the best peer", partial(lead, "wx")))
    lines.append(row("`compact` over the best peer", partial(lead, "wx_compact")))
    lines.append(row("`compact` over float32", over_float32))
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/data"), help="needs 55 GB")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--only", nargs="+", choices=list(FILES), default=list(FILES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="the most that a peer's run takes")
    parser.add_argument("--threads", nargs="+", type=int, default=[2, 4], help="for the peers")
    parser.add_argument("--anemoi-python", default=".bench/anemoi/bin/python")
    parser.add_argument("--plot", type=Path, help="draw the results into this file")
    options = parser.parse_args()
    options.only = {"wx", *options.only}
    saved = options.data / "results.json"  # Cases can be run apart, and shown together.
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for case in options.cases:
        if case.endswith(("capped", "beyond")) and not confinement.can_confine():
            print(f"{case} is left out: it needs root, and control groups of version 1.")
            continue
        results[case] = run_case(case, options)
        for name, rates in results[case].items():
            print(case, name, *(f"{rate:.2f}" for rate in rates), file=sys.stderr)
        saved.write_text(json.dumps(results, indent=1))
    print(table({case: results[case] for case in CASES if case in results}))
    if options.plot:
        draw(results, options.plot)


if __name__ == "__main__":
    main()
