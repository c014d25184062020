"""The parts of an HDF5 array that were never written, for which HDF5 makes up values.

It gives the array's fill value there, which is 0 unless the writer chose another. NetCDF-4 chooses
none in its no-fill mode, nor does h5py unless it is told to.
"""

from functools import cached_property
from math import ceil, prod
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.limits import MAX_COORDINATES, check_count


def own_fill_values(dataset: Any) -> tuple[Any, ...]:
    """The fill value of an `h5py.Dataset`, if it can mark missing values.

    Zero cannot. Nor can a byte, of whose few values all may be in use.
    """
    if dataset.dtype.kind not in "fiu" or dataset.dtype.itemsize == 1:
        return ()
    fill_value = dataset.fillvalue
    return () if fill_value == 0 else (fill_value,)


class HDF5Storage:
    """Which parts of an `h5py.Dataset` are in its file.

    `shape` is that of its NetCDF variable, which is longer if others have more records.
    """

    def __init__(self, dataset: Any, shape: tuple[int, ...]) -> None:
        self._dataset = dataset
        self._shape = shape
        self._chunk_shape = dataset.chunks or tuple(max(length, 1) for length in dataset.shape)

    def has_unmarked_holes(self) -> bool:
        """Whether some part of `shape` was never written, and no fill value shows it."""
        dataset = self._dataset
        if dataset.is_virtual or not prod(self._shape):
            return False
        is_filled = dataset.id.get_create_plist().get_fill_time() != h5py.h5d.FILL_TIME_NEVER
        if is_filled and own_fill_values(dataset):
            return False
        if any(np.greater(self._shape, dataset.shape)):
            return True
        axes = zip(self._shape, self._chunk_shape, strict=True)
        reached = [ceil(length / size) for length, size in axes]
        if dataset.chunks:
            written_count = dataset.id.get_num_chunks()
            if written_count == prod(self._chunk_counts):
                return False
            if written_count < prod(reached):
                return True
        return not self._is_written[tuple(map(slice, reached))].all()

    def is_unwritten(self, index: tuple[slice, ...]) -> NDArray[np.bool_]:
        """For each value of `array[index]`, whether it was never written."""
        chunk_numbers = []
        for axis, part in enumerate(index):
            positions = np.arange(*part.indices(self._shape[axis]))
            is_inside = positions < self._dataset.shape[axis]
            chunk_numbers.append(np.where(is_inside, positions // self._chunk_shape[axis], -1))
        return ~self._is_written[np.ix_(*chunk_numbers)]

    @property
    def _chunk_counts(self) -> tuple[int, ...]:
        axes = zip(self._dataset.shape, self._chunk_shape, strict=True)
        return tuple(ceil(length / size) for length, size in axes)

    @cached_property
    def _is_written(self) -> NDArray[np.bool_]:
        """For each chunk. A last entry along each axis stands for all beyond the array's end."""
        check_count("chunks", self._chunk_counts, MAX_COORDINATES)
        is_written = np.zeros([count + 1 for count in self._chunk_counts], bool)

        def mark(chunk: Any) -> None:
            is_written[tuple(np.floor_divide(chunk.chunk_offset, self._chunk_shape))] = True

        if self._dataset.chunks:
            self._dataset.id.chunk_iter(mark)
        elif self._dataset.id.get_storage_size():
            is_written[(0,) * is_written.ndim] = True
        return is_written
