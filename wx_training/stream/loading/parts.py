"""How the work of filling a batch is divided.

Each array of a batch is cut into the parts that this process's devices hold. The work on all those
parts is then divided among the reading threads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_training.stream.loading.arrays import BatchArray, BatchForm
from wx_training.stream.loading.threads import CurrentFrame
from wx_training.stream.sampling.draws import Draw
from wx_training.stream.sampling.windows import Frames

_TINY_TASK_BYTES = 1 << 20  # Below this, handing a task to a thread costs more than it gains.
_LARGE_TASK_BYTES = 16 << 20  # From here, that cost no longer shows.


@dataclass(frozen=True, eq=False)
class BatchPart:
    """One block of one array of a batch, which is read once into a buffer of its own."""

    array: BatchArray
    windows: slice  # Of the global batch.
    times: range  # Among a window's frames.
    names: list[str]  # Of its channels or forcings.
    rows: slice  # Of the array. A list of points is one row.
    columns: slice
    devices: list[Any]  # The devices that get it.

    @cached_property
    def buffer_shape(self) -> tuple[int, ...]:
        """(window, time, channel, row, column)."""
        windows, height, width = (
            span.stop - span.start for span in (self.windows, self.rows, self.columns)
        )
        return windows, len(self.times), len(self.names), height, width

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The same as users get it, which on a point grid has no rows."""
        field_axes = len(self.array.feed.subset.grid.dims)
        return *self.buffer_shape[:3], *self.buffer_shape[-field_axes:]

    @cached_property
    def channels(self) -> list[int]:
        """The places of its channels in the store."""
        return self.array.feed.reader.indices(self.names)

    @property
    def stored_points(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Its rows and columns in the store, before any crop is moved to its origin."""
        subset = self.array.feed.subset
        return subset.rows[self.rows], subset.columns[self.columns]

    def frames(self, draw: Draw) -> Frames:
        """The frames of its own store that it holds, (window, time)."""
        return self.array.feed.frames(draw.frames[self.windows, self.times.start : self.times.stop])

    def origins(self, draw: Draw) -> NDArray[np.int32]:
        """Where the crops of its windows lie. Empty if it has none."""
        return self.array.feed.origins(draw)[self.windows]


Buffers = dict[BatchPart, Any]  # Each part's buffer, for one batch.


class Filler(Protocol):
    """Work that fills the buffers of some parts, in items that threads may do side by side."""

    item_count: int
    item_bytes: int  # About how many an item moves, as a measure of its time.

    def fill(self, draw: Draw, buffers: Buffers, items: range, current: CurrentFrame, /) -> None:
        """Do some items for one batch."""


FillTask = list[tuple[Filler, range]]  # Some items of some fillers.


def cut_into_parts(form: BatchForm, array: BatchArray) -> Iterator[BatchPart]:
    """A part for each block of an array that this process holds."""
    layout = form.layouts[array.name]
    for block, devices in zip(layout.blocks, layout.devices, strict=True):
        windows, times, channels, *field_axes = block
        rows, columns = [slice(0, 1), *field_axes][-2:]
        names = array.names[channels]
        yield BatchPart(array, windows, array.times[times], names, rows, columns, devices)


def run_task(task: FillTask, draw: Draw, buffers: Buffers, current: CurrentFrame) -> None:
    """Do one thread's task for one batch."""
    for filler, items in task:
        filler.fill(draw, buffers, items, current)


def divide_into_tasks(fillers: Sequence[Filler], least: int, most: int) -> list[FillTask]:
    """Divide the items of all fillers into tasks of about equal bytes.

    There are `least` of them unless they would be tiny, and up to `most` if they stay large.
    """
    total_bytes = sum(filler.item_count * filler.item_bytes for filler in fillers)
    needed = min(total_bytes // _TINY_TASK_BYTES, least)
    task_count = max(needed, min(total_bytes // _LARGE_TASK_BYTES, most), 1)
    edges = [total_bytes * task // task_count for task in range(task_count + 1)]
    tasks = [_items_between(fillers, start, stop) for start, stop in pairwise(edges)]
    return [task for task in tasks if task]


def _items_between(fillers: Sequence[Filler], start: int, stop: int) -> FillTask:
    """The items that end between two byte offsets, with those of all fillers laid end to end."""
    task = []
    filler_start = 0
    for filler in fillers:
        first = max((start - filler_start) // filler.item_bytes, 0)
        end = min((stop - filler_start) // filler.item_bytes, filler.item_count)
        if first < end:
            task.append((filler, range(first, end)))
        filler_start += filler.item_count * filler.item_bytes
    return task
