"""A tally: the summary of a calendar block while its frames still come in.

Frames must come in order, but in pieces of any length: a shard as it is written, or a batch that is
read from the store. The result has the same bits however they were cut, because each frame's
moments are kept apart until the end, and sketches are made of fixed runs of frames.
"""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.stats.calendar_blocks import CalendarBlock, Frames
from wx_assets.pipeline.stats.measures import Measures
from wx_assets.pipeline.stats.sketch import POINTS, VALUES_PER_SKETCH, Sketch, sketch_of
from wx_assets.pipeline.stats.summary import ClassCounts, Summary, class_rows, merge_by_channel
from wx_assets.pipeline.table.moments import merge
from wx_catalog.artifacts.normalizer import Logarithm
from wx_catalog.grids.grid import group_by_weight
from wx_catalog.runtime.compiled import compiled

BATCH_BYTES = 32 << 20  # Moments are merged by batches of frames of about this size.
MAX_CLASSES = 1000
_CLASS_TOLERANCE = 0.05  # Packing, in a file or the store, leaves a class off its whole number.
_POINTS_IN_CACHE = 2048

Values = NDArray[np.float32]  # Contiguous, (frame, channel, lat, lon).


class EarlierFrames(NamedTuple):
    """Frames from before a piece, at which its changes may start."""

    frames: Frames  # Ascending.
    values: NDArray[Any]  # As `Values`, or their logarithms.


class NoClassesError(Exception):
    """A categorical channel, which is the argument, holds fractions or too many values."""


