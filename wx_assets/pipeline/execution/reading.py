"""Reading a finished store inside a task, which knows it by its path alone."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.grids.subset import GridSubset
from wx_catalog.runtime.memory import pageable
from wx_training.stream.reading.access import PLAIN
from wx_training.stream.reading.reader import KernelReader

_own = threading.local()


def task_memory(size: int) -> memoryview:
    """Each thread keeps its own for its next task, as fresh pages cost as much as a read."""
    if len(getattr(_own, "memory", b"")) < size:
        _own.memory = pageable(size)
    return _own.memory


@lru_cache(4)
def open_reader(path: Path) -> KernelReader:
    return KernelReader(Store(Artifact.open(path)), None, np.nan, "always", PLAIN)


def read_stored(
    path: Path,
    frames: NDArray[np.int64],
    channels: Sequence[int],
    *,
    crop: GridSubset | None = None,
    raw: bool = False,
    buffer: memoryview | None = None,
) -> NDArray[Any]:
    """Verified values (frame, channel, lat, lon): physical, or with `raw` as they are stored."""
    reader = open_reader(path)
    store = reader.store
    crop = crop or GridSubset.of(store.grid, None, None)
    shape = (len(frames), len(channels), *crop.grid.shape)
    out = np.ndarray(shape, store.layout.dtype if raw else np.float32, buffer)
    names = [store.channels[channel] for channel in channels]
    # Scaling by one would do no harm, but copying keeps the sign of a zero.
    raw = raw or not store.layout.is_packed
    selection = reader.select(names, crop.rows, crop.columns, raw=raw)
    reader.read(selection, np.array(frames, np.int64), out, np.zeros(1, np.int64))
    return out
