"""Choosing how a stream reads shard files. docs/benchmarks.md has the measurements behind each way.

This is the one place that asks whether a store is on a local disk. If it is, the kernel reads the
files itself, in one of the four ways below. Network file systems and macOS always get `PLAIN`,
unless the user asks for direct reads.

On a local disk the kernel also chooses for each chunk. What is in the page cache is read from
there. What is not is read directly, unless `Caching` says that it is worth keeping. With
`READ_AROUND` or `MAPPED`, the shards of a store that fits in half the memory stay mapped.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.store import AXES, ZARR, Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.storage.mounts import mount_under

# Plain numbers, for the compiled kernel compares them.
PLAIN = 0  # `pread`, in blocks that stay in the core's cache.
READ_AROUND = 1  # As PLAIN, but a first read brings its neighbours into the page cache too.
MAPPED = 2  # A large frame is mapped, even if only while it is read, which saves a copy.
DIRECT = 3  # Past the page cache, which takes time to fill.

ALIGNMENT = 4096  # What direct reads need on any common disk.
_MIN_MAPPED_BYTES = 8 << 20  # Under this, mapping and unmapping cost more than the copy.
_MIN_DIRECT_BYTES = 64 << 10  # A smaller chunk is quicker read along with its neighbours.
_CACHE_SHARE = 0.7  # Of the memory: how much the kept shards may take.
_MIN_KEPT_SHARE = 0.1  # Of the data: keeping less is not worth the memory.
_OVERLAPPING = 1.25  # Reads of a frame in one pass.
_GOLDEN_RATIO = (1 + 5**0.5) / 2

# What to do with a chunk that is not in the page cache.
KEEP, KEEP_IF_READ_AGAIN, NEVER_KEEP = range(3)


class Caching(NamedTuple):
    """Which chunks the kernel brings into the page cache, and which it has read so far."""

    rules: NDArray[np.uint8]  # (shard,): KEEP, KEEP_IF_READ_AGAIN or NEVER_KEEP.
    can_look: bool  # Whether the system tells what is in the page cache.
    was_read: NDArray[np.bool_]  # (frame, chunk), for KEEP_IF_READ_AGAIN.


def kernel_folder(store: Store) -> Path | None:
    """Return the folder of shards if the kernel can read them itself.

    None means that the store's frame reader must deliver the chunks.
    """
    return store.shard_folder.local_path


def choose_access(store: Store, frames: int, channels: int, direct_io: bool | None) -> int:
    """Return the fastest way to read this many frames and channels in each pass over a store.

    `direct_io` is the user's wish for or against direct reads, or None to leave that open.
    """
    if direct_io:
        if kernel_folder(store) is None:
            raise WxError("A remote store cannot be read directly. Leave `direct_io` out.")
        if not _takes_direct_reads(store.artifact.path / AXES):
            raise WxError(
                f"{store.location}: cannot be opened for direct reads. Leave `direct_io` out."
            )
        return DIRECT
    if kernel_folder(store) is None or not _is_on_linux_disk(store.artifact.path):
        return PLAIN

    frame_bytes = _frame_bytes(store, channels)
    reads_whole_frames = channels >= store.layout.chunks_per_step
    if frames * frame_bytes > usable_memory() or not reads_whole_frames:
        return PLAIN
    if frame_bytes >= _MIN_MAPPED_BYTES:
        return MAPPED
    store_fits_memory = len(store.times) * frame_bytes < usable_memory() / 2
    reads_most_frames = frames > len(store.times) / 2
    return READ_AROUND if store_fits_memory and reads_most_frames else PLAIN


def choose_caching(
    store: Store, frames: int, channels: int, reads: int, direct_io: bool | None
) -> Caching:
    """Return which chunks to bring into the page cache, for a pass of `reads` reads of frames.

    As many shards are kept as fit in memory, and always the same ones, so that none pushes out
    another. They are kept from their first read if the same pass comes back to them, as it does
    where windows overlap. If not, that read is direct, which is faster.
    """
    caching = cache_everything(store)
    if direct_io is not None or kernel_folder(store) is None:
        return caching
    sample = store.artifact.path / AXES
    if not (_is_on_linux_disk(store.artifact.path) and _takes_direct_reads(sample)):
        return caching

    # Linux tells only those who own a file, or may write it, whether it is in the page cache.
    can_look = sample.stat().st_uid == os.geteuid() or os.access(sample, os.W_OK)
    is_read_once = reads < _OVERLAPPING * frames
    if can_look and is_read_once and store.layout.chunk_bytes >= _MIN_DIRECT_BYTES:
        caching.rules[:] = KEEP_IF_READ_AGAIN
    kept_share = _CACHE_SHARE * usable_memory() / (frames * _frame_bytes(store, channels))
    if kept_share < _MIN_KEPT_SHARE:
        kept_share = 0
    evenly_spread = np.arange(len(caching.rules)) * _GOLDEN_RATIO % 1
    caching.rules[evenly_spread >= kept_share] = NEVER_KEEP
    return caching._replace(can_look=can_look)


def cache_everything(store: Store) -> Caching:
    """Return the `Caching` that leaves every read to the way that `choose_access` gave."""
    return Caching(
        rules=np.full(store.artifact.details["shards"], KEEP, np.uint8),
        can_look=False,
        was_read=np.zeros((len(store.times), store.layout.chunks_per_step), bool),
    )


def _frame_bytes(store: Store, channels: int) -> float:
    """Return how much of its shard is read for some channels of a frame, on average."""
    layout = store.layout
    chunk_count = min(channels, layout.chunks_per_step)
    if layout.encoder.has_fixed_size:
        return layout.chunk_pitch * chunk_count
    all_bytes = store.artifact.inventory.pooled_bytes(ZARR)
    return all_bytes * chunk_count / (len(store.times) * layout.chunks_per_step)


def _is_on_linux_disk(path: Path) -> bool:
    mount = mount_under(path)
    return mount is not None and mount.is_local_disk


def _takes_direct_reads(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except (AttributeError, OSError):
        return False
    return True
