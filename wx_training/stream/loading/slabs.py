"""Cutting a batch into the blocks that this process reads, and those into tasks for threads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.subset import GridSubset
from wx_training.stream.devices.placement import Layout

Frames = NDArray[np.int64]
Share = list[tuple[int, slice]]  # Slabs, each with a stretch of its frames.

_LEAST_TASK_BYTES = 2 << 20  # Below this, handing a task to a thread costs more than it gains.


@dataclass(frozen=True)
class Slab:
    """One block of one array of a batch."""

    array: str
    where: tuple[slice, slice]  # In the batch's frames [window, time].
    names: list[str]  # Of its channels or forcings.
    crop: GridSubset
    holders: list[Any]
    shape: tuple[int, ...]

    @property
    def flat_shape(self) -> tuple[int, ...]:
        """(frame, channel, lat, lon)."""
        return self.shape[0] * self.shape[1], *self.shape[2:]

    def frames(self, of_batch: Frames) -> Frames:
        return of_batch[self.where].flatten()


def cut(
    array: str, layout: Layout, first: int, names: list[str], crop: GridSubset
) -> Iterator[Slab]:
    """`first` is the place in a window of the array's first time."""
    for block, holders in zip(layout.blocks, layout.holders, strict=True):
        windows, steps, channels, rows, columns = block
        grid = crop.grid.part(rows, columns)
        yield Slab(
            array,
            (windows, slice(first + steps.start, first + steps.stop)),
            names[channels],
            GridSubset(crop.rows[rows], crop.columns[columns], grid),
            holders,
            tuple(span.stop - span.start for span in block),
        )


def share_out(slabs: list[Slab], workers: int) -> Iterator[Share]:
    """Deal all slabs' frames into at most `workers` runs of about equal bytes."""
    sizes = [4 * prod(slab.flat_shape[1:]) for slab in slabs]
    counts = [slab.flat_shape[0] for slab in slabs]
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
