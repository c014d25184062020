"""Events from a rule, such as "the lowest pressure in this region is below 960 hPa".

A rule reduces each field of one channel to a number: its minimum, maximum or mean. An event is a
run of steps at which that number passes a threshold.
"""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.dates import seconds_in
from wx_assets.config.events import Quantile, Rule
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.reading import read_stored
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.table.moments import MEAN
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import WEIGHTINGS, segments
from wx_catalog.channels import single_channel_index
from wx_catalog.errors import WxError
from wx_catalog.grids.subset import GridSubset
from wx_catalog.hashing import array_digest
from wx_catalog.times import TimeAxis

_READ_BYTES = 16 << 20  # Of fields, at a time.
_REDUCTIONS = ("min", "max", "mean")  # The columns that the cache holds for a region.

Mask = NDArray[np.bool_]  # One flag for each frame.


class NamedEvent(NamedTuple):
    """An event from a rule or from a file. The index's version hashes these fields in order."""

    first: int  # Frames of the store, both included.
    last: int
    id: str
    kind: str


def events_by_rule(
    kind: str, rule: Rule, context: BuildContext, store: Store, usable: Mask, train: Mask
) -> tuple[list[NamedEvent], list[str]]:
    """Find the events of one rule among the `usable` frames. Also returns warnings for the user.

    A threshold that is a quantile comes from the `train` frames alone. An event's id is its kind
    and its first time, so other data never changes it.
    """
    try:
        channel = single_channel_index(store.channels, rule.channel)
        region = GridSubset.of(store.grid, rule.region, None)
    except WxError as error:
        raise WxError(f"`events.{kind}` in wx.yaml does not fit the data. {error}") from None
    series = _reduce_fields(context, store, channel, region, rule.reduce)
    if np.isnan(series[train]).all():
        raise WxError(f"`events.{kind}`: {rule.channel!r} is missing all over its region. Move it.")
    threshold: Any = rule.below if rule.above is None else rule.above
    if isinstance(threshold, Quantile):
        threshold = np.nanquantile(series[train], threshold.quantile)
    passes = series < threshold if rule.above is None else series > threshold

    least_seconds = seconds_in(rule.min_duration) if rule.min_duration else 0
    step_seconds = 3600 * store.times.step_hours
    events = []
    runs = _unbroken_runs(usable & passes, store.times)
    for first, last in runs:
        duration = (last + 1 - first) * step_seconds  # Each step counts for a whole step's time.
        if duration >= least_seconds:
            events.append(NamedEvent(first, last, f"{kind}-{store.times.iso(first)}", kind))

    notes = _notes_on_region(kind, rule, region, store)
    if 0 < least_seconds <= step_seconds:
        notes.append(
            f"`events.{kind}.min_duration` drops nothing, as one step already lasts "
            f"{store.times.duration()}. Raise it, or remove it."
        )
    values = series[usable & ~np.isnan(series)]
    comparison = (
        f"the {rule.reduce} of {rule.channel!r} runs from {values.min():g} to {values.max():g}, "
        f"and the threshold is {threshold:g}. Check it, and its units, in wx.yaml."
    )
    if not runs:
        notes.append(f"No event of the kind {kind!r} was found: {comparison}")
    elif not events:
        longest = max(last + 1 - first for first, last in runs)
        notes.append(
            f"No event of the kind {kind!r} was found: the longest lasts "
            f"{store.times.duration(longest)}, and `min_duration` is {rule.min_duration}. Lower it."
        )
    elif passes[usable & ~np.isnan(series)].all():
        notes.append(f"`events.{kind}` marks every step: {comparison}")
    return events, notes


def _notes_on_region(kind: str, rule: Rule, region: GridSubset, store: Store) -> list[str]:
    if rule.region is None:
        return []
    if any(abs(lat) > 90 for lat in rule.region.lat or ()):
        return [f"`events.{kind}.region` has a `lat` beyond a pole. Is it swapped with `lon`?"]
    if region.grid.shape == store.grid.shape:
        return [
            f"`events.{kind}.region` holds the whole grid {store.grid}. Narrow it, or remove it."
        ]
    return []


