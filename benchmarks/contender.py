"""One contender in a process of its own, which times a run whenever the benchmark says so."""

import importlib
import json
import sys
import time
from itertools import islice

import numpy as np

from benchmarks.peers.forcings import FORCINGS


class Wx:
    """Default settings, on the float32 store unless the name says otherwise.

    `wx_first` is a new stream in each run, and `wx_cached` has `direct_io=False`.
    """

    def __init__(self, name, folder, shape, batch_size, channels, history, realistic):
        from wx_training import open_dataset

        self.ds = open_dataset(
            f"{folder}/catalog", "compact" if name == "wx_compact" else "float32"
        )
        self.name, self.stream = name, None
        self.options = {"batch_size": batch_size, "channels": channels, "history": history}
        if realistic:
            self.options |= {"differences": True, "forcings": FORCINGS}
        if name == "wx_cached":
            self.options["direct_io"] = False

    def batches(self, starts, start_hours):
        """`start_hours` are given for a cold run, which is a new stream's first pass."""
        from wx_training import Stream

        if self.name == "wx_first" or start_hours or self.stream is None:
            if self.stream is not None:
                self.stream.close()
            once = {"start_hours": start_hours, "passes": 1} if start_hours else {}
            self.stream = Stream(self.ds, **self.options, **once)
            self.start = self.stream.state_dict()
        stream = self.stream
        stream.load_state_dict(self.start)
        count = stream.steps_per_pass if self.name == "wx_first" else len(starts)
        arrays = ((batch.inputs, batch.targets, batch.forcings) for batch in islice(stream, count))
        return ([array for array in each if array is not None] for each in arrays)


def timed(batches, seconds, sample):
    """Bytes of inputs and targets a second, until the batches or the seconds run out.

    It saves a sample of the first batch.
    """
    started, total = time.perf_counter(), 0
    for arrays in batches:
        if not total:
            first = [np.array(np.asarray(array)[..., ::7, ::11]) for array in arrays]
        total += sum([array.block_until_ready().nbytes for array in arrays][:2])
        if (taken := time.perf_counter() - started) > seconds:
            break
    batches.close()
    np.savez(sample, *first)
    return total / taken


def main():
    import jax

    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    jax.devices()
    if is_wx := name.startswith("wx"):
        contender = Wx(name, *arguments)
    else:
        contender = importlib.import_module(f"benchmarks.peers.with_{name}").Contender(*arguments)
    while line := sys.stdin.readline():
        run = json.loads(line)
        setting = run["start_hours" if is_wx else "threads"]
        batches = contender.batches(np.load(run["starts"]), setting)
        print("ready", flush=True)
        sys.stdin.readline()
        print(timed(batches, run["seconds"], run["sample"]), flush=True)


if __name__ == "__main__":
    main()
