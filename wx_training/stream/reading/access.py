"""Choosing how shard files are read. docs/benchmarks.md has the measurements behind each way.

Network file systems and macOS always get `PLAIN`, unless the user asks for direct reads.
"""

import os
import sys
from pathlib import Path

from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_memory

PLAIN = 0  # `pread`, in blocks that stay in the core's cache.
READ_AROUND = 1  # As PLAIN, but a first read brings its neighbours into the page cache too.
MAPPED = 2  # A large frame is mapped for the moment that it is read, which saves a copy.
DIRECT = 3  # Past the page cache, which only costs time when the data cannot stay in it.

ALIGNMENT = 4096  # What direct reads need on any common disk.
_LEAST_MAPPED_BYTES = 8 << 20  # Under this, mapping and unmapping cost more than the copy.


def choose_access(store: Store, frames: int, channels: int, direct_io: bool | None) -> int:
    """`frames` and `channels` count those that the stream will read in a pass."""
    layout, shard = store.layout, store.shard_path(0)
    if layout.is_compressed or not isinstance(shard, Path):
        if direct_io:
            raise WxError("An lz4 or remote store cannot be read directly. Leave `direct_io` out.")
        return PLAIN
    local = sys.platform == "linux" and os.major(store.artifact.path.stat().st_dev) != 0
    frame_bytes = layout.chunk_pitch * min(channels, layout.chunks_per_step)
    too_large = frames * frame_bytes > 2 * usable_memory()
    if direct_io or (direct_io is None and local and too_large):
        if _takes_direct_reads(shard):
            return DIRECT
        if direct_io:
            raise WxError(f"{shard}: cannot be opened for direct reads. Leave `direct_io` out.")
    if not local or too_large:
        return PLAIN
    whole_frames = frame_bytes == layout.chunk_pitch * layout.chunks_per_step
    if whole_frames and frame_bytes >= _LEAST_MAPPED_BYTES:
        return MAPPED
    fits = len(store.times) * frame_bytes < usable_memory() / 2
    return READ_AROUND if whole_frames and fits and frames > len(store.times) / 2 else PLAIN


def _takes_direct_reads(path: Path) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_DIRECT))
    except (AttributeError, OSError):
        return False
    return True
