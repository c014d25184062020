"""One contender in a process of its own, which times a run whenever the benchmark says so."""

import importlib
import json
import sys
import time

import numpy as np


class Wx:
    """Default settings. With `fresh`, each run is a new stream's first pass."""

    def __init__(self, folder, shape, batch_size, channels, *, fresh):
        from wx_training import open_dataset

        self.ds, self.fresh, self.stream = open_dataset(f"{folder}/catalog", "float32"), fresh, None
        self.options = {"batch_size": batch_size, "channels": channels, "passes": 1}

    def batches(self, starts, cold):
        from wx_training import Stream

        if cold or self.fresh or self.stream is None:
            self.stream = Stream(self.ds, start_hours=[0, 12] if cold else None, **self.options)
            self.start = self.stream.state_dict()
        self.stream.load_state_dict(self.start)
        return ((batch.inputs, batch.targets) for batch in self.stream)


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
        contender = Wx(*arguments, fresh=name == "wx_first")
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
