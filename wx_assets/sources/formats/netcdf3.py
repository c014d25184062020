"""Reading the arrays of a NetCDF-3 file: the formats CDF-1, CDF-2 and CDF-5.

A file has a header, then the variables of fixed size, and then the records. Each record holds one
step along the unlimited dimension, usually time, of every variable that has that dimension.

No library fits. netCDF-C gives zeros where a file is cut short, and SciPy reads a file whole or
maps it, which a remote one cannot be.
"""

import io
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array, Index
from wx_assets.sources.remote.remote_file import RemoteFile, as_remote
from wx_assets.sources.remote.spans import PlainLayout, Span
from wx_catalog.storage.ranges import read_exactly

Item = TypeVar("Item")

_DTYPE_BY_CODE = dict(
    enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], start=1)
)
_MAX_HEADER_ITEMS = 1 << 16
_MAX_DIMENSIONS = 32  # Of one variable.
_DIMENSION_TAG = 10
_VARIABLE_TAG = 11
_ATTRIBUTE_TAG = 12
_MAX_READ_BYTES = 4 << 20
_LONG_GAP_BYTES = 64 << 10  # A gap this long is worth a read of its own.


class _Dimension(NamedTuple):
    name: str
    length: int  # 0 for the unlimited dimension.


class _HeaderVariable(NamedTuple):
    """A variable as the header declares it."""

    name: str
    dims: list[_Dimension]
    attrs: dict[str, Any]
    dtype: np.dtype[Any]
    offset: int  # Of its first value in the file.

    @property
    def has_records(self) -> bool:
        return bool(self.dims) and self.dims[0].length == 0

    @property
    def nbytes(self) -> int:
        """Of the whole variable, or of its part of one record."""
        return self.dtype.itemsize * prod(dim.length or 1 for dim in self.dims)


class _NetCDF3Header:
    """Parses the header. Each private method reads the next item of its kind."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0
        self.file_size = file.seek(0, io.SEEK_END)
        self._version = self._bytes(4)[3]
        self._number_width = 8 if self._version == 5 else 4
        self.record_count = self._number()
        # A writer that streams cannot go back to fill in the count, and sets all its bits.
        self.is_streamed = self.record_count == 256**self._number_width - 1
        self._dims = self._list(_DIMENSION_TAG, self._dimension)
        self.attrs = dict(self._list(_ATTRIBUTE_TAG, self._attribute))
        self.variables = self._list(_VARIABLE_TAG, self._variable)
        self.size = self._position

    def _bytes(self, count: int) -> bytes:
        if self._position + count > self.file_size:
            raise EOFError("it is cut short")
        content = read_exactly(self._file, self._position, count)
        self._position += _padded(count)
        return content

    def _number(self, width: int | None = None) -> int:
        return int.from_bytes(self._bytes(width or self._number_width))

    def _count(self) -> int:
        count = self._number()
        if count > _MAX_HEADER_ITEMS:
            raise ValueError(f"its header lists {count:,} items")
        return count

    def _list(self, tag: int, read_item: Callable[[], Item]) -> list[Item]:
        found_tag = self._number(4)
        count = self._count()
        if count and found_tag != tag:
            raise ValueError("its header is damaged")
        return [read_item() for _ in range(count)]

    def _name(self) -> str:
        return self._bytes(self._count()).decode(errors="replace")

    def _dtype(self) -> np.dtype[Any]:
        code = self._number(4)
        if code not in _DTYPE_BY_CODE:
            raise ValueError(f"its header has the unknown type {code}")
        return np.dtype(_DTYPE_BY_CODE[code])

    def _dimension(self) -> _Dimension:
        name = self._name()
        return _Dimension(name, length=self._number())

    def _attribute(self) -> tuple[str, Any]:
        name = self._name()
        dtype = self._dtype()
        content = self._bytes(self._number() * dtype.itemsize)
        if dtype == "S1":
            return name, content.rstrip(b"\0").decode(errors="replace")
        values = np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
        return name, values[0] if len(values) == 1 else values

    def _variable(self) -> _HeaderVariable:
        name = self._name()
        numbers = [self._number() for _ in range(self._count())]
        if len(numbers) > _MAX_DIMENSIONS or any(number >= len(self._dims) for number in numbers):
            raise ValueError(f"its header gives {name!r} dimensions that the file lacks")
        dims = [self._dims[number] for number in numbers]
        if any(dim.length == 0 for dim in dims[1:]):
            raise ValueError(f"the unlimited dimension of {name!r} is not its first")
        attrs = dict(self._list(_ATTRIBUTE_TAG, self._attribute))
        dtype = self._dtype()
        self._number()  # Its size, which overflows for a large variable.
        offset = self._number(4 if self._version == 1 else 8)
        return _HeaderVariable(name, dims, attrs, dtype, offset)


def read_netcdf3(file: BinaryIO) -> tuple[dict[str, Array], dict[str, Any]]:
    """The file's variables and its global attributes, by name.

    It reads only the header, and refuses a truncated file.
    """
    header = _NetCDF3Header(file)
    record_variables = [variable for variable in header.variables if variable.has_records]
    record_bytes = _record_bytes(record_variables)
    record_count = header.record_count
    if header.is_streamed and record_variables:
        first_record = min(variable.offset for variable in record_variables)
        record_count = max(header.file_size - first_record, 0) // record_bytes
    _check_no_overlap(header, record_count)

    remote = as_remote(file)
    arrays = {}
    for variable in header.variables:
        shape = tuple(dim.length or record_count for dim in variable.dims)
        strides = [variable.dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]
        end = variable.offset + variable.nbytes
        if variable.has_records:
            strides[0] = record_bytes
            end += (record_count - 1) * record_bytes
        if prod(shape) and end > header.file_size:
            raise EOFError("it is cut short")
        dims = tuple(dim.name for dim in variable.dims)
        read = partial(_read_slices, file, variable, shape, strides)
        find_spans = None
        if remote is not None:
            layout = PlainLayout(variable.offset, shape, strides, variable.dtype.itemsize)
            read = partial(_read_remote_slices, remote, layout, variable.dtype)
            find_spans = partial(_spans_of, layout)
        arrays[variable.name] = Array(
            dims, shape, variable.dtype, variable.attrs, read, find_spans=find_spans
        )
    return arrays, header.attrs


def _check_no_overlap(header: _NetCDF3Header, record_count: int) -> None:
    """Refuse a header whose sizes and offsets would give one variable the bytes of another."""
    end = header.size
    for variable in sorted(header.variables, key=lambda variable: variable.offset):
        if variable.has_records and not record_count:
            continue
        if variable.offset < end:
            raise ValueError(f"its header puts {variable.name!r} on top of other content")
        end = variable.offset + variable.nbytes


def _padded(count: int) -> int:
    """Rounded up to a multiple of four."""
    return count + -count % 4


def _record_bytes(record_variables: list[_HeaderVariable]) -> int:
    """The size of one record. Its parts are padded, unless it has only one."""
    if len(record_variables) == 1:
        return record_variables[0].nbytes
    return sum(_padded(variable.nbytes) for variable in record_variables)


def _read_slices(
    file: BinaryIO,
    variable: _HeaderVariable,
    shape: tuple[int, ...],
    strides: list[int],
    index: tuple[slice, ...],
) -> NDArray[Any]:
    """`variable[index]` in this machine's byte order. `strides` are in bytes of the file."""
    ranges = [range(length)[part] for length, part in zip(shape, index, strict=True)]
    out = np.empty([len(wanted) for wanted in ranges], variable.dtype.newbyteorder("="))
    if not out.size:
        return out
    offset = variable.offset
    wanted_strides = []
    for wanted, stride in zip(ranges, strides, strict=True):
        offset += wanted.start * stride
        wanted_strides.append(wanted.step * stride)
    _read_strided(file, offset, wanted_strides, variable.dtype, out)
    return out