def _unbroken_runs(mask: Mask, times: TimeAxis) -> list[tuple[int, int]]:
    """The first and last frame of each run of marked frames. A gap in time ends a run."""
    continues = mask[:-1] & mask[1:] & times.joined
    firsts = np.flatnonzero(mask & ~np.insert(continues, 0, False)).tolist()
    lasts = np.flatnonzero(mask & ~np.append(continues, False)).tolist()
    return list(zip(firsts, lasts, strict=True))


def _reduce_fields(
    context: BuildContext, store: Store, channel: int, region: GridSubset, reduction: str
) -> NDArray[np.float64]:
    """The rule's number for each frame, or NaN where its region has no values."""
    if region.grid.shape == store.grid.shape:
        return _reduce_whole_grid(store, channel, reduction)
    return _reduce_region(context, store, channel, region)[:, _REDUCTIONS.index(reduction)]


def _reduce_whole_grid(store: Store, channel: int, reduction: str) -> NDArray[np.float64]:
    """The store's table has these numbers already, so no field is read."""
    series = np.empty(len(store.times))
    for frames, all_rows in segments(store):
        rows = all_rows[:, channel]
        if reduction == "mean":
            values = rows["moments"][:, WEIGHTINGS.index("area"), MEAN]
        else:
            values = rows[reduction]
        series[frames] = np.where(rows["finite"] > 0, values, np.nan)
    return series


def _reduce_region(
    context: BuildContext, store: Store, channel: int, region: GridSubset
) -> NDArray[np.float64]:
    """All `_REDUCTIONS` of a region, as (frame, reduction). Each month is read once, and cached."""
    subject = [
        store.channels[channel],
        store.artifact.identity["grid"],
        store.layout.encoder.is_lossy,
    ]

    def cache_key(frames: NDArray[np.int64]) -> list[Any]:
        return [subject, array_digest(region.rows, region.columns, store.hashes[frames])]

    reduced = np.empty((len(store.times), len(_REDUCTIONS)))
    month_starts = np.flatnonzero(np.diff(store.times.months)) + 1
    unread_months = []
    for frames in np.split(np.arange(len(store.times)), month_starts):
        cached = context.cache.get("regions", cache_key(frames))
        if cached is None:
            unread_months.append(frames)
        else:
            reduced[frames] = np.frombuffer(cached).reshape(len(frames), -1)

    areas = store.grid.areas[region.rows][:, region.columns]
    reducer = _RegionReducer(store.artifact.path, channel, region, areas)
    load = Workload("Finding events", 6 * _READ_BYTES)
    for frames, values in context.workers.run(reducer, unread_months, load):
        reduced[frames] = values
        context.cache.put("regions", cache_key(frames), values.tobytes())
    return reduced


@dataclass(frozen=True)
class _RegionReducer:
    """The task that reads a region at some frames, and returns (frame, reduction)."""

    store: Path
    channel: int
    region: GridSubset
    areas: NDArray[np.float64]  # Of the region's cells.

    def __call__(self, frames: NDArray[np.int64]) -> NDArray[np.float64]:
        count = max(_READ_BYTES // (4 * prod(self.region.grid.shape)), 1)
        starts = range(0, len(frames), count)
        return np.concatenate([self._reduce(frames[start : start + count]) for start in starts])

    def _reduce(self, frames: NDArray[np.int64]) -> NDArray[np.float64]:
        fields = read_stored(self.store, frames, [self.channel], crop=self.region)[:, 0]
        grid_axes = (1, 2)
        minimum = np.fmin.reduce(fields, grid_axes)
        maximum = np.fmax.reduce(fields, grid_axes)
        with np.errstate(invalid="ignore"):
            area_with_values = np.where(np.isnan(fields), 0, self.areas).sum(grid_axes)
            mean = np.nansum(fields * self.areas, grid_axes) / area_with_values
        return np.stack([minimum, maximum, mean], axis=1, dtype=np.float64)
