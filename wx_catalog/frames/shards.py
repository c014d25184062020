"""The bytes of a shard: Zarr v3 sharding, with chunks in order and a CRC-32C after each.

Unless they are compressed, chunks have one size, so a reader finds one by arithmetic. Zarr's index
follows them.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import REPAIR, WxError
from wx_catalog.frames.checksum import crc32c
from wx_catalog.storage.url import Url

CRC_BYTES = 4
LZ4_LEVEL = 5
_ABSENT = np.iinfo(np.uint64).max
SHARD_BYTES = 64 << 20
MOST_STEPS = 4096  # Bounds the index of a tiny grid, and what an append writes again.
LARGE_FIELD_BYTES = 128 << 10  # From here, reading one channel alone is worth a call of its own.

_Read = Callable[[list[memoryview], int], int]


class DamagedShardError(WxError):
    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {cause}. {REPAIR}"


@dataclass(frozen=True)
class ShardLayout:
    channels: int
    height: int
    width: int
    chunk_channels: int
    steps: int
    encoding: str

    @classmethod
    def choose(cls, channels: int, height: int, width: int, encoding: str) -> "ShardLayout":
        field_bytes = 4 * height * width  # As float32, which is how a build holds a shard.
        chunk_channels = 1 if field_bytes >= LARGE_FIELD_BYTES else channels
        steps = min(max(SHARD_BYTES // (channels * field_bytes), 1), MOST_STEPS)
        return cls(channels, height, width, chunk_channels, steps, encoding)

    @property
    def is_packed(self) -> bool:
        return self.encoding == "int16"

    @property
    def is_compressed(self) -> bool:
        return self.encoding == "lz4"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int16 if self.is_packed else np.float32)

    @property
    def array_name(self) -> str:
        """Packed numbers get another name, so that nobody takes them for physical values."""
        return "packed" if self.is_packed else "fields"

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def chunk_shape(self) -> tuple[int, int, int]:
        return self.chunk_channels, self.height, self.width

    @property
    def chunks_per_step(self) -> int:
        return self.channels // self.chunk_channels

    @property
    def chunk_pitch(self) -> int:
        """Bytes from the start of one uncompressed chunk to the next."""
        return self.dtype.itemsize * self.chunk_channels * self.height * self.width + CRC_BYTES

    @property
    def index_bytes(self) -> int:
        return 16 * self.steps * self.chunks_per_step + CRC_BYTES

    def file_size(self, steps: int) -> int:
        """Without compression."""
        return steps * self.chunks_per_step * self.chunk_pitch + self.index_bytes


def shard_name(number: int) -> str:
    return f"c.{number}.0.0.0"


def shard_bytes(layout: ShardLayout, values: NDArray[Any]) -> Iterator[memoryview]:
    """A shard of `values` (time, channel, lat, lon). Only a store's last one has fewer steps."""
    index = np.full((layout.steps * layout.chunks_per_step, 2), _ABSENT, "<u8")
    start = 0
    for number, chunk in enumerate(values.reshape(-1, *layout.chunk_shape)):
        if layout.is_compressed:
            chunk = np.frombuffer(_blosc().encode(chunk), np.uint8)
        yield chunk.data.cast("B")
        yield memoryview(crc32c(chunk))
        index[number] = start, chunk.nbytes + CRC_BYTES
        start += chunk.nbytes + CRC_BYTES
    yield memoryview(index.tobytes() + crc32c(index))


def read_chunk(path: Path | Url, layout: ShardLayout, chunk: int, out: NDArray[Any]) -> None:
    """Read and verify one chunk. Raises OSError for a fault that may pass."""
    with _opened(path) as read:
        if not layout.is_compressed:
            _read_checked(read, path, f"chunk {chunk}", chunk * layout.chunk_pitch, out)
            return
        is_remote = isinstance(path, Url)
        index = _remote_index(path, layout) if is_remote else _read_index(read, path, layout)
        start, size = index[chunk].tolist()
        if size > 2 * layout.chunk_pitch + 64:
            raise DamagedShardError(path, f"this shard lacks chunk {chunk}")
        compressed = np.empty(size - CRC_BYTES, np.uint8)
        _read_checked(read, path, f"chunk {chunk}", start, compressed)
    _blosc().decode(compressed, out)


def check_index(path: Path, layout: ShardLayout) -> int:
    """The number of chunks. wx reads plain ones without the index, but Zarr libraries need it."""
    with _opened(path) as read:
        return int((_read_index(read, path, layout)[:, 0] != _ABSENT).sum())


@contextmanager
def _opened(path: Path | Url) -> Iterator[_Read]:
    try:
        if isinstance(path, Url):
            yield partial(_read_remote, path)
            return
        with path.open("rb", buffering=0) as file:
            yield partial(os.preadv, file.fileno())
    except FileNotFoundError:
        raise DamagedShardError(path, "this shard is missing") from None


def _read_remote(url: Url, buffers: list[memoryview], start: int) -> int:
    """As `os.preadv`, for a chunk and its checksum."""
    body, checksum = buffers
    content = memoryview(url.read_range(start, start + len(body) + len(checksum)))
    if len(content) == len(body) + len(checksum):
        body[:], checksum[:] = content[: len(body)], content[len(body) :]
    return len(content)


def _read_index(read: _Read, path: Path | Url, layout: ShardLayout) -> NDArray[np.uint64]:
    index = np.empty((layout.steps * layout.chunks_per_step, 2), "<u8")
    size = (path.status() or (0,))[0] if isinstance(path, Url) else path.stat().st_size
    _read_checked(read, path, "the index", max(size - layout.index_bytes, 0), index)
    return index


@lru_cache(4096)
def _remote_index(url: Url, layout: ShardLayout) -> NDArray[np.uint64]:
    return _read_index(partial(_read_remote, url), url, layout)


def _read_checked(read: _Read, path: Path | Url, what: str, start: int, out: NDArray[Any]) -> None:
    stored = bytearray(CRC_BYTES)
    if read([out.data.cast("B"), memoryview(stored)], start) != out.nbytes + CRC_BYTES:
        raise DamagedShardError(path, f"this shard is cut short at {what}")
    if stored != crc32c(out):
        raise DamagedShardError(path, f"{what} of this shard fails its checksum")


@cache
def _blosc() -> Any:
    from numcodecs import Blosc

    return Blosc("lz4", LZ4_LEVEL, Blosc.SHUFFLE)
