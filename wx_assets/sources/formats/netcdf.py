"""NetCDF files that follow the CF conventions, in version 3 or 4.

This module only presents a file's variables as `Array`s. What they mean is worked out in
`sources/cf`, which Zarr stores share.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.describe import OPTIONS, Groups, describe
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.formats.netcdf3 import netcdf3_arrays
from wx_assets.sources.model.protocol import Box, Contents

_DEFAULT_FILL_VALUE = 9.969209968386869e36  # What NetCDF leaves in a float that was never written.


class NetCDF:
    """An open NetCDF file, as a `Source`.

    `all_groups` lists every array of the file. `array_at` gives a single one by its path, which is
    quicker and all that reading needs.
    """

    def __init__(
        self,
        all_groups: Callable[[], Groups],
        array_at: Callable[[str], Array],
        options: ReadOptions,
        format_name: str,
    ) -> None:
        self._all_groups = all_groups
        self._array_at = array_at
        self._options = options
        self._format_name = format_name

    def describe(self) -> Contents:
        """List each gridded variable as a piece."""
        groups = {}
        for path, arrays in self._all_groups().items():
            groups[path] = {name: _with_default_fill(array) for name, array in arrays.items()}
        contents = describe(groups, self._options, self._format_name, probe=True)
        return contents.noting(self._options.unused(OPTIONS, self._format_name))

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon). A piece's address holds the fields of `Slicing`."""
        slicing = Slicing(**piece)
        array = _with_default_fill(self._array_at(slicing.path))
        slicing.read(array, box, out, self._options.fill_value)


def open_netcdf3(file: BinaryIO, options: ReadOptions) -> NetCDF:
    """Open a NetCDF-3 file, whose arrays are all in the root group."""
    arrays = netcdf3_arrays(file)
    return NetCDF(lambda: {"": arrays}, arrays.__getitem__, options, "NetCDF-3")


@contextmanager
def open_netcdf4(hdf5: Any, options: ReadOptions) -> Iterator[NetCDF]:
    """Read an open `h5py.File` as NetCDF-4."""
    import h5netcdf

    with h5netcdf.File(hdf5, "r", phony_dims="sort", decode_vlen_strings=True) as root:

        @cache
        def array_at(path: str) -> Array:
            variable = root[path]
            return _netcdf4_array(variable, hdf5[variable.name])

        yield NetCDF(lambda: _groups_from(root, array_at), array_at, options, "NetCDF-4")


def _netcdf4_array(variable: Any, hdf5_dataset: Any) -> Array:
    """h5netcdf knows the variable's dimensions, and h5py how it is stored."""
    return Array(
        dims=variable.dimensions,
        shape=variable.shape,
        dtype=np.dtype(object) if variable.dtype is str else np.dtype(variable.dtype),
        attrs=dict(variable.attrs),
        read=variable.__getitem__,
        chunks=hdf5_dataset.chunks,
        compressed=hdf5_dataset.id.get_create_plist().get_nfilters() > 0,
    )


def _groups_from(group: Any, array_at: Callable[[str], Array]) -> Groups:
    """The arrays of a group and of all groups below it."""
    path = group.name.strip("/")
    arrays = {name: array_at(f"{path}/{name}".lstrip("/")) for name in group.variables}
    groups: dict[str, Any] = {path: arrays}
    for subgroup in group.groups.values():
        groups.update(_groups_from(subgroup, array_at))
    return groups


def _with_default_fill(array: Array) -> Array:
    if array.dtype.kind != "f" or "_FillValue" in array.attrs:
        return array
    return replace(array, attrs={**array.attrs, "_FillValue": _DEFAULT_FILL_VALUE})
