"""Timing passes over a sample of a dataset, with each reader that can run here."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.runtime.machine import usable_cores
from wx_catalog.runtime.progress import progress
from wx_training.bench import limits
from wx_training.stream.loading.routes import usable_routes
from wx_training.stream.stream import Stream


def time_pass(stream: Stream, advance: Callable[[int], None] = lambda _: None) -> tuple[float, int]:
    """The seconds that a finite stream's batches take to be ready, and their bytes."""
    started, total = time.perf_counter(), 0
    for batch in stream:
        size = sum(array.block_until_ready().nbytes for array in (batch.inputs, batch.targets))
        total += size
        advance(1)
    return time.perf_counter() - started, total


def bench(
    ds: Dataset, split: str, batch_size: int, passes: int, most_bytes: float, *, cold: bool
) -> dict[str, Any]:
    """Each reader makes a first pass, which verifies checksums, and then `passes` more."""
    import jax

    store = artifacts_of(ds).store
    anchors = artifacts_of(ds).index.window_starts(split, 1)
    # Cold windows share no frame, or the second read of it would come from memory.
    apart = np.arange(len(anchors))[:: 2 if cold else 1]
    window_bytes = 2 * 4 * int(np.prod(store.layout.frame_shape))
    chosen = apart[: max(int(most_bytes // window_bytes), batch_size)]
    frames = np.union1d(anchors[chosen], anchors[chosen] + 1)
    shards = list(dict.fromkeys(Path(str(store.shard_path(frame))) for frame in frames.tolist()))
    weights = np.isin(np.arange(len(anchors)), chosen)
    platform, readers = jax.default_backend(), []
    for reader in usable_routes(platform):
        with Stream(ds, split, batch_size, weights=weights, passes=1, reader=reader) as stream:
            readers.append(_time_reader(stream, passes, shards if cold else []))
    return {
        "version": ds.version,
        "cache": "cold" if cold else "warm",
        "platform": platform,
        "batch_size": batch_size,
        "readers": readers,
        "limit": _limit(platform, shards if cold else []),
    }


def _time_reader(stream: Stream, passes: int, to_evict: list[Path]) -> dict[str, Any]:
    start, seconds = stream.state_dict(), []
    next(stream)  # Compiles.
    with progress(f"Timing {stream.reader}", (1 + passes) * len(stream)) as advance:
        for _ in range(1 + passes):
            stream.load_state_dict(start)
            if to_evict:
                limits.evict(to_evict)
            taken, size = time_pass(stream, advance)
            seconds.append(taken)
    first, *later = seconds
    return {
        "reader": stream.reader,
        "pass_bytes": size,
        "first_pass_seconds": first,
        "seconds": later,
        "total": sum(later),
        "median": statistics.median(later),
        "mean": statistics.mean(later),
        "deviation": statistics.stdev(later),
        "gb_per_second": size / statistics.median(later) / 1e9,
    }


def _limit(platform: str, cold_shards: list[Path]) -> dict[str, Any]:
    if cold_shards:
        name, rate = "reading the disk", limits.disk_rate(cold_shards)
    elif "pinned" in usable_routes(platform):
        name, rate = "a copy from pinned memory to the GPU", limits.pinned_copy_rate()
    else:
        threads = min(usable_cores(), 8)
        name, rate = f"memcpy on {threads} threads", limits.memcpy_rate(threads)
    return {"name": name, "gb_per_second": rate / 1e9}
