"""NetCDF files that follow the CF conventions, in version 3 or 4.

This module only presents a file's variables as `Array`s. What they mean is worked out in
`sources/cf`, which Zarr stores share.
"""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, BinaryIO, cast

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array, Index
from wx_assets.sources.cf.coordinate_types import Group
from wx_assets.sources.cf.decoding import NEVER_WRITTEN, MissingRules
from wx_assets.sources.cf.describe import OPTIONS, Groups, describe
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.formats.hdf5_chunks import DeflatedArray
from wx_assets.sources.formats.hdf5_spans import HDF5Spans
from wx_assets.sources.formats.hdf5_storage import HDF5Storage, own_fill_values
from wx_assets.sources.formats.netcdf3 import read_netcdf3
from wx_assets.sources.formats.netcdf4_header import (
    Attributes,
    StoredVariable,
    ordinary_variables,
    variable_by_h5netcdf,
)
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_assets.sources.remote.remote_file import RemoteFile, as_remote
from wx_assets.sources.remote.spans import leading

# What NetCDF leaves where nothing was written, unless `_FillValue` says otherwise. Its user guide
# tells readers to assume none for bytes.
_DEFAULT_FLOAT_FILL = 9.969209968386869e36
_DEFAULT_INTEGER_FILLS = {
    "int16": -32767,
    "uint16": 65535,
    "int32": -2147483647,
    "uint32": 4294967295,
    "int64": -9223372036854775806,
    "uint64": 18446744073709551614,
}
_HAS_HOLES = "has_holes"  # In the address of a piece whose unwritten parts no fill value shows.


class NetCDF:
    """An open NetCDF file, as a `Source`.

    `all_groups` lists every array of the file. `array_at` gives a single one by its path, which is
    quicker and all that reading needs. `storage_at` tells which parts of one were written.
    `attrs` are the global attributes, and `remote` is the file if it is remote.
    """

    def __init__(
        self,
        all_groups: Callable[[], Groups],
        array_at: Callable[[str], Array],
        attrs: Mapping[str, Any],
        options: ReadOptions,
        format_name: str,
        remote: RemoteFile | None,
        storage_at: Callable[[str], HDF5Storage] | None = None,
    ) -> None:
        self._all_groups = all_groups
        self._array_at = array_at
        self._attrs = attrs
        self._options = options
        self._format_name = format_name
        self._remote = remote
        self._storage_at = storage_at

    def describe(self) -> Contents:
        """List each gridded variable as a piece."""
        contents = describe(
            self._groups(),
            self._options,
            self._format_name,
            probe=True,
            attrs=self._attrs,
            finish=self._checked,
        )
        return contents.with_unmatched(self._options.unmatched(OPTIONS, self._format_name))

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon). A piece's address holds the fields of `Slicing`."""
        slicing, array = self._open(piece)
        slicing.read(array, box, out, self._options.fill_value)

    def prefetch(self, reads: Sequence[tuple[Any, Box]], most_bytes: int) -> None:
        """Fetch the chunks or the rows of these reads, if the file is remote."""
        indices: dict[str, list[Index]] = {}  # By the path of their array.
        for piece, box in reads:
            slicing, array = self._open(piece)
            indices.setdefault(slicing.path, []).extend(slicing.indices(array, box))
        spans = []
        for path, own_indices in indices.items():
            find_spans = self._array_at(path).find_spans
            spans += find_spans(own_indices) if find_spans else []
        if self._remote is not None:
            self._remote.prefetch(leading(spans, most_bytes))

    def root_group(self) -> Group:
        """The arrays outside any group, in which a grid file has its coordinates."""
        return Group(self._groups()[""], self._options, self._attrs)

    def _groups(self) -> Groups:
        groups = {}
        for path, arrays in self._all_groups().items():
            groups[path] = {name: self._with_rules(array) for name, array in arrays.items()}
        return groups

    def _open(self, address: dict[str, Any]) -> tuple[Slicing, Array]:
        slicing = Slicing(**{key: value for key, value in address.items() if key != _HAS_HOLES})
        array = self._with_rules(self._array_at(slicing.path))
        if self._storage_at and _HAS_HOLES in address:
            array = replace(array, is_unwritten=self._storage_at(slicing.path).is_unwritten)
        return slicing, array

    def _checked(self, piece: Piece) -> Piece:
        """Look for parts that were never written, and hold the valid range against the values."""
        if self._storage_at and self._storage_at(piece.address["path"]).has_unmarked_holes():
            address = piece.address | {_HAS_HOLES: True}
            corrections = list(dict.fromkeys([*piece.corrections, NEVER_WRITTEN]))
            piece = piece.model_copy(update={"address": address, "corrections": corrections})
        slicing, array = self._open(piece.address)
        indices = [range(length) for length in array.shape]
        array.check_valid_range(indices, slicing.map_axes(array), self._options.fill_value)
        return piece

    def _with_rules(self, array: Array) -> Array:
        attrs = array.attrs
        fills = array.rules.format_fills
        if "_FillValue" not in attrs:
            if array.dtype.kind == "f":
                attrs = ChainMap({"_FillValue": _DEFAULT_FLOAT_FILL}, cast(Any, attrs))
            elif array.dtype.name in _DEFAULT_INTEGER_FILLS:
                fills = (*fills, _DEFAULT_INTEGER_FILLS[array.dtype.name])
        rules = MissingRules(format_fills=fills, valid_range=self._options.valid_range)
        return replace(array, attrs=attrs, rules=rules)