class Tally:
    """What has been measured so far of one block, for one group of channels."""

    def __init__(self, measures: Measures, block: CalendarBlock, channels: range) -> None:
        self.added = 0  # The number of frames.
        self.batch_size = max(BATCH_BYTES // measures.group_bytes, 1)
        self._measures = measures
        self._block = block
        self._channels = channels
        self._sums = np.zeros(measures.layout.chunk_shape)
        self._missing = np.zeros((len(channels), 1, 1), np.int32)
        self._classes = ClassCounts()
        self._sketches: list[list[Sketch]] = []  # For each run of frames, and each channel.
        self._unsketched: list[Values] = []  # The start of the next run.
        # Moments of the changes that end at each frame. Those of logarithms follow their own.
        strides = len(measures.strides)
        self._changes = np.zeros((strides, len(block.frames), len(channels), 3))
        self._logs = np.zeros((1 + strides, *self._changes.shape[1:]))

    @property
    def is_complete(self) -> bool:
        """Whether all frames of the block have been added."""
        return self.added == len(self._block.frames)

    def add(self, values: Values, earlier: EarlierFrames) -> None:
        """Measure the block's next frames. It keeps none of the arrays."""
        positions = slice(self.added, self.added + len(values))
        frames = self._block.frames[positions]
        if _add_frames(values, self._sums):
            self._missing = self._missing + np.isnan(values).sum(0, np.int32)
        self._measure_changes(frames, values, earlier, self._changes[:, positions])
        for position, channel in enumerate(self._channels):
            alone = slice(position, position + 1)
            if channel in self._measures.log_epsilons:
                earlier_alone = EarlierFrames(earlier.frames, earlier.values[:, alone])
                out = self._logs[:, positions, alone]
                self._measure_logarithm(channel, frames, values[:, alone], earlier_alone, out)
            if channel in self._measures.categorical:
                self._count_classes(channel, values[:, position])
        self.sketch(values, self.added)
        self.added += len(values)

    def sketch(self, values: Values, position: int) -> None:
        """Add frames from this position in the block on to the sketches alone."""
        while len(values):
            _, end = self._run_around(position)
            piece, values = values[: end - position], values[end - position :]
            position += len(piece)
            if position < end:
                self._unsketched.append(piece.copy())
                return
            pieces, self._unsketched = [*self._unsketched, piece], []
            sketches = []
            for channel in range(len(self._channels)):
                fields = [each[:, channel] for each in pieces]
                joined = np.concatenate(fields) if len(fields) > 1 else fields[0]
                in_rows = group_by_weight(np.ascontiguousarray(joined), self._measures.weights)
                sketches.append(sketch_of(in_rows, self._measures.weights))
            self._sketches.append(sketches)

    def encode(self, *, may_grow: bool) -> memoryview:
        """The summary as bytes for the cache, and if the block may grow, what `resume` needs."""
        content = io.BytesIO()
        self._summary().write(content)
        if may_grow:
            np.save(content, [[sketch.weight for sketch in run] for run in self._sketches])
            np.save(content, [[sketch.points for sketch in run] for run in self._sketches])
            np.save(content, self._changes)
            np.save(content, self._logs)
        return content.getbuffer()

    def resume(self, stored: memoryview) -> range:
        """Take up what `encode` kept of the block's first frames, if it kept enough.

        Returns the positions of those among them that `sketch` must be given again.
        """
        content = io.BytesIO(stored)
        summary = Summary.read(content)
        if content.tell() == len(stored):
            return range(0)
        weights, points, changes, logs = (np.load(content) for _ in range(4))
        self.added = changes.shape[1]
        self._sums = summary.sums
        self._missing = self.added - summary.counts
        for channel, value, count in summary.classes.tolist():
            self._classes[channel, value] = count
        self._changes[:, : self.added] = changes
        self._logs[:, : self.added] = logs
        for run_weights, run_points in zip(weights.tolist(), points, strict=True):
            self._sketches.append(list(map(Sketch, run_weights, run_points.reshape(-1, POINTS))))
        start, _ = self._run_around(self.added)
        if start < self.added:  # The last sketch was of a run that now goes on.
            self._sketches.pop()
        return range(start, self.added)

    def _run_around(self, position: int) -> tuple[int, int]:
        """The positions at which the frames of one sketch start and end."""
        _, height, width = self._sums.shape
        length = max(VALUES_PER_SKETCH // (height * width), 1)
        batch_start = position - position % self.batch_size
        start = position - (position - batch_start) % length
        return start, min(start + length, batch_start + self.batch_size, len(self._block.frames))

    def _measure_changes(
        self,
        frames: Frames,
        values: NDArray[np.floating],
        earlier: EarlierFrames,
        out: NDArray[np.float64],
    ) -> None:
        """Fill `out` (stride, frame, channel, 3) with the moments of the changes that end there."""
        for number, (stride, all_ends) in enumerate(self._block.change_ends.items()):
            ends = all_ends[(all_ends >= frames[0]) & (all_ends <= frames[-1])]
            starts_here = ends - stride >= frames[0]
            for chosen, (held, held_values) in (
                (ends[starts_here], (frames, values)),
                (ends[~starts_here], earlier),
            ):
                if len(chosen):
                    in_values = frames.searchsorted(chosen)
                    in_held = held.searchsorted(chosen - stride)
                    out[number, in_values] = self._measures.moments_of_changes(
                        values, in_values, held_values, in_held
                    )

    def _measure_logarithm(
        self,
        channel: int,
        frames: Frames,
        values: Values,
        earlier: EarlierFrames,
        out: NDArray[np.float64],
    ) -> None:
        """Fill `out` (1 + stride, frame, 1, 3) for one channel's logarithm and its changes."""
        forward = Logarithm(self._measures.log_epsilons[channel]).forward_float64
        logs = forward(values)
        each, nothing = np.arange(len(frames)), np.full(len(frames), -1)
        out[0] = self._measures.moments_of_changes(logs, each, logs, nothing)
        earlier_logs = EarlierFrames(earlier.frames, forward(earlier.values))
        self._measure_changes(frames, logs, earlier_logs, out[1:])

    def _count_classes(self, channel: int, fields: NDArray[np.float32]) -> None:
        present = fields[~np.isnan(fields)]
        rounded = np.rint(present)
        values, counts = np.unique(rounded, return_counts=True)
        if len(values) > MAX_CLASSES or np.abs(present - rounded).max() > _CLASS_TOLERANCE:
            raise NoClassesError(channel)
        for value, count in zip(values.tolist(), counts.tolist(), strict=True):
            self._classes[channel, int(value)] += count
        if sum(counted == channel for counted, _ in self._classes) > MAX_CLASSES:
            raise NoClassesError(channel)

    def _summary(self) -> Summary:
        frames = self._block.frames
        ends_a_change = [np.isin(frames, ends) for ends in self._block.change_ends.values()]
        changes, logs = [], []
        for start in range(0, len(frames), self.batch_size):
            batch = slice(start, start + self.batch_size)
            measured = [is_end[batch] for is_end in ends_a_change]
            changes.append(_merge_frames(self._changes[:, batch], measured))
            logs.append(np.zeros((len(self._channels), len(self._logs), 3)))
            for position, channel in enumerate(self._channels):
                if channel in self._measures.log_epsilons:
                    alone = self._logs[:, batch, position : position + 1]
                    every_frame = np.ones(alone.shape[1], bool)
                    logs[-1][position] = _merge_frames(alone, [every_frame, *measured])[0]
        sketch_weights, sketch_points = merge_by_channel(list(zip(*self._sketches, strict=True)))
        return Summary(
            sums=self._sums,
            counts=len(frames) - self._missing,
            sketch_weights=sketch_weights,
            sketch_points=sketch_points,
            change_moments=merge(np.stack(changes)),
            log_moments=merge(np.stack(logs)),
            classes=class_rows(self._classes),
        )


def _merge_frames(
    moments: NDArray[np.float64], measured: list[NDArray[np.bool_]]
) -> NDArray[np.float64]:
    """Merge (set, frame, channel, 3) over each set's measured frames, to (channel, set, 3)."""
    merged = np.zeros((moments.shape[2], len(moments), 3))
    for number, is_measured in enumerate(measured):
        if is_measured.any():
            merged[:, number] = merge(np.ascontiguousarray(moments[number, is_measured]))
    return merged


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
