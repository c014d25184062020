"""A store's table: one row for each field, with its hash, moments, extremes and coarse pattern.

The build fills it while the values are in memory anyway, so that versions, the audit and most
statistics need not read them again. It is kept in segments, which are `.npy` files that each cover
some whole shards, so that an append writes only the last one again.
"""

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
MOMENTS_SHAPE = (len(WEIGHTINGS), 3)  # Total weight, mean, and sum of squared deviations.
BLOCKS = 4  # A pattern cuts the grid into this many blocks each way.

# These describe the source's values, before any loss in the encoding.
_SOURCE_COLUMNS: list[Any] = [
    ("hash", "<u8"),
    ("moments", "<f8", MOMENTS_SHAPE),
    ("finite", "<u4"),  # This and the next count points.
    ("infinite", "<u4"),
    ("min", "<f4"),
    ("max", "<f4"),
    ("pattern", "i1", (BLOCKS, BLOCKS)),
]
STORED_HASH = "packed_hash"  # The column in which a lossy store hashes the values that it holds.

_SEGMENT_ROWS = 1 << 16
_MAX_SEGMENT_SHARDS = 1024  # An append looks at each shard of the last segment.
_NPY_PREFIX_BYTES = 10  # The magic string, version and length that come before the header's text.


def row_type(layout: ShardLayout) -> np.dtype[Any]:
    """Return the NumPy record type of one row."""
    columns = list(_SOURCE_COLUMNS)
    if layout.encoder.is_lossy:
        columns.append((STORED_HASH, "<u8"))
    columns.extend(layout.encoder.table_columns)
    return np.dtype(columns)


def field_hashes(fields: NDArray[Any]) -> NDArray[np.uint64]:
    """Return the XXH3-64 hash of each of `fields` (field, lat, lon)."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, fields), np.uint64, len(fields))


def stored_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """Return the hash of each field as the store holds it, which may be packed."""
    columns = rows.dtype.names or ()
    return rows[STORED_HASH if STORED_HASH in columns else "hash"]


def frame_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """Return one hash of all channels for each time, from `rows` (time, channel)."""
    # Each channel has its own odd factor, so that the order of the channels counts.
    factors = [xxhash.xxh3_64_intdigest(b"", channel) | 1 for channel in range(rows.shape[1])]
    return (rows["hash"] * np.array(factors, np.uint64)).sum(1, np.uint64)


def shards_in_segment(layout: ShardLayout) -> int:
    """Return how many shards one segment of a new table covers."""
    return min(max(_SEGMENT_ROWS // (layout.steps * layout.channels), 1), _MAX_SEGMENT_SHARDS)


def segment_steps(store: Store) -> int:
    """Return how many time steps one segment of this store's table covers."""
    return store.artifact.details["segment_steps"]


def segment_name(number: int) -> str:
    """Return the name of a segment's file in the store's folder."""
    return f"table-{number}.npy"


def encode_segment(rows: NDArray[Any]) -> tuple[str, memoryview]:
    """Return a segment's name in the pool, which is the hash of its bytes, and those bytes."""
    file = io.BytesIO()
    np.save(file, rows)
    content = file.getbuffer()
    return xxhash.xxh3_128_hexdigest(content), content


def decode_segment(content: bytes, name: str, layout: ShardLayout) -> NDArray[Any] | None:
    """Return a segment's rows (time, channel), or None if its bytes do not hash to `name`."""
    if xxhash.xxh3_128_hexdigest(content) != name:
        return None
    header_end = content.index(b"\n", _NPY_PREFIX_BYTES) + 1
    rows = np.frombuffer(content, row_type(layout), offset=header_end)
    return rows.reshape(-1, layout.channels)


def read_segment(store: Artifact, number: int) -> NDArray[Any]:
    """Read and verify one segment of a store's table, as rows (time, channel)."""
    name = segment_name(number)
    path = store.file(name)
    _, pool_name = store.inventory.linked[name]
    try:
        content = store.local_copy(name).read_bytes()
    except OSError as error:
        raise WxError(f"{path}: cannot be read ({error.strerror}). {REPAIR}") from error
    rows = decode_segment(content, pool_name, ShardLayout.from_record(store.details["layout"]))
    if rows is None:
        raise WxError(f"{path}: fails its checksum. {REPAIR}")
    return rows


def segments(store: Store) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield each segment of a store's table: the frames it covers, and its rows (time, channel)."""
    for number, start in enumerate(range(0, len(store.times), segment_steps(store))):
        rows = read_segment(store.artifact, number)
        yield slice(start, start + len(rows)), rows


def rows_at(store: Store, frames: NDArray[np.int64]) -> NDArray[Any]:
    """Return the rows (frame, channel) of some frames."""
    segment_numbers, steps_in_segment = np.divmod(frames, segment_steps(store))
    rows = np.empty((len(frames), len(store.channels)), row_type(store.layout))
    for number in set(segment_numbers.tolist()):
        in_segment = segment_numbers == number
        rows[in_segment] = _recent_segment(store, number)[steps_in_segment[in_segment]]
    return rows


@lru_cache(2)
def _recent_segment(store: Store, number: int) -> NDArray[Any]:
    return read_segment(store.artifact, number)
