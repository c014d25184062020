"""The table that the one pass leaves: a row for each time and channel, kept in segments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.table.moments import WEIGHT, fill_moments
from wx_assets.pipeline.table.patterns import fill_patterns
from wx_catalog.artifacts.table import WEIGHTINGS, field_hashes, row_type
from wx_catalog.frames.packing import pack
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.grid import in_runs

_CACHE_BYTES = 2 << 20


def tabulate(
    values: NDArray[np.float32], weights: NDArray[np.float64], layout: ShardLayout
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rows for `values` (time, channel, lat, lon), and the values as the store encodes them."""
    fields = values.reshape(-1, *values.shape[2:])
    stored: Any = np.empty(fields.shape, np.int16) if layout.is_packed else fields
    rows = np.zeros(len(fields), row_type(layout))
    count = max(_CACHE_BYTES // fields[0].nbytes, 1)
    for span in (slice(at, at + count) for at in range(0, len(fields), count)):
        own = rows[span]
        _fill(own, fields[span], weights)
        if layout.is_packed:
            own["scale"], own["offset"], own["error"] = pack(fields[span], stored[span])
            own["packed_hash"] = field_hashes(stored[span])
    return rows.reshape(values.shape[:2]), stored.reshape(values.shape)


def _fill(rows: NDArray[Any], fields: NDArray[np.float32], weights: NDArray[np.float64]) -> None:
    moments = rows["moments"]
    fill_moments(in_runs(fields, weights), weights.ravel(), moments)
    plain = moments[:, WEIGHTINGS.index("none")]
    fill_patterns(fields, plain, rows["pattern"])
    rows["finite"] = plain[:, WEIGHT]
    if rows["finite"].min() < fields[0].size:
        fields[np.isnan(fields)] = np.nan  # One NaN for all, so that equal values hash alike.
        rows["infinite"] = np.isinf(fields).sum((1, 2))
    flat = fields.reshape(len(fields), -1)
    rows["min"], rows["max"] = np.fmin.reduce(flat, 1), np.fmax.reduce(flat, 1)
    rows["hash"] = field_hashes(fields)
