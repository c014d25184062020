"""CF NetCDF as a source, and the arrays of version 4."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.describe import OPTIONS, Groups, describe
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.model.protocol import Box, Contents

NEVER_WRITTEN = 9.969209968386869e36  # What NetCDF leaves in a float that has no fill value.


class NetCDF:
    def __init__(
        self,
        groups: Callable[[], Groups],
        array: Callable[[str], Array],
        options: ReadOptions,
        kind: str,
    ) -> None:
        self._groups, self._array, self._options, self._kind = groups, array, options, kind

    def describe(self) -> Contents:
        groups = {
            path: {name: _with_fill(array) for name, array in arrays.items()}
            for path, arrays in self._groups().items()
        }
        found = describe(groups, self._options, self._kind, probe=True)
        return found.noting(self._options.unused(OPTIONS, self._kind))

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        slicing = Slicing(**piece)
        slicing.read(_with_fill(self._array(slicing.path)), box, out, self._options.fill_value)


def _with_fill(array: Array) -> Array:
    if array.dtype.kind != "f" or "_FillValue" in array.attrs:
        return array
    return replace(array, attrs={**array.attrs, "_FillValue": NEVER_WRITTEN})


@contextmanager
def hdf5_arrays(hdf5: Any) -> Iterator[tuple[Callable[[], Groups], Callable[[str], Array]]]:
    """A way to all groups, and a quicker one to a single array."""
    import h5netcdf

    with h5netcdf.File(hdf5, "r", phony_dims="sort", decode_vlen_strings=True) as root:

        @cache
        def array(path: str) -> Array:
            variable, stored = root[path], hdf5[root[path].name]
            dtype = np.dtype(object) if variable.dtype is str else np.dtype(variable.dtype)
            filters = stored.id.get_create_plist().get_nfilters()
            facts = variable.dimensions, variable.shape, dtype, dict(variable.attrs)
            return Array(*facts, variable.__getitem__, stored.chunks, filters > 0)

        def groups(group: Any = root) -> Groups:
            path = group.name.strip("/")
            found = {path: {name: array(f"{path}/{name}".lstrip("/")) for name in group.variables}}
            return found | {k: v for each in group.groups.values() for k, v in groups(each).items()}

        yield groups, array
