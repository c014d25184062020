"""The table that the one pass leaves: a row for each time and channel."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from wx_assets.build.moments import MOMENTS_SHAPE, WEIGHT, WEIGHTINGS, field_moments
from wx_training.artifacts.packing import pack
from wx_training.artifacts.shards import ShardLayout
from wx_training.artifacts.store import Store

ROW = np.dtype(
    [
        ("hash", "<u8"),
        ("finite", "<u4"),
        ("infinite", "<u4"),
        ("min", "<f4"),
        ("max", "<f4"),
        ("moments", "<f8", MOMENTS_SHAPE),
        # These stay zero unless the store is int16. The columns above describe the source.
        ("scale", "<f4"),
        ("offset", "<f4"),
        ("error", "<f4"),
    ]
)
_CACHE_BYTES = 1 << 20


def tabulate(
    values: NDArray[np.float32], row_weights: NDArray[np.float64], layout: ShardLayout
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rows for `values` (time, channel, lat, lon), and the values as the store encodes them."""
    fields = values.reshape(-1, *values.shape[2:])
    stored = np.empty(fields.shape, np.int16) if layout.is_packed else None
    rows = np.zeros(len(fields), ROW)
    count = max(_CACHE_BYTES // fields[0].nbytes, 1)
    for at in range(0, len(fields), count):
        span = slice(at, at + count)
        own = rows[span]
        _fill(own, fields[span], row_weights)
        if stored is not None:
            own["scale"], own["offset"], own["error"] = pack(fields[span], stored[span])
    return rows.reshape(values.shape[:2]), values if stored is None else stored


def _fill(rows: NDArray[Any], fields: NDArray[np.float32], weights: NDArray[np.float64]) -> None:
    rows["moments"] = field_moments(fields, weights)
    rows["finite"] = rows["moments"][:, WEIGHTINGS.index("none"), WEIGHT]
    if (rows["finite"] < fields[0].size).any():
        fields[np.isnan(fields)] = np.nan  # One NaN for all, so that equal values hash alike.
        rows["infinite"] = np.isinf(fields).sum((1, 2))
    flat = fields.reshape(len(fields), -1)
    rows["min"], rows["max"] = np.fmin.reduce(flat, 1), np.fmax.reduce(flat, 1)
    rows["hash"] = np.array([xxhash.xxh3_64_intdigest(field.data) for field in flat], np.uint64)


def segments(store: Store) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Each segment of a store's table, with the frames that it describes."""
    start = 0
    for rows in store.table():
        yield slice(start, start + len(rows)), rows
        start += len(rows)


def frame_hashes(store: Store) -> NDArray[np.uint64]:
    """One hash of all channels for each time."""
    per_field = (np.ascontiguousarray(rows["hash"]) for rows in store.table())
    hashes = (xxhash.xxh3_64_intdigest(frame) for segment in per_field for frame in segment)
    return np.fromiter(hashes, np.uint64, len(store.times))
