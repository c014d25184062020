"""A store as a lazy xarray array that fails on a missing shard, where Zarr would give NaN."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from wx_catalog.artifacts.store import Store

_PIECE_BYTES = 32 << 20


class _StoreArray(BackendArray):
    def __init__(self, store: Store) -> None:
        self.store = store
        self.shape = store.shape
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[np.float32]:
        chosen = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        frames, channels, rows, columns = (np.atleast_1d(axis) for axis in chosen)
        out = np.empty((len(frames), len(channels), len(rows), len(columns)), np.float32)
        # In pieces, so that one point's long series never holds all of its frames at once.
        count = max(_PIECE_BYTES // (4 * int(np.prod(self.shape[1:]))), 1)
        for at in range(0, len(frames), count):
            whole = self.store.read(frames[at : at + count].tolist(), channels.tolist())
            out[at : at + count] = whole.take(rows, 2).take(columns, 3)
        return out.reshape([axis.size for axis in chosen if axis.ndim])


def lazy_array(store: Store, units: tuple[str, ...]) -> xr.DataArray:
    data = indexing.LazilyIndexedArray(_StoreArray(store))
    coords = {
        "time": store.times.dates(),
        "channel": list(store.channels),
        **store.grid.coords,
        "units": ("channel", list(units)),
    }
    variable = xr.Variable(("time", "channel", *store.grid.dims), data)
    return xr.DataArray(variable, coords=coords, name="fields")
