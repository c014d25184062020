"""A store as an xarray array that reads its values only when they are asked for.

It reads through wx and not through Zarr, so a missing shard is an error where Zarr would give NaN.
"""

from math import prod
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from wx_catalog.artifacts.store import Store

_PIECE_BYTES = 32 << 20


def lazy_array(store: Store, units: tuple[str, ...]) -> xr.DataArray:
    """Return a store's physical values (time, channel, lat, lon), given each channel's units."""
    data = indexing.LazilyIndexedArray(_StoreArray(store))
    coords = {
        "time": store.times.dates(),
        "channel": list(store.channels),
        **store.grid.coords,
        "units": ("channel", list(units)),
    }
    variable = xr.Variable(("time", "channel", *store.grid.dims), data)
    return xr.DataArray(variable, coords=coords, name="fields")


class _StoreArray(BackendArray):
    """What xarray indexes to get values."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.shape = (*store.shape[:2], *store.grid.field_shape)
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[np.float32]:
        """Read what `key` picks. It has a slice, an array or a single index for each axis."""
        indices = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        frames, channels, *along_grid = (np.atleast_1d(index) for index in indices)
        out = np.empty([index.size for index in indices], np.float32)
        # In pieces, so that one point's long series never holds all of its frames at once.
        frames_at_once = max(_PIECE_BYTES // (4 * prod(self.shape[1:])), 1)
        for start in range(0, len(frames), frames_at_once):
            span = slice(start, start + frames_at_once)
            fields = self.store.read(frames[span].tolist(), channels.tolist())
            fields = self.store.grid.as_fields(fields)
            for axis, wanted in enumerate(along_grid, start=2):
                fields = fields.take(wanted, axis)
            out[span] = fields
        shape_without_single_indices = [index.size for index in indices if index.ndim]
        return out.reshape(shape_without_single_indices)
