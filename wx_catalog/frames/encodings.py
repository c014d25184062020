"""The encodings that `encoding:` in wx.yaml chooses from: how a store keeps its values.

A value goes to disk in two steps, and comes back through the same two:

    physical values (float32)  <->  stored values (`dtype`)  <->  the bytes of a chunk

`int16` changes the first step, and `lz4` the second. To add an encoding, write a class that meets
`Encoding` and list it in `ENCODINGS` and under `encoding` in wx_assets/config/schema.py. One that
stores neither float32 nor linearly packed int16 also needs a conversion in
wx_training/stream/reading/kernel.py.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_catalog.frames.packing import MISSING, pack, unpack, unpack_into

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

    def encode_chunk(self, chunk: NDArray[Any]) -> NDArray[Any]:
        """Return an array whose bytes are those to write for `chunk` (channel, lat, lon)."""

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        """Undo `encode_chunk`, into a contiguous `out` (channel, lat, lon)."""

    def zarr_codecs(self) -> list[Any]:
        """Return the codecs with which a Zarr library does what `decode_chunk` does."""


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

    def to_stored(self, fields: NDArray[np.float32], out: NDArray[Any], rows: NDArray[Any]) -> None:
        out[...] = fields  # NumPy skips this if they are the same memory.

    def to_physical(
        self, stored: NDArray[Any], packing: Sequence[NDArray[Any]], out: NDArray[np.float32]
    ) -> None:
        out[...] = stored

    @staticmethod
    def to_physical_on_device(stored: Any, packing: Sequence[Any], numpy: Any) -> Any:
        return stored

    def encode_chunk(self, chunk: NDArray[Any]) -> NDArray[Any]:
        return chunk

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        out[...] = encoded.view(self.dtype).reshape(out.shape)

    def zarr_codecs(self) -> list[Any]:
        return []


class Lz4Encoding(Float32Encoding):
    """The physical values, compressed without loss by Blosc's byte shuffle and LZ4."""

    name = "lz4"
    has_fixed_size = False

    def encode_chunk(self, chunk: NDArray[Any]) -> NDArray[Any]:
        return np.frombuffer(_blosc().encode(chunk), np.uint8)

    def decode_chunk(self, encoded: NDArray[np.uint8], out: NDArray[Any]) -> None:
        _blosc().decode(encoded, out)

    def zarr_codecs(self) -> list[Any]:
        from zarr.codecs import BloscCodec

        return [BloscCodec(cname="lz4", clevel=_LZ4_LEVEL, shuffle="shuffle", typesize=4)]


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
