"""`wx bench`: timing passes over a sample of a dataset, with each reader that can run here."""

import statistics
import time
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.store import Store
from wx_catalog.runtime.machine import usable_cores
from wx_catalog.runtime.progress import progress
from wx_training.bench import limits
from wx_training.stream.loading.delivery import usable_readers
from wx_training.stream.stream import Stream

_WINDOW_FRAMES = 2  # One input and one target.
_MAX_MEMCPY_THREADS = 8


def bench(
    ds: Dataset, split: str, batch_size: int, passes: int, most_bytes: float, *, cold: bool
) -> dict[str, Any]:
    """Time each reader on about `most_bytes` of a split, and return what `wx bench --json` prints.

    Each reader makes a first pass, which verifies checksums, and then `passes` more. With `cold`,
    the shards are dropped from the page cache before every pass. A remote store without a cache is
    fetched again in every pass.
    """
    import jax

    store = artifacts_of(ds).store
    window_starts = artifacts_of(ds).index.window_starts(split, 1)
    window_bytes = _WINDOW_FRAMES * 4 * prod(store.layout.frame_shape)
    count = max(int(most_bytes // window_bytes), batch_size)
    # Cold windows share no frame, or the second read of it would come from memory.
    spacing = _WINDOW_FRAMES if cold else 1
    is_sampled = np.zeros(len(window_starts), bool)
    is_sampled[: count * spacing : spacing] = True
    frames = _frame_in_each_shard(store, window_starts[is_sampled])
    folder = store.shard_folder.local_path
    cold_shards = []
    if cold and folder is not None:
        cold_shards = [folder / store.shard_name(shard) for shard in frames]

    platform = jax.default_backend()
    timings = []
    for reader in usable_readers(platform):
        with Stream(ds, split, batch_size, weights=is_sampled, passes=1, reader=reader) as stream:
            timings.append(_time_reader(stream, passes, cold_shards))
    if folder is None:
        state = "remote"
        rate = limits.request_rate([store.shard_location(frame) for frame in frames.values()])
        limit = {"name": "parallel requests for whole shards", "gb_per_second": rate / 1e9}
    else:
        state = "cold" if cold else "warm"
        limit = _machine_limit(platform, _present(cold_shards))
    return {
        "version": ds.version,
        "cache": state,
        "platform": platform,
        "batch_size": batch_size,
        "readers": timings,
        "limit": limit,
    }


def _frame_in_each_shard(store: Store, window_starts: NDArray[np.int64]) -> dict[int, int]:
    """For each shard that the windows touch, by its number, one of its frames."""
    frames = np.union1d(window_starts, window_starts + 1).tolist()
    return {frame // store.layout.steps: frame for frame in frames}


def _present(shards: list[Path]) -> list[Path]:
    """A cache has none of its shards at first, and may never have room for all."""
    return [shard for shard in shards if shard.exists()]


def _time_reader(stream: Stream, passes: int, cold_shards: list[Path]) -> dict[str, Any]:
    start = stream.state_dict()
    next(stream)  # Compiles.
    seconds = []
    with progress(f"Timing {stream.reader}", (1 + passes) * len(stream)) as advance:
        for _ in range(1 + passes):
            stream.load_state_dict(start)
            if cold_shards:
                limits.evict(_present(cold_shards))
            pass_seconds, pass_bytes = _time_pass(stream, advance)
            seconds.append(pass_seconds)
    first, *later = seconds
    return {
        "reader": stream.reader,
        "pass_bytes": pass_bytes,
        "first_pass_seconds": first,
        "seconds": later,
        "total": sum(later),
        "median": statistics.median(later),
        "mean": statistics.mean(later),
        "deviation": statistics.stdev(later),
        "gb_per_second": pass_bytes / statistics.median(later) / 1e9,
    }


def _time_pass(stream: Stream, advance: Callable[[int], None]) -> tuple[float, int]:
    """Return the seconds that a finite stream's batches take to be ready, and their bytes."""
    started = time.perf_counter()
    total_bytes = 0
    for batch in stream:
        total_bytes += batch.inputs.block_until_ready().nbytes
        total_bytes += batch.targets.block_until_ready().nbytes
        advance(1)
    return time.perf_counter() - started, total_bytes


def _machine_limit(platform: str, cold_shards: list[Path]) -> dict[str, Any]:
    """Measure whichever of the disk, the bus and the memory bounds this benchmark."""
    if cold_shards:
        name = "reading the disk"
        rate = limits.disk_rate(cold_shards)
    elif "pinned" in usable_readers(platform):
        name = "a copy from pinned memory to the GPU"
        rate = limits.pinned_copy_rate()
    else:
        threads = min(usable_cores(), _MAX_MEMCPY_THREADS)
        name = f"memcpy on {threads} threads"
        rate = limits.memcpy_rate(threads)
    return {"name": name, "gb_per_second": rate / 1e9}
