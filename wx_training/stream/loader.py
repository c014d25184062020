"""Turning a batch's frames into tasks for threads, and their results into a `Batch`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.store import Store
from wx_training.artifacts.times import TimeAxis
from wx_training.stream.batch import Batch
from wx_training.stream.buffers import BufferPool
from wx_training.stream.crop import Crop
from wx_training.stream.forcings import fill_forcings
from wx_training.stream.placement import Block, Placement
from wx_training.stream.prefetch import Cursor, Job
from wx_training.stream.reader import Reader
from wx_training.stream.settings import Content

Frames = NDArray[np.int64]
Fill = Callable[[Frames, NDArray[np.float32], Cursor], None]

_LEAST_TASK_BYTES = 2 << 20  # Below this, handing a task to a thread costs more than it gains.


@dataclass(frozen=True)
class _Slab:
    """One block of one array of a batch."""

    array: str
    where: tuple[slice, slice]  # In the batch's frames [window, time].
    shape: tuple[int, ...]
    fill: Fill
    pool: BufferPool


class Loader:
    def __init__(
        self,
        store: Store,
        reader: Reader,
        content: Content,
        crop: Crop,
        placement: Placement,
        *,
        workers: int,
        spare: int,
    ) -> None:
        self._store, self._reader, self._crop = store, reader, crop
        size = content.batch_size
        arrays = {
            "inputs": (0, content.history, content.channels),
            "targets": (content.history, content.num_steps, content.target_channels),
        }
        if content.forcings:
            arrays["forcings"] = (0, content.length, content.forcings)
        self._rows = placement.rows(size)
        self._layouts = {
            array: placement.layout(array, (size, steps, len(names), *crop.grid.shape))
            for array, (_, steps, names) in arrays.items()
        }
        self._mask_layout = placement.layout("mask", (size,))
        self._slabs = [
            self._slab(array, block, first, names, spare)
            for array, (first, _, names) in arrays.items()
            for block in self._layouts[array].blocks
        ]
        self._shares = list(_share_out([slab.shape for slab in self._slabs], workers))

    def job(self, frames: Frames, real: int) -> Job[Batch]:
        """`frames` is [window, time] of the global batch, whose first `real` windows count."""
        buffers = [slab.pool.take() for slab in self._slabs]
        tasks = [partial(self._fill, share, frames, buffers) for share in self._shares]
        return Job(tasks, partial(self._finish, frames, real, buffers))

    def _fill(
        self, share: list[tuple[int, slice]], frames: Frames, buffers: list[Any], cursor: Cursor
    ) -> None:
        for at, span in share:
            slab = self._slabs[at]
            out = buffers[at].reshape(-1, *slab.shape[2:])
            slab.fill(frames[slab.where].flatten()[span], out[span], cursor)

    def _finish(self, frames: Frames, real: int, buffers: list[Any]) -> Batch:
        arrays = {
            array: layout.assemble(
                [b for b, slab in zip(buffers, self._slabs, strict=True) if slab.array == array]
            )
            for array, layout in self._layouts.items()
        }
        mask = np.arange(len(frames)) < real
        return Batch(
            times=self._store.times.dates(frames[self._rows]),
            mask=self._mask_layout.assemble([mask[block] for block in self._mask_layout.blocks]),
            **arrays,
        )

    def _slab(self, array: str, block: Block, first: int, names: list[str], spare: int) -> _Slab:
        windows, steps, channels, rows, columns = block
        fill: Fill
        if array == "forcings":
            grid = self._crop.grid
            fill = partial(self._force, names[channels], grid.lat[rows], grid.lon[columns])
        else:
            indices = [self._store.channels.index(name) for name in names[channels]]
            chosen = self._reader.select(
                indices, self._crop.rows[rows], self._crop.columns[columns]
            )
            fill = partial(self._reader.read, chosen)
        shape = tuple(span.stop - span.start for span in block)
        where = windows, slice(first + steps.start, first + steps.stop)
        return _Slab(array, where, shape, fill, BufferPool(shape, spare))

    def _force(
        self, names: list[str], lat: Any, lon: Any, frames: Frames, out: Any, cursor: Cursor
    ) -> None:
        times = self._store.times
        fill_forcings(names, TimeAxis(times.seconds[frames], times.calendar), lat, lon, out)


def _share_out(shapes: list[tuple[int, ...]], workers: int) -> Iterator[list[tuple[int, slice]]]:
    """Deal all slabs' frames into runs of about equal bytes: (slab, its frames) for each task."""
    sizes = [4 * prod(shape[2:]) for shape in shapes]
    counts = [prod(shape[:2]) for shape in shapes]
    starts = np.cumsum([0, *np.multiply(sizes, counts)]).tolist()
    tasks = min(max(starts[-1] // _LEAST_TASK_BYTES, 1), workers)
    for limits in pairwise(starts[-1] * task // tasks for task in range(tasks + 1)):
        share = []
        for at, (start, size, count) in enumerate(zip(starts, sizes, counts, strict=False)):
            first, end = (min(max((limit - start) // size, 0), count) for limit in limits)
            if first < end:
                share.append((at, slice(first, end)))
        if share:
            yield share
