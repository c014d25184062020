"""Choosing how a stream reads shard files. docs/benchmarks.md has the measurements behind each way.

This is the one place that asks whether a store is on a local disk. If it is, the kernel reads the
files itself, in one of the four ways below. Network file systems and macOS always get `PLAIN`,
unless the user asks for direct reads.
"""

import os
from pathlib import Path

from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_memory
from wx_catalog.storage.mounts import mount_under

# Plain numbers, for the compiled kernel compares them.
PLAIN = 0  # `pread`, in blocks that stay in the core's cache.
READ_AROUND = 1  # As PLAIN, but a first read brings its neighbours into the page cache too.
MAPPED = 2  # A large frame is mapped for the moment that it is read, which saves a copy.
DIRECT = 3  # Past the page cache, which only costs time when the data cannot stay in it.

ALIGNMENT = 4096  # What direct reads need on any common disk.
_MIN_MAPPED_BYTES = 8 << 20  # Under this, mapping and unmapping cost more than the copy.


def kernel_folder(store: Store) -> Path | None:
    """Return the folder of shards if the kernel can read them itself.

    None means that the store's frame reader must deliver the chunks.
    """
    return store.shard_folder.local_path


def choose_access(store: Store, frames: int, channels: int, direct_io: bool | None) -> int:
    """Return the fastest way to read this many frames and channels in each pass over a store.

    `direct_io` is the user's wish for or against direct reads, or None to leave that open.
    """
    folder = kernel_folder(store)
    if folder is None:
        if direct_io:
            raise WxError("A remote store cannot be read directly. Leave `direct_io` out.")
        return PLAIN

    layout = store.layout
    frame_bytes = layout.chunk_pitch * min(channels, layout.chunks_per_step)
    is_on_disk = _is_on_linux_disk(store.artifact.path)
    exceeds_memory = frames * frame_bytes > 2 * usable_memory()
    if direct_io or (direct_io is None and is_on_disk and exceeds_memory):
        shard = folder / store.layout.shard_name(0)
        if _takes_direct_reads(shard):
            return DIRECT
        if direct_io:
            raise WxError(f"{shard}: cannot be opened for direct reads. Leave `direct_io` out.")

    reads_whole_frames = channels >= layout.chunks_per_step
    if not is_on_disk or exceeds_memory or not reads_whole_frames:
        return PLAIN
    if frame_bytes >= _MIN_MAPPED_BYTES:
        return MAPPED
    store_fits_memory = len(store.times) * frame_bytes < usable_memory() / 2
    reads_most_frames = frames > len(store.times) / 2
    return READ_AROUND if store_fits_memory and reads_most_frames else PLAIN


def _is_on_linux_disk(path: Path) -> bool:
    mount = mount_under(path)
    return mount is not None and mount.is_local_disk


def _takes_direct_reads(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except (AttributeError, OSError):
        return False
    return True
