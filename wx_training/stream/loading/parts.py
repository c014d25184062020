"""How the work of filling a batch is divided.

Each array of a batch is cut into the parts that this process's devices hold. The frames of all
those parts are then divided among the reading threads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from wx_catalog.grids.subset import GridSubset
from wx_training.stream.devices.placement import ArrayLayout
from wx_training.stream.sampling.windows import Frames

_MIN_TASK_BYTES = 2 << 20  # Below this, handing a task to a thread costs more than it gains.


@dataclass(frozen=True)
class BatchPart:
    """One block of one array of a batch, which is read once into a buffer of its own."""

    array: str  # "inputs", "targets" or "forcings".
    index: tuple[slice, slice]  # Into the global batch's frames, which are (window, time).
    names: list[str]  # Of its channels or forcings.
    crop: GridSubset
    devices: list[Any]  # The devices that get it.
    shape: tuple[int, ...]  # (window, time, channel, lat, lon), or (window, time, channel, point).

    @property
    def flat_shape(self) -> tuple[int, ...]:
        """The shape of its buffer, (frame, channel, lat, lon), with windows and times as one."""
        windows, times, channels, *_ = self.shape
        return windows * times, channels, *self.crop.grid.shape

    def frames(self, batch_frames: Frames) -> Frames:
        """Pick its own frames out of the global batch's, in the order of its buffer."""
        return batch_frames[self.index].flatten()


class PartRows(NamedTuple):
    """Some consecutive frames in the buffer of one part."""

    part: int  # Its index in the list of parts.
    rows: slice


def cut_into_parts(
    array: str, layout: ArrayLayout, first_time: int, names: list[str], crop: GridSubset
) -> Iterator[BatchPart]:
    """A part for each block of the layout. The array starts at `first_time` within a window."""
    for block, devices in zip(layout.blocks, layout.devices, strict=True):
        windows, times, channels, *field_axes = block
        rows, columns = [slice(0, 1), *field_axes][-2:]  # A list of points is one row.
        yield BatchPart(
            array=array,
            index=(windows, slice(first_time + times.start, first_time + times.stop)),
            names=names[channels],
            crop=GridSubset(
                crop.rows[rows], crop.columns[columns], crop.grid.subset(rows, columns)
            ),
            devices=devices,
            shape=tuple(span.stop - span.start for span in block),
        )


def divide_into_tasks(parts: list[BatchPart], workers: int) -> list[list[PartRows]]:
    """Divide the frames of all parts into at most `workers` tasks of about equal bytes."""
    total_bytes = sum(4 * prod(part.shape) for part in parts)
    task_count = min(max(total_bytes // _MIN_TASK_BYTES, 1), workers)
    edges = [total_bytes * task // task_count for task in range(task_count + 1)]
    tasks = [_rows_between(parts, start, stop) for start, stop in pairwise(edges)]
    return [task for task in tasks if task]


def _rows_between(parts: list[BatchPart], start: int, stop: int) -> list[PartRows]:
    """The frames that end between two byte offsets, with all parts laid end to end as float32."""
    task = []
    part_start = 0
    for number, part in enumerate(parts):
        frame_count, *frame_shape = part.flat_shape
        frame_bytes = 4 * prod(frame_shape)
        first = max((start - part_start) // frame_bytes, 0)
        end = min((stop - part_start) // frame_bytes, frame_count)
        if first < end:
            task.append(PartRows(number, slice(first, end)))
        part_start += frame_count * frame_bytes
    return task
