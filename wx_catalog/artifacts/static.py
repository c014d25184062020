"""Statistics of the static fields, such as orography, and those fields normalized.

They follow from the stored fields and the grid alone, so they are no part of any version.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import safe_divisor
from wx_catalog.grids.grid import Grid

if TYPE_CHECKING:
    import xarray as xr

Field = NDArray[np.float32]


class StaticSummary(NamedTuple):
    """One field's statistics over the points that have a value. They are NaN if none has."""

    mean: float  # Weighted by area, as is `std`.
    std: float
    min: float
    max: float


def summarize_static(field: Field, grid: Grid) -> StaticSummary:
    """The statistics of a field in the grid's `shape` or `field_shape`."""
    values = field.astype(np.float64).ravel()
    has_value = np.isfinite(values)
    if not has_value.any():
        return StaticSummary(np.nan, np.nan, np.nan, np.nan)
    values, areas = values[has_value], grid.areas.ravel()[has_value]
    lowest, highest = float(values.min()), float(values.max())
    if lowest == highest:  # Rounding would leave a deviation, which is then divided by.
        return StaticSummary(lowest, 0.0, lowest, highest)
    mean = float(np.average(values, weights=areas))
    variance = np.average((values - mean) ** 2, weights=areas)
    return StaticSummary(mean, float(np.sqrt(variance)), lowest, highest)


def normalize_static(field: Field, grid: Grid) -> Field:
    """A field with mean 0 and deviation 1 by area. A constant one becomes 0, and NaN stays NaN."""
    summary = summarize_static(field, grid)
    anomalies = field.astype(np.float64) - summary.mean
    return (anomalies / safe_divisor(summary.std)).astype(np.float32)


def static_statistics(fields: Mapping[str, Field], grid: Grid) -> "xr.Dataset":
    """The fields' statistics, as `Dataset.static_stats` gives them."""
    import xarray as xr

    summaries = [summarize_static(field, grid) for field in fields.values()]
    variables = {
        name: ("static_field", np.array([getattr(summary, name) for summary in summaries]))
        for name in StaticSummary._fields
    }
    return xr.Dataset(variables, coords={"static_field": list(fields)})
