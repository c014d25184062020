"""Waiting, memory and opening time of a stream with default settings. Linux only."""

import argparse
import statistics
import time
from itertools import islice
from pathlib import Path

from benchmarks.workloads import WORKLOADS, build
from wx_training import Stream, open_dataset


def resident_megabytes():
    """The process's own memory, and the pages of files that it has mapped."""
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return tuple(int(fields[kind].split()[0]) // 1000 for kind in ("RssAnon", "RssFile"))


def waiting_and_memory(root, workload):
    ds = build(root / workload.name, workload.shape)
    with Stream(ds, batch_size=workload.batch_size) as stream:
        sizes, read_times = [], []
        for _ in range(20):
            started = time.perf_counter()
            for _ in islice(stream, stream.steps_per_pass):
                pass
            read_times.append((time.perf_counter() - started) / stream.steps_per_pass)
            sizes.append(resident_megabytes())
    print(f"{workload.name}: MB of its own, and mapped, after each of 20 passes: {sizes}")
    pause = 2 * statistics.median(read_times)
    with Stream(ds, batch_size=workload.batch_size) as stream:
        next(stream)
        first, later = (waiting(stream, passes, pause) for passes in (1, 5))
    print(
        f"  taking {1e3 * pause:.1f} ms, a consumer waits {first:.2%} in pass 1, then {later:.2%}"
    )


def waiting(stream, passes, pause):
    started, waited = time.perf_counter(), 0.0
    for _ in range(passes * stream.steps_per_pass):
        time.sleep(pause)
        asked = time.perf_counter()
        batch = next(stream)
        waited += time.perf_counter() - asked
        del batch
    return waited / (time.perf_counter() - started)


def opening(root):
    build(root / "long", (350_000, 2, 4, 8))
    for step in (10, 10**7):
        started = time.perf_counter()
        with Stream(open_dataset(root / "long" / "catalog", "float32")) as stream:
            opened = time.perf_counter()
            stream.load_state_dict(stream.state_dict() | {"step": step})
            next(stream)
            print(
                f"350,000 steps: opened in {opened - started:.2f} s; "
                f"resumed at step {step} in {time.perf_counter() - opened:.3f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/data"), help="needs 13 GB")
    data = parser.parse_args().data
    for name in ("small", "large"):
        waiting_and_memory(data, WORKLOADS[name])
    opening(data)
