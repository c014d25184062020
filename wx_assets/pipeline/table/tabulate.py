"""Measuring a shard's fields for the store's table, and converting them to stored values.

Both happen in one pass, a few fields at a time, while those are in the processor's cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table.lattices import find_lattices
from wx_assets.pipeline.table.moments import WEIGHT, fill_moments
from wx_assets.pipeline.table.patterns import fill_patterns
from wx_assets.pipeline.table.point_moments import fill_point_moments
from wx_catalog.artifacts.table import STORED_HASH, WEIGHTINGS, field_hashes, row_type
from wx_catalog.frames.encodings import CompactEncoding
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.grid import group_by_weight

_CACHE_BYTES = 2 << 20


def tabulate(
    values: NDArray[np.float32],
    weights: NDArray[np.float64],
    layout: ShardLayout,
    point_rows: NDArray[np.intp] | None = None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the table's rows (time, channel) for `values`, and the values as they are stored.

    `values` is (time, channel, lat, lon), and every NaN in it is replaced by one and the same NaN.
    `weights` are the grid's area weights, and `point_rows` its `points_as_rows`.
    """
    encoding = layout.encoder
    fields = values.reshape(-1, *values.shape[2:])
    stored = fields if encoding.dtype == fields.dtype else np.empty(fields.shape, encoding.dtype)
    rows = np.zeros(len(fields), row_type(layout))
    fields_at_once = max(_CACHE_BYTES // fields[0].nbytes, 1)
    for start in range(0, len(fields), fields_at_once):
        span = slice(start, start + fields_at_once)
        _measure(fields[span], weights, point_rows, rows[span])
        encoding.to_stored(fields[span], stored[span], rows[span])
        if encoding.is_lossy:
            rows[STORED_HASH][span] = field_hashes(stored[span])
        if isinstance(encoding, CompactEncoding):
            lattices = find_lattices(fields[span])
            rows["scale"][span], rows["offset"][span], rows["base"][span] = lattices.T
    return rows.reshape(values.shape[:2]), stored.reshape(values.shape)


def _measure(
    fields: NDArray[np.float32],
    weights: NDArray[np.float64],
    point_rows: NDArray[np.intp] | None,
    rows: NDArray[Any],
) -> None:
    """Fill the columns that describe the source's values, for `fields` (field, lat, lon)."""
    moments = rows["moments"]
    if point_rows is None:
        fill_moments(group_by_weight(fields, weights), weights.ravel(), moments)
        as_rows = fields
    else:
        fill_point_moments(fields, weights.ravel(), moments)
        as_rows = fields[:, 0].take(point_rows, axis=1)
    unweighted = moments[:, WEIGHTINGS.index("none")]
    fill_patterns(as_rows, unweighted, rows["pattern"])
    rows["finite"] = unweighted[:, WEIGHT]
    if rows["finite"].min() < fields[0].size:
        fields[np.isnan(fields)] = np.nan  # One NaN for all, so that equal values hash alike.
        rows["infinite"] = np.isinf(fields).sum((1, 2))
    points = fields.reshape(len(fields), -1)
    rows["min"] = np.fmin.reduce(points, 1)
    rows["max"] = np.fmax.reduce(points, 1)
    rows["hash"] = field_hashes(fields)
