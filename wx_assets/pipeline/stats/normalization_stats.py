"""The stage `normalization_stats`: statistics of the training split, and each channel's scaling.

Means, deviations and extremes come from the store's table, without reading a field. The time mean,
quantiles and changes in time need the values, and come from cached summaries (`blocks.py`).
Borrowed statistics then replace measured ones, and `scaling.py` gives the offsets and scales.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import STATS
from wx_assets.pipeline.stats.blocks import TrainingBlocks
from wx_assets.pipeline.stats.borrowed import Arrays, BorrowedStatistics
from wx_assets.pipeline.stats.measures import Measures
from wx_assets.pipeline.stats.scaling import (
    choose_methods,
    offsets_and_scales,
    stride_warnings,
    with_classes,
)
from wx_assets.pipeline.stats.sketch import quantiles_of
from wx_assets.pipeline.table.moments import mean_and_deviation, merge
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.statistics import TIME_MEAN, VALUES
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import WEIGHTINGS, segments
from wx_catalog.hashing import digest

_FRAMES_MERGED_AT_ONCE = 1024


class _FromSummaries(NamedTuple):
    """What the summaries of all channels give, besides the time mean."""

    quantiles: NDArray[np.float32]  # (quantile, channel)
    change_moments: NDArray[np.float64]  # This and the others are as in a `Summary`.
    log_moments: NDArray[np.float64]
    classes: NDArray[np.int64]


def build_stats(
    context: BuildContext,
    config: StatsConfig,
    store: Store,
    origins: Origins,
    index: EventIndex,
    borrowed: BorrowedStatistics,
) -> StageResult:
    """Make the statistics of a store's training split, or find them."""
    # Only the training split's own data counts, so a change to another split keeps this version.
    identity = {
        "kind": "normalization_stats",
        "algorithm": STATS,
        "train": index.digest("train"),
        "units": origins.units,
        "settings": config.identity(),
        "borrowed": borrowed.identity,
    }
    artifact_dir = context.folder.artifact_dir("normalization_stats")
    of_settings = borrowed.notes + stride_warnings(config, index)
    existing = Artifact.find(artifact_dir / digest(identity))
    if existing:
        return StageResult(existing, reused=True, warnings=of_settings + existing.details["notes"])

    from_table = _table_statistics(store, index.frames("train"), config.weighting)
    notes = borrowed.misfit_warnings(from_table["mean"], store.channels)
    methods = choose_methods(config, store.channels, from_table["std"], borrowed.methods)
    measures = Measures.of(config, methods, store.layout, store.grid)
    blocks = TrainingBlocks(context.cache, store, index, measures)
    bytes_read = blocks.summarize_missing(context.workers)

    def write(staging: Path) -> dict[str, Any]:
        from_summaries = _merge_and_write_time_mean(blocks, store, staging / TIME_MEAN)
        statistics = borrowed.override(_measured_statistics(from_table, from_summaries))
        scaling = offsets_and_scales(methods, statistics, from_summaries.log_moments)
        np.savez(staging / VALUES, allow_pickle=False, **borrowed.override(statistics | scaling))
        return {
            "train": index.artifact.details["splits"]["train"],
            "methods": with_classes(methods, from_summaries.classes),
            "notes": notes,
        }

    artifact, reused = publish(artifact_dir, identity, write)
    blocks.mark_in_use()
    context.cache.keep_for(artifact)
    return StageResult(artifact, reused, store_bytes_read=bytes_read, warnings=of_settings + notes)


def _table_statistics(store: Store, frames: NDArray[np.int64], weighting: str) -> Arrays:
    """Each channel's mean, deviation, extremes and count of points at these frames.

    Moments are merged in groups that count from the split's own start, so that no bit depends on
    where the table's segments begin.
    """
    in_split = np.zeros(len(store.times), bool)
    in_split[frames] = True
    merged, minima, maxima, counts = [], [], [], []
    unmerged = np.empty((0, len(store.channels), 3))
    for span, rows in segments(store):
        chosen = slice(None) if in_split[span].all() else in_split[span]  # A slice copies nothing.
        moments = rows["moments"][chosen, :, WEIGHTINGS.index(weighting)]
        unmerged = np.concatenate([unmerged, moments])
        while len(unmerged) >= _FRAMES_MERGED_AT_ONCE:
            merged.append(merge(unmerged[:_FRAMES_MERGED_AT_ONCE]))
            unmerged = unmerged[_FRAMES_MERGED_AT_ONCE:]
        minima.append(rows["min"][chosen].min(0, initial=np.inf))
        maxima.append(rows["max"][chosen].max(0, initial=-np.inf))
        counts.append(rows["finite"][chosen].sum(0, np.int64))
    if len(unmerged):
        merged.append(merge(unmerged))
    mean, std = mean_and_deviation(merge(np.stack(merged)))
    return {
        "mean": mean,
        "std": std,
        "min": np.min(minima, 0).astype(np.float64),
        "max": np.max(maxima, 0).astype(np.float64),
        "count": np.sum(counts, 0),
    }


def _merge_and_write_time_mean(blocks: TrainingBlocks, store: Store, path: Path) -> _FromSummaries:
    """Go through the summaries a group of channels at a time, as all their maps may not fit memory.

    The time mean goes to `path` as one `.npy` array (channel, lat, lon). The rest is returned.
    """
    quantiles, change_moments, log_moments, classes = [], [], [], []
    with path.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": store.shape[1:]}
        np.lib.format.write_array_header_1_0(file, header)
        for summary in blocks.summaries():
            file.write(summary.time_mean().data)
            quantiles += [quantiles_of(sketches) for sketches in summary.sketches_by_channel()]
            change_moments.append(summary.change_moments)
            log_moments.append(summary.log_moments)
            classes.append(summary.classes)
    return _FromSummaries(
        np.transpose(quantiles),
        np.concatenate(change_moments),
        np.concatenate(log_moments),
        np.concatenate(classes),
    )


def _measured_statistics(from_table: Arrays, from_summaries: _FromSummaries) -> Arrays:
    # The sketches only estimate the quantiles, while the table knows the extremes exactly.
    quantiles = np.clip(from_summaries.quantiles, from_table["min"], from_table["max"])
    quantiles[0] = from_table["min"]
    quantiles[-1] = from_table["max"]
    diff_mean, diff_std = mean_and_deviation(from_summaries.change_moments.swapaxes(0, 1))
    return from_table | {"diff_mean": diff_mean, "diff_std": diff_std, "quantiles": quantiles}
