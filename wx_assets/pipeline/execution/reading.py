"""Reading a finished store inside a task.

A task may run in another process or on another machine, so it knows the store by its path alone.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.frames.packing import MISSING
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.subset import GridSubset
from wx_catalog.runtime.compiled import compiled
from wx_catalog.runtime.memory import pageable

_per_thread = threading.local()


def task_memory(size: int, purpose: str = "values") -> memoryview:
    """Return at least `size` bytes, which are this thread's until it asks for that purpose again.

    Each thread keeps them for its next task, as fresh pages cost as much as a read.
    """
    if len(getattr(_per_thread, purpose, b"")) < size:
        setattr(_per_thread, purpose, pageable(size))
    return getattr(_per_thread, purpose)


@lru_cache(4)
def open_store(path: Path) -> Store:
    """Return the store in this folder, opened once for all the tasks of a process."""
    return Store(Artifact.open(path))


def read_stored(
    path: Path,
    frames: NDArray[np.int64],
    channels: Sequence[int],
    *,
    crop: GridSubset | None = None,
    raw: bool = False,
    buffer: memoryview | None = None,
) -> NDArray[Any]:
    """Return verified values (frame, channel, lat, lon): physical, or with `raw` as stored.

    The result lies in `buffer`, if one is given. A fault that may pass is tried again.
    """
    store = open_store(path)
    encoding = store.layout.encoder
    grid = crop.grid if crop else store.grid
    shape = (len(frames), len(channels), *grid.shape)
    out: NDArray[Any] = np.ndarray(shape, encoding.dtype if raw else np.float32, buffer)
    needs_unpacking = encoding.is_lossy and not raw
    if crop is None and not needs_unpacking:
        store.read_stored(frames.tolist(), channels, out)
        return out

    packing = store.packing_of(frames, channels) if needs_unpacking else []
    unpack = _COMPILED_TO_PHYSICAL.get(encoding.name, encoding.to_physical)
    for piece in store.stored_pieces(frames.tolist(), channels):
        where = piece.frames, piece.channels
        stored = _cropped(piece.values, crop) if crop else piece.values
        if needs_unpacking:
            unpack(stored, [array[where] for array in packing], out[where])
        else:
            out[where] = stored
    return out


def to_physical(
    layout: ShardLayout, stored: NDArray[Any], rows: NDArray[Any]
) -> NDArray[np.float32]:
    """Return the values that a reader will get of fields with these table rows.

    They are contiguous, and valid until this thread calls it again.
    """
    encoding = layout.encoder
    if stored.flags.c_contiguous and not encoding.is_lossy:
        return stored
    memory = task_memory(4 * stored.size, "physical")
    out: NDArray[np.float32] = np.ndarray(stored.shape, np.float32, memory)
    if not encoding.is_lossy:
        out[...] = stored
        return out
    stored = np.ascontiguousarray(stored)
    unpack = _COMPILED_TO_PHYSICAL.get(encoding.name, encoding.to_physical)
    unpack(stored, [rows[column] for column in encoding.packing_columns], out)
    return out


def _cropped(values: NDArray[Any], crop: GridSubset) -> NDArray[Any]:
    """A crop's rows are neighbours, but its columns may wrap around the globe."""
    return values[:, :, crop.rows[0] : crop.rows[-1] + 1].take(crop.columns, axis=3)


def _unpack_int16(stored: NDArray[Any], packing: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
    scale, offset = (np.ascontiguousarray(array).ravel() for array in packing)
    # A piece is whole frames or channels of one frame, so it is contiguous and these are views.
    _unpack_fields(stored.reshape(len(scale), -1), scale, offset, out.reshape(len(scale), -1))


@compiled()
def _unpack_fields(
    packed: NDArray[np.int16],
    scales: NDArray[np.float32],
    offsets: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """Do what `packing.unpack` does, for (field, point), in one pass where NumPy needs four."""
    for field in range(len(packed)):
        source, target = packed[field], out[field]
        scale, offset = scales[field], offsets[field]
        for point in range(len(source)):
            value = np.float32(source[point]) * scale + offset
            target[point] = np.float32(np.nan) if source[point] == MISSING else value


# Quicker ways to the same bits as an encoding's own `to_physical`. No encoding needs one.
_COMPILED_TO_PHYSICAL = {"int16": _unpack_int16}
