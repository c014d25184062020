"""The arrays of NetCDF-3: the formats CDF-1, CDF-2 and CDF-5.

No library fits. netCDF-C gives zeros where a file is cut short, and SciPy reads a file whole or
maps it, which a remote one cannot be.
"""

import io
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.model.places import read_exactly

_TYPES = dict(
    enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1)
)
_READ_BYTES = 4 << 20
_SKIP_BYTES = 64 << 10  # A gap this long is worth a read of its own.


class _Stored(NamedTuple):
    name: str
    dims: list[tuple[str, int]]  # The record axis has length 0.
    attrs: dict[str, Any]
    dtype: np.dtype[Any]
    start: int

    @property
    def has_records(self) -> bool:
        return bool(self.dims) and self.dims[0][1] == 0

    @property
    def size(self) -> int:
        """Bytes of the whole, or of one record."""
        return self.dtype.itemsize * prod(length or 1 for _, length in self.dims)


class _Header:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size, self._at = file, file.seek(0, io.SEEK_END), 0
        self._version = self._take(4)[3]
        self._width = 8 if self._version == 5 else 4
        self.records = self._number()
        self.is_streamed = self.records == 256**self._width - 1
        self._dims = self._list(lambda: (self._name(), self._number()))
        self._list(self._attribute)
        self.variables: list[_Stored] = self._list(self._variable)

    def _take(self, count: int) -> bytes:
        """And then the padding to four bytes."""
        if self._at + count > self.size:
            raise EOFError("it is cut short")
        content = read_exactly(self._file, self._at, count)
        self._at += count + -count % 4
        return content

    def _number(self, width: int | None = None) -> int:
        return int.from_bytes(self._take(width or self._width))

    def _list(self, item: Callable[[], Any]) -> list[Any]:
        self._number(4)
        return [item() for _ in range(self._count())]

    def _count(self) -> int:
        if (count := self._number()) > 1 << 16:
            raise ValueError(f"its header lists {count:,} items")
        return count

    def _name(self) -> str:
        return self._take(self._count()).decode(errors="replace")

    def _attribute(self) -> tuple[str, Any]:
        name, dtype = self._name(), np.dtype(_TYPES[self._number(4)])
        content = self._take(self._number() * dtype.itemsize)
        if dtype == "S1":
            return name, content.rstrip(b"\0").decode(errors="replace")
        values = np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
        return name, values[0] if len(values) == 1 else values

    def _variable(self) -> _Stored:
        name, dims = self._name(), [self._dims[self._number()] for _ in range(self._count())]
        attrs, dtype = dict(self._list(self._attribute)), np.dtype(_TYPES[self._number(4)])
        self._number()  # Its size, which overflows for a large variable.
        return _Stored(name, dims, attrs, dtype, self._number(4 if self._version == 1 else 8))


def classic_arrays(file: BinaryIO) -> dict[str, Array]:
    header, arrays = _Header(file), {}
    in_records = [each for each in header.variables if each.has_records]
    pitch = sum(each.size + -each.size % 4 * (len(in_records) > 1) for each in in_records)
    records = header.records
    if header.is_streamed and in_records:
        records = (header.size - in_records[0].start) // pitch
    for each in header.variables:
        shape = tuple(length or records for _, length in each.dims)
        strides = [each.dtype.itemsize * prod(shape[at + 1 :]) for at in range(len(shape))]
        strides[: each.has_records] = [pitch] * each.has_records
        end = each.start + each.size + (records - 1) * pitch * each.has_records
        if prod(shape) and end > header.size:
            raise EOFError("it is cut short")
        read = partial(_read, file, each, shape, strides)
        arrays[each.name] = Array(
            tuple(n for n, _ in each.dims), shape, each.dtype, each.attrs, read
        )
    return arrays


def _read(
    file: BinaryIO,
    stored: _Stored,
    shape: tuple[int, ...],
    strides: list[int],
    index: tuple[slice, ...],
) -> NDArray[Any]:
    spans = [range(size)[part] for size, part in zip(shape, index, strict=True)]
    out = np.empty([len(span) for span in spans], stored.dtype.newbyteorder("="))
    if out.size:
        start = stored.start + sum(span.start * n for span, n in zip(spans, strides, strict=True))
        _fill(
            file,
            start,
            [span.step * n for span, n in zip(spans, strides, strict=True)],
            stored.dtype,
            out,
        )
    return out


def _fill(file: BinaryIO, start: int, strides: list[int], dtype: np.dtype[Any], out: Any) -> None:
    """Halves the first axis until what is left is short, and has no long gaps."""
    span = dtype.itemsize + sum((n - 1) * s for n, s in zip(out.shape, strides, strict=True))
    if span <= min(_READ_BYTES, 2 * out.nbytes + _SKIP_BYTES):
        out[...] = np.ndarray(out.shape, dtype, read_exactly(file, start, span), 0, strides)
    elif len(out) == 1:
        _fill(file, start, strides[1:], dtype, out[0])
    else:
        half = len(out) // 2
        _fill(file, start, strides, dtype, out[:half])
        _fill(file, start + half * strides[0], strides, dtype, out[half:])