def _read_strided(
    file: BinaryIO, offset: int, strides: list[int], dtype: np.dtype[Any], out: NDArray[Any]
) -> None:
    """Fill `out`, halving its first axis until a part is one short read without long gaps."""
    to_last_value = sum((size - 1) * step for size, step in zip(out.shape, strides, strict=True))
    extent = to_last_value + dtype.itemsize
    if extent <= min(_MAX_READ_BYTES, 2 * out.nbytes + _LONG_GAP_BYTES):
        content = read_exactly(file, offset, extent)
        out[...] = np.ndarray(out.shape, dtype, content, strides=strides)
    elif len(out) == 1:
        _read_strided(file, offset, strides[1:], dtype, out[0])
    else:
        half = len(out) // 2
        _read_strided(file, offset, strides, dtype, out[:half])
        _read_strided(file, offset + half * strides[0], strides, dtype, out[half:])


def _spans_of(layout: PlainLayout, indices: list[Index]) -> list[Span]:
    return [span for index in indices for span in layout.spans(index)[0]]


def _read_remote_slices(
    file: RemoteFile, layout: PlainLayout, dtype: np.dtype[Any], index: Index
) -> NDArray[Any]:
    """Like `_read_slices`, but it skips even a short gap, which would have to be fetched."""
    shape = [len(range(length)[part]) for length, part in zip(layout.shape, index, strict=True)]
    out = np.empty(shape, dtype.newbyteorder("="))
    if not out.size:
        return out
    spans, outer_axes = layout.spans(index)
    file.prefetch(spans)
    parts = out.reshape(len(spans), *shape[outer_axes:])
    for number, (start, end) in enumerate(spans):
        content = read_exactly(file.as_binary, start, end - start)
        strides = layout.strides[outer_axes:]
        parts[number] = np.ndarray(parts.shape[1:], dtype, content, strides=strides)
    return out
