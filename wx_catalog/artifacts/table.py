"""The table of a store: a row of hashes and moments for each time and channel."""

import io
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import REPAIR, WxError
from wx_catalog.frames.shards import ShardLayout

WEIGHTINGS = ("none", "area")


MOMENTS_SHAPE = (len(WEIGHTINGS), 3)


BLOCKS = 4


_OF_SOURCE: list[Any] = [
    ("hash", "<u8"),
    ("moments", "<f8", MOMENTS_SHAPE),
    ("finite", "<u4"),
    ("infinite", "<u4"),
    ("min", "<f4"),
    ("max", "<f4"),
    ("pattern", "i1", (BLOCKS, BLOCKS)),
]


_OF_PACKING = [("packed_hash", "<u8"), ("scale", "<f4"), ("offset", "<f4"), ("error", "<f8")]


_SEGMENT_ROWS = 1 << 16


def row_type(layout: ShardLayout) -> np.dtype[Any]:
    return np.dtype(_OF_SOURCE + _OF_PACKING * layout.is_packed)


def field_hashes(fields: NDArray[Any]) -> NDArray[np.uint64]:
    """The XXH3-64 of each of (field, lat, lon)."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, fields), np.uint64, len(fields))


def stored_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """Of each field as the store holds it."""
    return rows["packed_hash" if "packed_hash" in (rows.dtype.names or ()) else "hash"]


def frame_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """One hash of all channels for each time. Odd factors make the channels' order count."""
    places = range(rows.shape[1])
    factors = np.array([xxhash.xxh3_64_intdigest(b"", at) | 1 for at in places], np.uint64)
    return (rows["hash"] * factors).sum(1, np.uint64)


def shards_in_segment(layout: ShardLayout) -> int:
    return max(_SEGMENT_ROWS // (layout.steps * layout.channels), 1)


def segment_name(number: int) -> str:
    return f"table-{number}.npy"


def encode_segment(rows: NDArray[Any]) -> tuple[str, memoryview]:
    """Its name in the pool, and its bytes."""
    np.save(content := io.BytesIO(), rows)
    return xxhash.xxh3_128_hexdigest(content.getbuffer()), content.getbuffer()


def decode_segment(content: bytes, name: str, layout: ShardLayout) -> NDArray[Any] | None:
    """None if it is damaged."""
    if xxhash.xxh3_128_hexdigest(content) != name:
        return None
    rows = np.frombuffer(content, row_type(layout), offset=content.index(b"\n", 10) + 1)
    return rows.reshape(-1, layout.channels)


def read_segment(store: Artifact, number: int) -> NDArray[Any]:
    path = store.path / segment_name(number)
    _, name = store.inventory.linked[path.name]
    try:
        rows = decode_segment(path.read_bytes(), name, ShardLayout(**store.details["layout"]))
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}). {REPAIR}") from error
    if rows is None:
        raise WxError(f"{path}: fails its checksum. {REPAIR}")
    return rows


def segment_steps(store: Store) -> int:
    return store.artifact.details["segment_steps"]


def segments(store: Store) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Each segment of a store's table, as rows (time, channel), with the frames it describes."""
    for number, start in enumerate(range(0, len(store.times), segment_steps(store))):
        rows = read_segment(store.artifact, number)
        yield slice(start, start + len(rows)), rows


def rows_at(store: Store, frames: NDArray[np.int64]) -> NDArray[Any]:
    numbers, places = np.divmod(frames, segment_steps(store))
    rows = np.empty((len(frames), len(store.channels)), row_type(store.layout))
    for number in set(numbers.tolist()):
        rows[numbers == number] = _recent_segment(store, number)[places[numbers == number]]
    return rows


@lru_cache(2)
def _recent_segment(store: Store, number: int) -> NDArray[Any]:
    return read_segment(store.artifact, number)
