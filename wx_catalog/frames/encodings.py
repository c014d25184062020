"""The encodings that `encoding:` in wx.yaml chooses from: how a store keeps its values.

A value goes to disk in two steps, and comes back through the same two:

    physical values (float32)  <->  stored values (`dtype`)  <->  the bytes of a chunk

`int16` changes the first step, and `lz4` and `compact` the second. To add an encoding, write a
class that meets `Encoding` and list it in `ENCODINGS` and under `encoding` in
wx_assets/config/schema.py. The compiled code in wx_training/stream/reading/ must learn it too.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.frames import compact
from wx_catalog.frames.packing import MISSING, UNPACKING_FORMULA, pack, unpack, unpack_into

_LZ4_LEVEL = 5


class Encoding(Protocol):
    """One way of keeping values in shards."""

    name: str
    """What wx.yaml and the manifest call it."""

    dtype: np.dtype[Any]
    """The type of the stored values. The stream's kernel converts float32 and packed int16."""

    array_name: str
    """The name of the Zarr array that holds the stored values."""

    fill_value: float
    """The stored value that means missing."""

    is_lossy: bool
    """Whether stored values differ from the source's. If not, they are the physical values."""

    has_fixed_size: bool
    """Whether a chunk's bytes are just its stored values, so that arithmetic finds any of them."""

    table_columns: tuple[tuple[str, str], ...]
    """The name and NumPy type of each column that it adds to the store's table.

    A lossy encoding must have "error": each field's largest.
    """

    packing_columns: tuple[str, ...]
    """Those of its columns that turn stored values into physical ones."""

    zarr_columns: tuple[str, ...]
    """Those of its columns that a Zarr library needs, as arrays (time, channel) by the values."""

    zarr_formula: str
    """How those turn what the Zarr array holds into physical values."""

    def to_stored(self, fields: NDArray[np.float32], out: NDArray[Any], rows: NDArray[Any]) -> None:
        """Store `fields` (field, lat, lon) in `out`, and fill `table_columns` in their `rows`.

        `out` may be `fields` itself, where the two have one type.
        """

    def to_physical(
        self, stored: NDArray[Any], packing: Sequence[NDArray[Any]], out: NDArray[np.float32]
    ) -> None:
        """Write the physical values of `stored` (..., lat, lon) into `out`.

        `packing` has an array (...) for each of `packing_columns`.
        """

    @staticmethod
    def to_physical_on_device(stored: Any, packing: Sequence[Any], numpy: Any) -> Any:
        """Return the same bits as `to_physical`, using only `numpy`, which is `jax.numpy`."""

    def encode_chunk(self, chunk: NDArray[Any], rows: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return an array whose bytes are those to write for `chunk` (channel, lat, lon).

        `rows` are its channels' rows of the table. Without them it may take more space.
        """

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        """Undo `encode_chunk`, into a contiguous `out` (channel, lat, lon)."""

    def zarr_codecs(self) -> list[Any]:
        """Return the codecs with which a Zarr library reads a chunk."""


class Float32Encoding:
    """The physical values as they are: the largest on disk, and nothing to decode."""

    name = "float32"
    dtype: np.dtype[Any] = np.dtype(np.float32)
    array_name = "fields"
    fill_value: float = np.nan
    is_lossy = False
    has_fixed_size = True
    table_columns: tuple[tuple[str, str], ...] = ()
    packing_columns: tuple[str, ...] = ()
    zarr_columns: tuple[str, ...] = ()
    zarr_formula = ""

    def to_stored(self, fields: NDArray[np.float32], out: NDArray[Any], rows: NDArray[Any]) -> None:
        out[...] = fields  # NumPy skips this if they are the same memory.

    def to_physical(
        self, stored: NDArray[Any], packing: Sequence[NDArray[Any]], out: NDArray[np.float32]
    ) -> None:
        out[...] = stored

    @staticmethod
    def to_physical_on_device(stored: Any, packing: Sequence[Any], numpy: Any) -> Any:
        return stored

    def encode_chunk(self, chunk: NDArray[Any], rows: NDArray[Any] | None = None) -> NDArray[Any]:
        return chunk

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        out[...] = encoded.view(self.dtype).reshape(out.shape)

    def zarr_codecs(self) -> list[Any]:
        return []


class Lz4Encoding(Float32Encoding):
    """The physical values, compressed without loss by Blosc's byte shuffle and LZ4."""

    name = "lz4"
    has_fixed_size = False

    def encode_chunk(self, chunk: NDArray[Any], rows: NDArray[Any] | None = None) -> NDArray[Any]:
        return np.frombuffer(_blosc().encode(chunk), np.uint8)

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        _blosc().decode(encoded, out)

    def zarr_codecs(self) -> list[Any]:
        from zarr.codecs import BloscCodec

        return [BloscCodec(cname="lz4", clevel=_LZ4_LEVEL, shuffle="shuffle", typesize=4)]


class CompactEncoding(Lz4Encoding):
    """The physical values without loss, and in few bytes if they were once packed into integers.

    The build finds each field's lattice, and notes it in the table. `compact.py` has the format.
    """

    name = "compact"
    array_name = "codes"  # Not "fields", so that nobody takes these numbers for physical values.
    table_columns: tuple[tuple[str, str], ...] = (
        ("scale", "<f8"),
        ("offset", "<f8"),
        ("base", "<f4"),
    )
    zarr_columns: tuple[str, ...] = ("scale", "offset", "base")
    zarr_formula = compact.DECODING_FORMULA

    def to_stored(self, fields: NDArray[np.float32], out: NDArray[Any], rows: NDArray[Any]) -> None:
        super().to_stored(fields, out, rows)
        rows["scale"], rows["offset"], rows["base"] = compact.NO_LATTICE

    def encode_chunk(self, chunk: NDArray[Any], rows: NDArray[Any] | None = None) -> NDArray[Any]:
        lattices = np.full((len(chunk), 3), compact.NO_LATTICE)
        if rows is not None:
            lattices = np.column_stack([rows[column] for column in self.zarr_columns])
        return np.frombuffer(compact.encode(chunk.reshape(len(chunk), -1), lattices), np.uint8)

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        compact.decode(encoded, out.reshape(len(out), -1))


class Int16Encoding(Float32Encoding):
    """Values packed into 16 bits, with a scale and an offset for each time and channel."""

    name = "int16"
    dtype: np.dtype[Any] = np.dtype(np.int16)
    array_name = "packed"  # Not "fields", so that nobody takes these numbers for physical values.
    fill_value: float = MISSING
    is_lossy = True
    table_columns: tuple[tuple[str, str], ...] = (
        ("scale", "<f4"),
        ("offset", "<f4"),
        ("error", "<f8"),
    )
    packing_columns: tuple[str, ...] = ("scale", "offset")
    zarr_columns: tuple[str, ...] = packing_columns
    zarr_formula = UNPACKING_FORMULA

    def to_stored(self, fields: NDArray[np.float32], out: NDArray[Any], rows: NDArray[Any]) -> None:
        rows["scale"], rows["offset"], rows["error"] = pack(fields, out)

    def to_physical(
        self, stored: NDArray[Any], packing: Sequence[NDArray[Any]], out: NDArray[np.float32]
    ) -> None:
        scale, offset = packing
        unpack_into(stored, scale, offset, out)

    @staticmethod
    def to_physical_on_device(stored: Any, packing: Sequence[Any], numpy: Any) -> Any:
        scale, offset = packing
        return unpack(stored, scale, offset, numpy)


ENCODINGS: dict[str, Encoding] = {
    Float32Encoding.name: Float32Encoding(),
    Lz4Encoding.name: Lz4Encoding(),
    CompactEncoding.name: CompactEncoding(),
    Int16Encoding.name: Int16Encoding(),
}


def encoding_named(name: str) -> Encoding:
    """Return the encoding that wx.yaml or a manifest names."""
    if name not in ENCODINGS:
        raise WxError(f"This wx does not know the encoding {name!r}. Upgrade wx.")
    return ENCODINGS[name]


@cache
def _blosc() -> Any:
    from numcodecs import Blosc

    return Blosc("lz4", _LZ4_LEVEL, Blosc.SHUFFLE)
