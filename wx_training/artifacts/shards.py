"""The bytes of a shard: Zarr v3 sharding, with chunks in order and a CRC-32C after each.

Chunks have one size and no gaps, so a reader finds one by arithmetic. Zarr's index follows them.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.checksum import crc32c
from wx_training.artifacts.manifest import REBUILD
from wx_training.errors import WxError

CRC_BYTES = 4
SHARD_BYTES = 64 << 20
MOST_STEPS = 4096  # Bounds the index of a tiny grid, and what an append writes again.
LARGE_FIELD_BYTES = 128 << 10  # From here, reading one channel alone is worth a call of its own.


class DamagedShardError(WxError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}. Delete that file if it is there. {REBUILD}")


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
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.encoding)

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
        """Bytes from the start of one chunk to the next."""
        return self.dtype.itemsize * self.chunk_channels * self.height * self.width + CRC_BYTES

    def file_size(self, steps: int) -> int:
        index_bytes = 16 * self.steps * self.chunks_per_step + CRC_BYTES
        return steps * self.chunks_per_step * self.chunk_pitch + index_bytes


def shard_name(number: int) -> str:
    return f"c.{number}.0.0.0"


def write_shard(file: IO[bytes], layout: ShardLayout, values: NDArray[Any]) -> None:
    """Write `values` (time, channel, lat, lon); only a store's last shard has fewer steps."""
    chunks = values.reshape(-1, *layout.chunk_shape)
    for chunk in chunks:
        file.write(chunk.data)
        file.write(crc32c(chunk))
    absent = np.iinfo(np.uint64).max
    index = np.full((layout.steps * layout.chunks_per_step, 2), absent, "<u8")
    index[: len(chunks), 0] = np.arange(len(chunks)) * layout.chunk_pitch
    index[: len(chunks), 1] = layout.chunk_pitch
    file.write(index.tobytes() + crc32c(index))


def read_chunk(path: Path, layout: ShardLayout, chunk: int, out: NDArray[Any]) -> None:
    """Read and verify one chunk. Raises OSError for a fault that may pass."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        raise DamagedShardError(path, "this shard is missing") from None
    try:
        stored = bytearray(CRC_BYTES)
        size = os.preadv(descriptor, [out.data, stored], chunk * layout.chunk_pitch)
    finally:
        os.close(descriptor)
    if size != layout.chunk_pitch:
        raise DamagedShardError(path, f"this shard is cut short at chunk {chunk}")
    if stored != crc32c(out):
        raise DamagedShardError(path, f"chunk {chunk} of this shard fails its checksum")
