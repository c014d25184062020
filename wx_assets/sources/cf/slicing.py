"""Reading a box (time, channel, lat, lon) from an array whose axes lie in any order."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array, decode
from wx_assets.sources.model.protocol import Box, chunk_runs


@dataclass(frozen=True)
class Slicing:
    """What each axis of an array is for. It is the address of the array's piece."""

    path: str
    y: str
    x: str
    time: list[str]  # Steps count through all of these, such as a start time and a lead time.
    channel: str | None
    fixed: dict[str, int]
    versions: dict[str, list[int]] = field(default_factory=dict)  # An `expver` axis, final first.

    def read(self, array: Array, box: Box, out: NDArray[np.float32], fill: float | None) -> None:
        choices = [{axis: at} for axis, order in self.versions.items() for at in order] or [{}]
        self._read_one(array, choices[0], box, out, fill)
        for choice in choices[1:]:
            if (blank := np.isnan(out).all((2, 3))).any():
                self._read_one(array, choice, box, other := np.empty_like(out), fill)
                out[blank] = other[blank]

    def chunks(self, array: Array) -> tuple[int, int, int, int] | None:
        if array.chunks is None:
            return None
        sizes: dict[Any, int] = dict(zip(array.dims, array.chunks, strict=True))
        length = sizes[self.time[0]] if self.time else 1
        for inner in self.time[1:]:
            length *= array.sizes[inner] if length > 1 else 1
        return length, sizes.get(self.channel, 1), sizes[self.y], sizes[self.x]

    def touched(
        self, array: Array, steps: Any, channels: Any, rows: Any, columns: Any
    ) -> list[Any]:
        """For each axis, the indices that reading any part of this selection may touch."""
        index: dict[Any, Any] = {self.y: rows, self.x: columns, self.channel: channels}
        index |= self.versions
        index |= {axis: [at] for axis, at in self.fixed.items()}
        if len(self.time) == 1:
            index[self.time[0]] = steps
        elif self.time:
            outer = self._unravel(array, np.asarray(steps))[0]
            index[self.time[0]] = np.arange(outer.min(), outer.max() + 1)
        return [np.asarray(index.get(dim, range(size))) for dim, size in array.sizes.items()]

    def _unravel(self, array: Array, steps: NDArray[np.intp]) -> tuple[NDArray[np.intp], ...]:
        return np.unravel_index(steps, [array.sizes[axis] for axis in self.time])

    def _read_one(
        self, array: Array, also: dict[str, int], box: Box, out: NDArray[Any], fill: float | None
    ) -> None:
        index: dict[Any, slice] = {dim: slice(n, n + 1) for dim, n in (self.fixed | also).items()}
        index |= {self.y: box.rows, self.x: box.columns}
        picks: Any = ...
        if len(self.time) == 1:
            index[self.time[0]] = box.steps
        elif self.time:
            places = self._unravel(array, np.arange(box.steps.stop)[box.steps])
            spans = [slice(int(at.min()), int(at.max()) + 1) for at in places]
            index |= dict(zip(self.time, spans, strict=True))
            picks = tuple(at - at.min() for at in places)
        first = [dim for dim in (*self.time, self.channel, self.y, self.x) if dim]
        order = [array.dims.index(dim) for dim in (*first, *self.fixed, *also)]
        for span, places_in_out, own in chunk_runs(box.channels, (self.chunks(array) or (1, 1))[1]):
            index[self.channel] = span
            stored = np.asarray(array.read(tuple(index[dim] for dim in array.dims)))
            values = decode(stored, array.attrs, fill).transpose(order)[picks]
            values = values.reshape(len(out), -1, *out.shape[2:])
            if np.array_equal(own, range(out.shape[1])) and np.array_equal(own, places_in_out):
                out[...] = values
            else:
                out[:, places_in_out] = values[:, own]
