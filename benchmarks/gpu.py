"""Feeding a GPU: 3 channels at 721x1440, in batches of 32, from a warm cache, with each reader.

The goals are 80% of a copy from pinned memory for float32, and 150% of it for int16. Without a GPU
this times the readers that run on the CPU, beside memcpy.
"""

import argparse
from pathlib import Path

from benchmarks.workloads import build
from wx_assets.cli.bench import show_bench
from wx_training.bench.timing import bench

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(".bench/data"), help="needs 32 GB")
    parser.add_argument("--steps", type=int, default=1025, help="time steps in the archive")
    options = parser.parse_args()
    for encoding in ("float32", "int16"):
        ds = build(options.data / f"gpu-{options.steps}", (options.steps, 3, 721, 1440), encoding)
        show_bench(encoding, bench(ds, "train", 32, passes=5, most_bytes=1e12, cold=False))