def open_netcdf3(file: BinaryIO, options: ReadOptions) -> NetCDF:
    """Open a NetCDF-3 file, whose arrays are all in the root group."""
    arrays, attrs = read_netcdf3(file)
    remote = as_remote(file)
    return NetCDF(lambda: {"": arrays}, arrays.__getitem__, attrs, options, "NetCDF-3", remote)


@contextmanager
def open_netcdf4(hdf5: Any, options: ReadOptions, spans: HDF5Spans | None) -> Iterator[NetCDF]:
    """Read an open `h5py.File` as NetCDF-4. `spans` are those of a remote file."""
    with _netcdf4_variables(hdf5) as (names_by_group, variable_at):

        @cache
        def array_at(path: str) -> Array:
            variable = variable_at(path)
            array = _netcdf4_array(variable)
            return spans.prefetching(array, variable.dataset.name) if spans else array

        @cache
        def storage_at(path: str) -> HDF5Storage:
            return HDF5Storage(variable_at(path).dataset, variable_at(path).shape)

        def all_groups() -> Groups:
            return {
                group: {name: array_at(f"{group}/{name}".lstrip("/")) for name in names}
                for group, names in names_by_group.items()
            }

        attrs = Attributes(h5py.h5g.open(hdf5.id, b"/"))
        remote = spans.file if spans else None
        yield NetCDF(all_groups, array_at, attrs, options, "NetCDF-4", remote, storage_at)


@contextmanager
def _netcdf4_variables(
    hdf5: Any,
) -> Iterator[tuple[dict[str, list[str]], Callable[[str], StoredVariable]]]:
    """Yield the names of the variables in each group, and a function that gives one by its path."""
    variables = ordinary_variables(hdf5)
    if variables is not None:
        yield {"": list(variables)}, variables.__getitem__
        return
    import h5netcdf

    with h5netcdf.File(hdf5, "r", phony_dims="sort", decode_vlen_strings=True) as root:
        yield _names_by_group(root), cache(lambda path: variable_by_h5netcdf(hdf5, root[path]))


def _netcdf4_array(variable: StoredVariable) -> Array:
    dataset, shape = variable.dataset, variable.shape
    is_short_coordinate = len(shape) == 1 and shape > dataset.shape
    values = variable.padded
    if values is None:
        values = DeflatedArray.of(dataset) or dataset
    return Array(
        dims=variable.dims,
        shape=shape,
        dtype=dataset.dtype,
        attrs=variable.attrs,
        read=values.__getitem__,
        chunks=dataset.chunks,
        compressed=bool(dataset.chunks) and dataset.id.get_create_plist().get_nfilters() > 0,
        decodes_unlocked=isinstance(values, DeflatedArray),
        rules=MissingRules(format_fills=own_fill_values(dataset)),
        is_unwritten=HDF5Storage(dataset, shape).is_unwritten if is_short_coordinate else None,
    )


def _names_by_group(group: Any) -> dict[str, list[str]]:
    """The names of the variables of an `h5netcdf.Group`, and of all groups below it."""
    names = {group.name.strip("/"): list(group.variables)}
    for subgroup in group.groups.values():
        names |= _names_by_group(subgroup)
    return names
