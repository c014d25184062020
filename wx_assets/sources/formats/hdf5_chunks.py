"""Reading a deflated HDF5 array chunk by chunk, so that threads decompress side by side.

h5py holds one lock for all files while it decompresses. Here it only hands over each chunk's bytes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from typing import Any

import deflate
import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Index
from wx_catalog.runtime.compiled import compiled

_LEAST_CHUNK_BYTES = 32 << 10  # For smaller chunks, h5py's own loop is quicker.
_DEFLATE = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLE_AND_DEFLATE = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
_VALUES_IN_CACHE = 2048


@dataclass(frozen=True)
class DeflatedArray:
    """An `h5py.Dataset` whose only filters are deflate and perhaps shuffle, as in most NetCDF-4."""

    dataset: Any
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype[Any]
    is_shuffled: bool

    @classmethod
    def of(cls, dataset: Any) -> "DeflatedArray | None":
        """None if the dataset is stored in any other way, or in small chunks."""
        chunks, dtype = dataset.chunks, dataset.dtype
        if not chunks or dtype.kind not in "fiu" or dtype.itemsize > 8:
            return None
        if prod(chunks) * dtype.itemsize < _LEAST_CHUNK_BYTES:
            return None
        settings = dataset.id.get_create_plist()
        filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
        needs_no_conversion = dataset.id.get_type() == h5py.h5t.py_create(dtype)
        if filters not in (_DEFLATE, _SHUFFLE_AND_DEFLATE) or not needs_no_conversion:
            return None
        return cls(dataset, dataset.shape, chunks, dtype, filters == _SHUFFLE_AND_DEFLATE)

    def __getitem__(self, index: Index) -> NDArray[Any]:
        wanted = [range(*part.indices(size)) for part, size in zip(index, self.shape, strict=True)]
        out = np.empty([len(indices) for indices in wanted], self.dtype)
        for parts in product(*map(_parts_by_chunk, wanted, self.chunks)):
            corner, in_chunk, in_out = zip(*parts, strict=True)
            chunk = self._inflated(corner)
            if chunk is None:  # h5py knows what stands for a missing chunk, and names any damage.
                return self.dataset[index]
            if self.is_shuffled:
                chunk = _unshuffled(chunk, self.dtype.itemsize)
            values = chunk.view(self.dtype).reshape(self.chunks)[in_chunk]
            if values.shape == out.shape:  # No other chunk is needed.
                return values
            out[in_out] = values
        return out

    def _inflated(self, corner: tuple[int, ...]) -> NDArray[Any] | None:
        size = prod(self.chunks) * self.dtype.itemsize
        try:
            skipped_filters, stored = self.dataset.id.read_direct_chunk(corner)
            content = deflate.zlib_decompress(stored, size)
        except (OSError, RuntimeError, deflate.DeflateError):
            return None
        if skipped_filters or len(content) != size:
            return None
        return np.frombuffer(content, np.uint8)


def _parts_by_chunk(wanted: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    """For each chunk along an axis: its start, and where the wanted lie in it and among all."""
    done = 0
    while done < len(wanted):
        first = wanted[done] % length
        count = min(len(range(first, length, wanted.step)), len(wanted) - done)
        in_chunk = slice(first, first + count * wanted.step, wanted.step)
        yield wanted[done] - first, in_chunk, slice(done, done + count)
        done += count


def _unshuffled(content: NDArray[np.uint8], itemsize: int) -> NDArray[Any]:
    """Undo HDF5's shuffle, which stores every value's first byte, then its second, and so on."""
    values = np.empty(len(content) // itemsize, f"<u{itemsize}")
    _compiled_join()(content.reshape(itemsize, -1), values)
    return values


@cache
def _compiled_join() -> Callable[[NDArray[np.uint8], NDArray[Any]], None]:
    """Numba is imported only now, as finding out that no file has changed must not wait for it."""
    return compiled()(_join_bytes)


def _join_bytes(planes: NDArray[np.uint8], values: NDArray[Any]) -> None:
    for start in range(0, len(values), _VALUES_IN_CACHE):
        some = values[start : start + _VALUES_IN_CACHE]
        some[:] = 0
        for byte in range(len(planes)):
            plane = planes[byte, start : start + _VALUES_IN_CACHE]
            for position in range(len(some)):
                some[position] |= np.uint64(plane[position]) << np.uint64(8 * byte)
