"""One contender in a process of its own, which times a run whenever the benchmark says so."""

import importlib
import json
import sys
import time
from itertools import islice

import numpy as np


class Wx:
    """Default settings, but `wx_first` is a new stream in each run, and `wx_direct` reads so."""

    def __init__(self, name, folder, shape, batch_size, channels):
        from wx_training import open_dataset

        self.ds, self.name, self.stream = open_dataset(f"{folder}/catalog", "float32"), name, None
        self.options = {"batch_size": batch_size, "channels": channels}
        self.options["direct_io"] = name == "wx_direct" or None

    def batches(self, starts, cold):
        from wx_training import Stream

        if self.name == "wx_first" or self.stream is None:
            # Each cold read stands for a first one, so each pays for its checksum.
            once = {"start_hours": [0, 12], "verify": "always", "passes": 1} if cold else {}
            self.stream = Stream(self.ds, **self.options, **once)
            self.start = self.stream.state_dict()
        self.stream.load_state_dict(self.start)
        count = self.stream.steps_per_pass if self.name == "wx_first" else len(starts)
        return ((batch.inputs, batch.targets) for batch in islice(self.stream, count))


def timed(batches, seconds, sample):
    """Bytes a second until the batches or the seconds run out. Saves a sample of the first."""
    started, total = time.perf_counter(), 0
    for pair in batches:
        if not total:
            first = [np.array(np.asarray(array)[..., ::7, ::11]) for array in pair]
        total += sum(array.block_until_ready().nbytes for array in pair)
        if (taken := time.perf_counter() - started) > seconds:
            break
    batches.close()
    np.save(sample, first)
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
        batches = contender.batches(np.load(run["starts"]), run["cold" if is_wx else "threads"])
        print("ready", flush=True)
        sys.stdin.readline()
        print(timed(batches, run["seconds"], run["sample"]), flush=True)


if __name__ == "__main__":
    main()
