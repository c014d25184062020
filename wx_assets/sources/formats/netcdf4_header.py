"""The variables of a NetCDF-4 file: the names of their dimensions, and their attributes.

h5netcdf knows all of the format, but takes longer over a small file's header than all else in a
build. So an ordinary file, which has no groups and whose variables fill their dimensions, is listed
with a few calls of HDF5, and an attribute is read only if it is asked for.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import h5py
import numpy as np

_NOT_A_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
_RENAMED = "_nc4_non_coord_"  # Starts the name of a variable that is called like a dimension.
_OF_THE_FORMAT = frozenset(
    {
        *("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"),
        *("_Netcdf4Dimid", "_Netcdf4Coordinates", "_nc3_strict", "_NCProperties"),
    }
)


class StoredVariable(NamedTuple):
    """A NetCDF variable, and the `h5py.Dataset` that holds it."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]  # Longer than the dataset's, if another variable has more records.
    attrs: Mapping[str, Any]
    dataset: Any
    padded: Any = None  # Gives the values by NumPy's indices, if the dataset cannot.


class Attributes(Mapping[str, Any]):
    """The attributes of an open HDF5 object, with the types that NetCDF libraries give them."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._values: dict[str, Any] = {}

    @cached_property
    def all_names(self) -> dict[str, bytes]:
        """Each name as HDF5 has it, in no order. The format's own are among them."""
        names: list[bytes] = []
        h5py.h5a.iterate(self._handle, names.append, order=h5py.h5.ITER_NATIVE)
        return {name.decode(errors="surrogateescape"): name for name in names}

    def __contains__(self, name: object) -> bool:
        return name in self.all_names and name not in _OF_THE_FORMAT

    def __iter__(self) -> Iterator[str]:
        in_order = h5py.HLObject(self._handle).attrs
        return (name for name in in_order if name in self)

    def __len__(self) -> int:
        return len(self.all_names.keys() - _OF_THE_FORMAT)

    def get(self, name: str, default: Any = None) -> Any:
        """The value of an attribute, if there is one. Most that are asked for are not there."""
        if name not in self:
            return default
        return self[name]

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        if name not in self._values:
            self._values[name] = self.read(name)
        return self._values[name]

    def read(self, name: str) -> Any:
        """One value, text as text, or an array or a list of several. It may be the format's own."""
        attribute = h5py.h5a.open(self._handle, self.all_names[name])
        stored_type = attribute.get_type()
        is_text = isinstance(stored_type, h5py.h5t.TypeStringID)
        if is_text and not stored_type.is_variable_str() and attribute.shape == ():  # As most are.
            text = np.zeros((), f"S{stored_type.get_size()}")
            attribute.read(text, stored_type)
            return text.item().partition(b"\0")[0].decode(errors="surrogateescape")
        shape, dtype = attribute.shape, stored_type.dtype
        if shape is None:
            return "" if dtype.kind == "S" else np.empty(0, dtype)
        values: Any = np.zeros(shape, dtype)
        attribute.read(values, h5py.h5t.py_create(dtype))
        if h5py.check_string_dtype(dtype):
            values = [text.decode(errors="surrogateescape") for text in values.flat]
        elif values.ndim == 0:
            return values[()]
        return values[0] if len(values) == 1 else values


def ordinary_variables(file: Any) -> dict[str, StoredVariable] | None:
    """The variables of an open `h5py.File`, by name. None if it is not an ordinary file."""
    root = file.id
    handles = {name: h5py.h5o.open(root, name.encode()) for name in file}
    if not all(isinstance(handle, h5py.h5d.DatasetID) for handle in handles.values()):
        return None
    attributes = {name: Attributes(handle) for name, handle in handles.items()}
    shapes = {name: handle.shape for name, handle in handles.items()}
    dimensions = {handles[name]: name for name in handles if _is_dimension(attributes[name])}
    variables = {}
    for name, handle in handles.items():
        attrs = attributes[name]
        dims = (name,) if handle in dimensions else _attached_dims(root, attrs, dimensions)
        if dims is None or name.startswith(_RENAMED) or not _is_read_as_stored(handle.dtype):
            return None
        if shapes[name] is None or [shapes[dim] for dim in dims] != [(n,) for n in shapes[name]]:
            return None
        may_be_bare = handle in dimensions and "NAME" in attrs.all_names and "units" not in attrs
        if not (may_be_bare and _NOT_A_VARIABLE in attrs.read("NAME")):
            dataset = h5py.Dataset(handle, readonly=True)
            variables[name] = StoredVariable(dims, shapes[name], attrs, dataset)
    return variables


def variable_by_h5netcdf(file: Any, variable: Any) -> StoredVariable:
    """The same for any variable of an open `h5py.File`, as h5netcdf has found it."""
    group, _, name = variable.name.rpartition("/")
    dataset = file.get(f"{group}/{_RENAMED}{name}")
    if dataset is None:
        dataset = file[variable.name]
    shape = variable.shape
    is_plain = shape == dataset.shape and _is_read_as_stored(dataset.dtype)
    attrs = Attributes(dataset.id)
    return StoredVariable(
        variable.dimensions, shape, attrs, dataset, None if is_plain else variable
    )


def _is_dimension(attrs: Attributes) -> bool:
    if "CLASS" not in attrs.all_names:
        return False
    return "REFERENCE_LIST" in attrs.all_names or attrs.read("CLASS") == "DIMENSION_SCALE"


def _is_read_as_stored(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fiu" or h5py.check_string_dtype(dtype) is not None


def _attached_dims(
    root: Any, attrs: Attributes, dimensions: dict[Any, str]
) -> tuple[str, ...] | None:
    """The dimension of each axis. None unless each has exactly one."""
    if "DIMENSION_LIST" not in attrs.all_names:
        return ()
    references = attrs.read("DIMENSION_LIST")
    by_axis = [references] if isinstance(references[0], h5py.Reference) else references
    dims = []
    for of_axis in by_axis:
        handle = h5py.h5r.dereference(of_axis[0], root) if len(of_axis) == 1 else None
        if handle not in dimensions:
            return None
        dims.append(dimensions[handle])
    return tuple(dims)
