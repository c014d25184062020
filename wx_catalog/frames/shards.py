"""The bytes of a shard, which is one file that holds some consecutive frames of a store.

This is Zarr v3 sharding, with the chunks in order, a CRC-32C after each, and Zarr's index last:

    chunk 0, checksum, chunk 1, checksum, ..., index, checksum

A chunk is one time step of one channel, or on a small grid of all channels. Where the encoding
gives chunks a fixed size, a reader finds one by arithmetic and needs no index.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import REPAIR, WxError
from wx_catalog.frames.checksum import CRC_BYTES, crc32c
from wx_catalog.frames.compact import LATTICE_BYTES
from wx_catalog.frames.encodings import Encoding, encoding_named
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location, PositionedReader

SHARD_BYTES = 64 << 20
MAX_STEPS = 4096  # Bounds the index of a tiny grid, and what an append writes again.
LARGE_FIELD_BYTES = 128 << 10  # From here, reading one channel alone is worth a call of its own.

_ABSENT = np.iinfo(np.uint64).max  # In the index, for a chunk past the store's last step.
_INDEX_ENTRY_BYTES = 16  # A chunk's start and size.


class DamagedShardError(WxError):
    """A shard is missing, cut short or changed."""

    def __init__(self, shard: object, cause: str) -> None:
        super().__init__(shard, cause)
        self.shard = shard
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.shard}: {self.cause}. {REPAIR}"


@dataclass(frozen=True)
class ShardLayout:
    """How a store's frames are cut into shards and chunks, and how those are encoded."""

    channels: int
    height: int
    width: int
    chunk_channels: int  # Either 1 or `channels`.
    steps: int  # In each shard but the last, which may have fewer.
    encoding: str
    field_axes: int = 2  # In the Zarr array: 1 on a point grid, whose only row has no axis.

    @classmethod
    def choose(
        cls, channels: int, height: int, width: int, encoding: str, field_axes: int = 2
    ) -> Self:
        """Return the layout for a new store with frames of this shape."""
        field_bytes = 4 * height * width  # As float32, which is how a build holds a shard.
        chunk_channels = 1 if field_bytes >= LARGE_FIELD_BYTES else channels
        steps = min(max(SHARD_BYTES // (channels * field_bytes), 1), MAX_STEPS)
        return cls(channels, height, width, chunk_channels, steps, encoding, field_axes)

    def to_record(self) -> dict[str, Any]:
        """Return what a manifest stores, and what shard names and the shard cache's keys hash.

        Any change here changes every version. So write the key of a new field only where its value
        differs from how stores behaved without it, and make that the default in `from_record`.
        """
        record = {
            "channels": self.channels,
            "height": self.height,
            "width": self.width,
            "chunk_channels": self.chunk_channels,
            "steps": self.steps,
            "encoding": self.encoding,
        }
        if self.field_axes != 2:
            record["field_axes"] = self.field_axes
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Undo `to_record`. Every release has written these keys; a later one needs a default."""
        return cls(
            channels=record["channels"],
            height=record["height"],
            width=record["width"],
            chunk_channels=record["chunk_channels"],
            steps=record["steps"],
            encoding=record["encoding"],
            field_axes=record.get("field_axes", 2),
        )

    @property
    def encoder(self) -> Encoding:
        """The `Encoding` that `encoding` names."""
        return encoding_named(self.encoding)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the stored values."""
        return self.encoder.dtype

    @property
    def array_name(self) -> str:
        """The name of the Zarr array, and so of the folder that holds the shards."""
        return self.encoder.array_name

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """The shape (channel, lat, lon) of one frame."""
        return self.channels, self.height, self.width

    @property
    def chunk_shape(self) -> tuple[int, int, int]:
        """The shape (channel, lat, lon) of one chunk."""
        return self.chunk_channels, self.height, self.width

    @property
    def chunks_per_step(self) -> int:
        """How many chunks make one frame."""
        return self.channels // self.chunk_channels

    @property
    def chunks_per_shard(self) -> int:
        """How many chunks a full shard has."""
        return self.steps * self.chunks_per_step

    @property
    def chunk_bytes(self) -> int:
        """The size of one chunk's stored values, without compression."""
        return self.dtype.itemsize * self.chunk_channels * self.height * self.width

    @property
    def chunk_pitch(self) -> int:
        """The bytes from the start of one uncompressed chunk to the next."""
        return self.chunk_bytes + CRC_BYTES

    @property
    def largest_chunk_bytes(self) -> int:
        """A size that no encoded chunk exceeds, with its checksum."""
        return 2 * self.chunk_pitch + LATTICE_BYTES * self.chunk_channels + 64

    @property
    def index_bytes(self) -> int:
        """The size of a shard's index, with its checksum."""
        return _INDEX_ENTRY_BYTES * self.chunks_per_shard + CRC_BYTES

    def shard_name(self, number: int) -> str:
        """Return the name of a shard's file, which is its chunk key in Zarr."""
        return f"c.{number}.0" + ".0" * self.field_axes

    def file_size(self, steps: int) -> int:
        """Return the size of a shard that has this many steps, without compression."""
        return steps * self.chunks_per_step * self.chunk_pitch + self.index_bytes

    def is_possible_size(self, size: int, steps: int) -> bool:
        """Return whether a file of `size` bytes can be a whole shard that has this many steps."""
        return not self.encoder.has_fixed_size or size == self.file_size(steps)


def shard_bytes(
    layout: ShardLayout, stored: NDArray[Any], rows: NDArray[Any] | None = None
) -> Iterator[memoryview]:
    """Yield, in order, the bytes of a shard that holds `stored` (time, channel, lat, lon).

    A store's shard needs its `rows` (time, channel) of the table, to agree with the Zarr arrays
    that are made from them.
    """
    encoding = layout.encoder
    index = np.full((layout.chunks_per_shard, 2), _ABSENT, "<u8")
    start = 0
    for number, chunk in enumerate(stored.reshape(-1, *layout.chunk_shape)):
        chunk_rows = None if rows is None else rows.reshape(-1, layout.chunk_channels)[number]
        encoded = encoding.encode_chunk(chunk, chunk_rows)
        yield encoded.data.cast("B")
        yield memoryview(crc32c(encoded))
        size = encoded.nbytes + CRC_BYTES
        index[number] = start, size
        start += size
    yield memoryview(index.tobytes() + crc32c(index))


def read_chunks(
    shard: Location, layout: ShardLayout, first: int, out: Sequence[NDArray[Any]] | NDArray[Any]
) -> None:
    """Read, verify and decode consecutive chunks of a shard, one into each array of `out`.

    They come in a single read. Raises DamagedShardError, or OSError for a fault that may pass.
    """
    encoding = layout.encoder
    numbers = range(first, first + len(out))
    names = [f"chunk {number}" for number in numbers]
    if encoding.has_fixed_size:
        with _opened(shard) as file:
            _read_verified(shard, file, first * layout.chunk_pitch, list(out), names)
        return
    start, encoded = _locate_chunks(shard, layout, numbers)
    with _opened(shard) as file:
        _read_verified(shard, file, start, encoded, names)
    for content, chunk in zip(encoded, out, strict=True):
        encoding.decode_chunk(content, chunk)


def read_chunk(path: Path, layout: ShardLayout, number: int, out: NDArray[Any]) -> None:
    """Read, verify and decode one chunk of a local shard."""
    read_chunks(LocalPath(path), layout, number, [out])


def check_index(path: Path, layout: ShardLayout) -> int:
    """Verify a local shard's index, and return how many chunks it lists.

    wx reads chunks of a fixed size without the index, but Zarr libraries need it.
    """
    index = _read_index(LocalPath(path), layout)
    return int((index[:, 0] != _ABSENT).sum())


@contextmanager
def _opened(shard: Location) -> Iterator[PositionedReader]:
    try:
        with shard.open_positioned() as file:
            yield file
    except FileNotFoundError:
        raise DamagedShardError(shard, "this shard is missing") from None


def _locate_chunks(
    shard: Location, layout: ShardLayout, numbers: range
) -> tuple[int, list[NDArray[np.uint8]]]:
    """Return where the first of some compressed chunks starts, and a buffer of each one's size."""
    index = shard.read_cached(_read_index, layout)
    starts, sizes = index[numbers.start : numbers.stop].T.tolist()
    buffers = []
    for number, size in zip(numbers, sizes, strict=True):
        if size > layout.largest_chunk_bytes:
            raise DamagedShardError(shard, f"this shard lacks chunk {number}")
        buffers.append(np.empty(size - CRC_BYTES, np.uint8))
    return starts[0], buffers


def _read_index(shard: Location, layout: ShardLayout) -> NDArray[np.uint64]:
    """Return the start and the size, with its checksum, of each chunk."""
    index = np.empty((layout.chunks_per_shard, 2), "<u8")
    with _opened(shard) as file:
        start = max(file.size() - layout.index_bytes, 0)
        _read_verified(shard, file, start, [index], ["the index"])
    return index


def _read_verified(
    shard: Location,
    file: PositionedReader,
    start: int,
    arrays: Sequence[NDArray[Any]],
    names: Sequence[str],
) -> None:
    """Fill `arrays` by one scattered read, and check each against the checksum that follows it."""
    checksums = [bytearray(CRC_BYTES) for _ in arrays]
    buffers = []
    for array, checksum in zip(arrays, checksums, strict=True):
        buffers += [array.data.cast("B"), memoryview(checksum)]
    bytes_left = file.read_into(buffers, start)
    for array, checksum, name in zip(arrays, checksums, names, strict=True):
        bytes_left -= array.nbytes + CRC_BYTES
        if bytes_left < 0:
            raise DamagedShardError(shard, f"this shard is cut short at {name}")
        if checksum != crc32c(array):
            raise DamagedShardError(shard, f"{name} of this shard fails its checksum")
