"""What wind speed adds to a build, beside what one more stored channel adds.

All builds read the same archive at 0.25°, in turn and in one process, so none pays for start-up.
"""

import argparse
import json
import os
import shutil
import statistics
import time
from pathlib import Path

from benchmarks.builders import wx as build
from benchmarks.workloads import touch_memory, write_source

STORED = ["u10", "v10"]
CASES = {
    "u10 and v10": {"channels": STORED},
    "and a stored channel": {"channels": [*STORED, "t2m"]},
    "and `hypot(u10, v10)`": {"channels": [*STORED, "wind"], "derive": {"wind": "hypot(u10, v10)"}},
}


def timed_build(folder, settings):
    """Seconds on the clock and of the processors, for a first build up to its statistics."""
    source = {"path": "fields.h5", "channel_names": [*STORED, "t2m"]}
    dataset = {"source": source, "splits": {"train": [None, None]}, **settings}
    (folder / "wx.yaml").write_text(json.dumps({"datasets": {"era5": dataset}}))
    shutil.rmtree(folder / "catalog", ignore_errors=True)
    os.sync()
    touch_memory()
    started = time.perf_counter(), time.process_time()
    build(folder)
    return time.perf_counter() - started[0], time.process_time() - started[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/derive"))
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    write_source(options.data, (options.steps, 3, 721, 1440))
    runs = {name: [] for name in CASES}
    for _ in range(options.rounds + 1):  # The first round warms up.
        for name, settings in CASES.items():
            runs[name].append(timed_build(options.data, settings))

    print("| Channels | Seconds (least to most) | Processor seconds |\n|---|---|---|")
    medians = []
    for name, (_, *timed) in runs.items():
        clock, processor = zip(*timed, strict=True)
        medians.append((statistics.median(clock), statistics.median(processor)))
        spread = f"{min(clock):.2f} to {max(clock):.2f}"
        print(f"| {name} | {medians[-1][0]:.2f} ({spread}) | {medians[-1][1]:.2f} |")
    for kind, (base, stored, derived) in zip(
        ("the clock", "the processors"), zip(*medians, strict=True), strict=True
    ):
        print(f"By {kind}, wind speed costs {(derived - base) / (stored - base):.2f}x a channel.")
    shutil.rmtree(options.data)


if __name__ == "__main__":
    main()
