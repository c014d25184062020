"""Events from a rule: runs of steps at which one number of a field passes a threshold."""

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
from wx_catalog.channels import channel_indices
from wx_catalog.errors import WxError
from wx_catalog.grids.subset import GridSubset
from wx_catalog.hashing import array_digest
from wx_catalog.times import TimeAxis

_PIECE_BYTES = 16 << 20

Mask = NDArray[np.bool_]


class Named(NamedTuple):
    first: int  # Frames of the store, both included.
    last: int
    id: str
    kind: str


def events_by_rule(
    kind: str, rule: Rule, context: BuildContext, store: Store, usable: Mask, train: Mask
) -> list[Named]:
    """An event's id is its kind and its first time, so other data never changes it."""
    try:
        (channel,) = channel_indices(store.channels, rule.channel)
        crop = GridSubset.of(store.grid, rule.region, None)
    except WxError as error:
        raise WxError(f"`events.{kind}` in wx.yaml does not fit the data. {error}") from None
    whole = crop.grid.shape == store.grid.shape
    series = (
        _from_table(store, channel, rule)
        if whole
        else _from_values(context, store, channel, crop, rule)
    )
    if np.isnan(series[train]).all():
        raise WxError(f"`events.{kind}`: {rule.channel!r} is missing all over its region. Move it.")
    limit: Any = rule.below if rule.above is None else rule.above
    if isinstance(limit, Quantile):
        limit = np.nanquantile(series[train], limit.quantile)
    passed = usable & (series < limit if rule.above is None else series > limit)
    least = seconds_in(rule.min_duration) if rule.min_duration else 0
    return [
        Named(first, last, f"{kind}-{store.times.iso(first)}", kind)
        for first, last in _runs(passed, store.times, least)
    ]


def _runs(passed: Mask, times: TimeAxis, least: int) -> list[tuple[int, int]]:
    """A gap ends a run, and each step counts for a whole step's time."""
    goes_on = passed[:-1] & passed[1:] & times.joined
    firsts = np.flatnonzero(passed & ~np.insert(goes_on, 0, False)).tolist()
    lasts = np.flatnonzero(passed & ~np.append(goes_on, False)).tolist()
    step = 3600 * times.step_hours
    return [run for run in zip(firsts, lasts, strict=True) if (run[1] + 1 - run[0]) * step >= least]


def _from_table(store: Store, channel: int, rule: Rule) -> NDArray[np.float64]:
    series = np.empty(len(store.times))
    for frames, whole in segments(store):
        rows = whole[:, channel]
        is_mean = rule.reduce == "mean"
        values = (
            rows["moments"][:, WEIGHTINGS.index("area"), MEAN] if is_mean else rows[rule.reduce]
        )
        series[frames] = np.where(rows["finite"] > 0, values, np.nan)
    return series


def _from_values(
    context: BuildContext, store: Store, channel: int, crop: GridSubset, rule: Rule
) -> NDArray[np.float64]:
    """The region's minimum, maximum and mean are read once for each month, and cached."""
    what = [store.channels[channel], store.artifact.identity["grid"], store.layout.is_packed]
    months = np.split(np.arange(len(store.times)), np.flatnonzero(np.diff(store.times.months)) + 1)
    keys = {m[0]: [what, array_digest(crop.rows, crop.columns, store.hashes[m])] for m in months}
    found = {first: context.cache.get("regions", key) for first, key in keys.items()}
    areas = store.grid.areas[crop.rows][:, crop.columns]
    reducer = _Reducer(store.artifact.path, channel, crop, areas)
    pending = [frames for frames in months if found[frames[0]] is None]
    for frames, values in context.workers.run(
        reducer, pending, Workload("Finding events", 6 * _PIECE_BYTES)
    ):
        found[frames[0]] = values.data.cast("B")
        context.cache.put("regions", keys[frames[0]], values.tobytes())
    series = np.frombuffer(b"".join(filter(None, found.values()))).reshape(-1, 3)
    return series[:, ("min", "max", "mean").index(rule.reduce)]


@dataclass(frozen=True)
class _Reducer:
    store: Path
    channel: int
    crop: GridSubset
    areas: NDArray[np.float64]

    def __call__(self, frames: NDArray[np.int64]) -> NDArray[np.float64]:
        count = max(_PIECE_BYTES // (4 * prod(self.crop.grid.shape)), 1)
        out = np.empty((len(frames), 3))
        for span in (slice(at, at + count) for at in range(0, len(frames), count)):
            values = read_stored(self.store, frames[span], [self.channel], crop=self.crop)[:, 0]
            out[span, 0], out[span, 1] = (f.reduce(values, (1, 2)) for f in (np.fmin, np.fmax))
            with np.errstate(invalid="ignore"):
                total = np.nansum(values * self.areas, (1, 2))
                out[span, 2] = total / np.where(np.isnan(values), 0, self.areas).sum((1, 2))
        return out
