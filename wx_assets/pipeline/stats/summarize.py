"""The task that reads one block of the training split from the store, and makes its `Summary`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.reading import open_store, read_stored, task_memory
from wx_assets.pipeline.stats.sketch import Sketch, sketch_fields
from wx_assets.pipeline.stats.summary import ClassCounts, Summary, class_rows, merge_by_channel
from wx_assets.pipeline.table.moments import change_moments, merge
from wx_assets.pipeline.table.point_moments import point_change_moments
from wx_catalog.artifacts.normalizer import Logarithm
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import PointGrid, group_by_weight
from wx_catalog.runtime.compiled import compiled

BATCH_BYTES = 32 << 20  # A block is read in batches of frames of about this size.
_MAX_CLASSES = 1000
_CLASS_TOLERANCE = 0.05  # Packing, in a file or the store, leaves a class off its whole number.
_POINTS_IN_CACHE = 2048


@dataclass(frozen=True, eq=False)
class CalendarBlock:
    """The training frames of a month, a quarter or a year, for channels that share a chunk."""

    frames: NDArray[np.int64]
    # For each stride, the frames at which a change ends. It may start in an earlier block.
    change_ends: list[NDArray[np.int64]]
    channels: range


class _Differences(NamedTuple):
    """Which frames of a batch to subtract from which, by position. -1 subtracts nothing."""

    later: NDArray[np.intp]
    earlier: NDArray[np.intp]


@dataclass(frozen=True)
class BlockSummarizer:
    """Call it with a block to get its summary. It can be sent to another process."""

    store_path: Path
    weights: NDArray[np.float64]  # Of each row, or of each point.
    strides: list[int]  # The numbers of steps over which changes are measured.
    log_epsilons: dict[int, float]  # For each channel that is normalized by its logarithm.
    categorical: list[int]  # The channels that hold classes.

    def __call__(self, block: CalendarBlock) -> Summary:
        """Read the block a batch of frames at a time, and merge what each batch gives."""
        sums = np.zeros((len(block.channels), *self._store.grid.shape))
        counts = np.full((len(block.channels), 1, 1), len(block.frames), np.int32)
        sketches: list[list[Sketch]] = [[] for _ in block.channels]
        changes, logs = [], []
        classes = ClassCounts()
        batch_size = max(BATCH_BYTES // self._frame_bytes(block), 1)
        for start in range(0, len(block.frames), batch_size):
            frames = block.frames[start : start + batch_size]
            with_earlier, differences = self._read(block, frames)
            values = with_earlier[: len(frames)]
            any_missing = _add_frames(values, sums)
            if any_missing:
                counts = counts - np.isnan(values).sum(0, np.int32)
            changes.append(self._moments(with_earlier, differences))
            logs.append(self._log_moments(block.channels, with_earlier, len(frames), differences))
            for position, channel in enumerate(block.channels):
                fields = values[:, position]
                in_rows = group_by_weight(np.ascontiguousarray(fields), self.weights)
                sketches[position] += sketch_fields(in_rows, self.weights)
                if channel in self.categorical:
                    classes.update(self._count_classes(fields, channel, frames))
        sketch_weights, sketch_points = merge_by_channel(sketches)
        return Summary(
            sums=sums,
            counts=counts,
            sketch_weights=sketch_weights,
            sketch_points=sketch_points,
            change_moments=merge(np.stack(changes)),
            log_moments=merge(np.stack(logs)),
            classes=class_rows(classes),
        )

    @property
    def _store(self) -> Store:
        return open_store(self.store_path)

    def _frame_bytes(self, block: CalendarBlock) -> int:
        return 4 * len(block.channels) * prod(self._store.grid.shape)

    def _read(
        self, block: CalendarBlock, frames: NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], list[_Differences]]:
        """Read these frames, followed by the earlier ones at which their changes start.

        Returns the values (frame, channel, lat, lon), and the differences for each stride.
        """
        ends = [np.intersect1d(of_stride, frames) for of_stride in block.change_ends]
        starts = [of_stride - stride for of_stride, stride in zip(ends, self.strides, strict=True)]
        earlier_frames = np.setdiff1d(np.concatenate([frames, *starts]), frames)
        to_read = np.concatenate([frames, earlier_frames])
        order = np.argsort(to_read)

        def positions(wanted: NDArray[np.int64]) -> NDArray[np.intp]:
            return order[np.searchsorted(to_read, wanted, sorter=order)]

        differences = [
            _Differences(positions(later), positions(earlier))
            for later, earlier in zip(ends, starts, strict=True)
        ]
        buffer = task_memory(len(to_read) * self._frame_bytes(block))
        return read_stored(self.store_path, to_read, block.channels, buffer=buffer), differences

    def _moments(
        self, values: NDArray[Any], differences: list[_Differences]
    ) -> NDArray[np.float64]:
        """The moments of each set of differences, as (channel, set, 3)."""
        moments = np.zeros((values.shape[1], len(differences), 3))
        measure: Callable[..., NDArray[np.float64]] = change_moments
        grouped = group_by_weight(values, self.weights)
        if isinstance(self._store.grid, PointGrid) and len(self.weights) > 1:
            measure = point_change_moments
            grouped = values.reshape(*values.shape[:2], -1)
        for number, (later, earlier) in enumerate(differences):
            if len(later):
                moments[:, number] = merge(measure(grouped, later, earlier, self.weights))
        return moments

    def _log_moments(
        self,
        channels: range,
        values: NDArray[np.float32],
        batch_size: int,
        differences: list[_Differences],
    ) -> NDArray[np.float64]:
        """Moments (channel, 1 + stride, 3) of the logarithm and its changes. Others have zeros."""
        moments = np.zeros((len(channels), 1 + len(differences), 3))
        frames_alone = _Differences(later=np.arange(batch_size), earlier=np.full(batch_size, -1))
        for position, channel in enumerate(channels):
            if channel in self.log_epsilons:
                logarithm = Logarithm(self.log_epsilons[channel])
                logs = logarithm.forward_float64(values[:, position : position + 1])
                moments[position] = self._moments(logs, [frames_alone, *differences])[0]
        return moments

    def _count_classes(
        self, fields: NDArray[np.float32], channel: int, frames: NDArray[np.int64]
    ) -> dict[tuple[int, int], int]:
        present = fields[~np.isnan(fields)]
        rounded = np.rint(present)
        values, counts = np.unique(rounded, return_counts=True)
        if len(values) > _MAX_CLASSES or np.abs(present - rounded).max() > _CLASS_TOLERANCE:
            store = self._store
            raise WxError(
                f"{store.channels[channel]!r} is set to be categorical, but at "
                f"{store.times.span(frames[0], frames[-1])} it holds fractions or over "
                f"{_MAX_CLASSES} values. Choose another method under `stats.normalize`."
            )
        pairs = zip(values, counts, strict=True)
        return {(channel, int(value)): int(count) for value, count in pairs}


@compiled()
def _add_frames(values: NDArray[np.float32], sums: NDArray[np.float64]) -> bool:
    """Add each frame to `sums`, leaving out NaN. Returns whether there was any."""
    flat_frames = values.reshape(len(values), -1)
    flat_sums = sums.reshape(-1)
    missing = 0
    # A few points through all frames at a time, so that their sums stay in the processor's cache.
    for start in range(0, len(flat_sums), _POINTS_IN_CACHE):
        stop = start + _POINTS_IN_CACHE
        some_sums = flat_sums[start:stop]
        for frame in range(len(flat_frames)):
            missing += _add_present(flat_frames[frame, start:stop], some_sums)
    return missing > 0


@compiled()
def _add_present(values: NDArray[np.float32], sums: NDArray[np.float64]) -> int:
    """Add the values that are not NaN, and return the number of those that are."""
    missing = 0
    for point in range(len(values)):
        value = np.float64(values[point])
        missing += value != value
        sums[point] += value if value == value else 0.0
    return missing
