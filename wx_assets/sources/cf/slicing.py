"""Reading a box (time, channel, lat, lon) from an array that has any axes, in any order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array, Index
from wx_assets.sources.model.protocol import Box, ChunkRun, chunk_runs


@dataclass(frozen=True)
class Slicing:
    """What each axis of an array is for, by the names of its dimensions."""

    path: str  # Of the array in its file.
    y: str | None  # None for a list of points, which is read as one row.
    x: str
    time: list[str]  # Steps count through all of these, such as reference time and forecast period.
    channel: str | None
    fixed: dict[str, int]  # The one index that is taken along each further axis.
    # ERA5's `expver` axis, if any, with its indices: final data first, then preliminary.
    versions: dict[str, list[int]] = field(default_factory=dict)

    def address(self) -> dict[str, Any]:
        """The `address` of the array's piece, from which `Slicing(**address)` makes this again.

        It is cached and hashed with the piece, so these keys must stay as they are.
        """
        return {
            "path": self.path,
            "y": self.y,
            "x": self.x,
            "time": self.time,
            "channel": self.channel,
            "fixed": self.fixed,
            "versions": self.versions,
        }

    def read(self, array: Array, box: Box, out: NDArray[np.float32], fill: float | None) -> None:
        """Fill `out` (time, channel, lat, lon) with physical values, and NaN where missing.

        A field whose final version is blank is taken from the preliminary one. `fill` is the
        source's `fill_value`.
        """
        best, *fallbacks = self._fixed_indices_of_each_version()
        self._read_version(array, best, box, out, fill)
        for fixed in fallbacks:
            is_blank = np.isnan(out).all((2, 3))
            if is_blank.any():
                fallback = np.empty_like(out)
                self._read_version(array, fixed, box, fallback, fill)
                out[is_blank] = fallback[is_blank]

    def indices(self, array: Array, box: Box) -> list[Index]:
        """What `read` asks the array for, unless it has to turn to a preliminary version."""
        best, *_ = self._fixed_indices_of_each_version()
        return [index for _, index in self._reads(array, best, box)]

    def chunks(self, array: Array) -> tuple[int, int, int, int] | None:
        """The shape of the array's chunks as (steps, channels, rows, columns), if it has any."""
        if array.chunks is None:
            return None
        lengths = dict(zip(array.dims, array.chunks, strict=True))
        steps = lengths[self.time[0]] if self.time else 1
        if steps > 1:  # A chunk of several forecasts spans all the steps of each.
            for inner_axis in self.time[1:]:
                steps *= array.sizes[inner_axis]
        channels = 1 if self.channel is None else lengths[self.channel]
        return steps, channels, 1 if self.y is None else lengths[self.y], lengths[self.x]

    def map_axes(self, array: Array) -> tuple[int, ...]:
        """The positions of the rows and the columns, or of the points, among the array's axes."""
        return tuple(array.dims.index(axis) for axis in (self.y, self.x) if axis is not None)

    def map_shape(self, array: Array) -> tuple[int, int]:
        """The rows and columns of one field."""
        return 1 if self.y is None else array.sizes[self.y], array.sizes[self.x]

    def touched(
        self, array: Array, steps: Any, channels: Any, rows: Any, columns: Any
    ) -> list[Any]:
        """For each axis of the array, the indices that reading any part of these may touch."""
        indices: dict[str | None, Any] = {self.y: rows, self.x: columns, self.channel: channels}
        for axis, versions in self.versions.items():
            indices[axis] = versions
        for axis, index in self.fixed.items():
            indices[axis] = [index]
        if len(self.time) == 1:
            indices[self.time[0]] = steps
        elif self.time:
            outer, *_ = self._time_indices(array, np.asarray(steps))
            indices[self.time[0]] = np.arange(outer.min(), outer.max() + 1)
        return [np.asarray(indices.get(dim, range(size))) for dim, size in array.sizes.items()]

    def _fixed_indices_of_each_version(self) -> list[dict[str, int]]:
        """`fixed` with each entry of the `expver` axis in turn, or alone without such an axis."""
        alternatives = []
        for axis, indices in self.versions.items():
            alternatives += [self.fixed | {axis: index} for index in indices]
        return alternatives or [self.fixed]

    def _time_indices(self, array: Array, steps: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
        """For each time axis, the index of each step along it."""
        return np.unravel_index(steps, [array.sizes[axis] for axis in self.time])

    def _time_slices(self, array: Array, steps: slice) -> tuple[dict[str, slice], Any]:
        """The slice of each time axis that covers `steps`, and the index that picks them out."""
        if len(self.time) <= 1:
            return dict.fromkeys(self.time, steps), ...
        slices = {}
        offsets = []
        time_indices = self._time_indices(array, np.arange(steps.stop)[steps])
        for axis, indices in zip(self.time, time_indices, strict=True):
            slices[axis] = slice(int(indices.min()), int(indices.max()) + 1)
            offsets.append(indices - indices.min())
        return slices, tuple(offsets)

    def _reads(
        self, array: Array, fixed: dict[str, int], box: Box
    ) -> Iterator[tuple[ChunkRun, Index]]:
        """Each run of channels that is read at once, with its index into the array."""
        slices = {axis: slice(index, index + 1) for axis, index in fixed.items()}
        if self.y is not None:
            slices[self.y] = box.rows
        slices[self.x] = box.columns
        slices |= self._time_slices(array, box.steps)[0]
        _, channels_in_chunk, _, _ = self.chunks(array) or (1, 1, 1, 1)
        for run in chunk_runs(box.channels, channels_in_chunk):
            if self.channel is not None:
                slices[self.channel] = run.span
            yield run, tuple(slices[dim] for dim in array.dims)

    def _read_version(
        self, array: Array, fixed: dict[str, int], box: Box, out: NDArray[Any], fill: float | None
    ) -> None:
        _, wanted_steps = self._time_slices(array, box.steps)
        out_axes = [axis for axis in (*self.time, self.channel, self.y, self.x) if axis]
        axis_order = [array.dims.index(axis) for axis in (*out_axes, *fixed)]
        decoder = array.decoder(fill)
        for run, index in self._reads(array, fixed, box):
            values = array.read_decoded(index, decoder, self.map_axes(array))
            values = values.transpose(axis_order)[wanted_steps]
            _copy_channels(values.reshape(len(out), -1, *out.shape[2:]), run, out)


def _copy_channels(values: NDArray[Any], run: ChunkRun, out: NDArray[Any]) -> None:
    """Put the wanted channels of one read in their places."""
    every_channel = range(out.shape[1])
    if np.array_equal(run.offsets, every_channel) and np.array_equal(run.positions, every_channel):
        out[...] = values  # Saves the copy that picking channels makes.
    else:
        out[:, run.positions] = values[:, run.offsets]
