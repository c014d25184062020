"""`normalization_stats`: statistics of the training split alone, and each channel's scaling."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.execution.revisions import STATS
from wx_assets.pipeline.stats.blocks import Blocks
from wx_assets.pipeline.stats.borrowed import Borrowed
from wx_assets.pipeline.stats.scaling import choose_methods, scaling, with_classes
from wx_assets.pipeline.stats.sketch import LEVELS, merge_sketches
from wx_assets.pipeline.stats.summary import Measurer
from wx_assets.pipeline.table.moments import mean_and_deviation, merge
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.statistics import TIME_MEAN, VALUES
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import WEIGHTINGS, segments

_MERGED_AT_ONCE = 1024
_FAR = 5  # Deviations between a borrowed mean and the data's own that are worth a warning.

Arrays = dict[str, NDArray[Any]]


def build_stats(
    context: BuildContext,
    config: StatsConfig,
    store: Store,
    origins: Origins,
    index: EventIndex,
    borrowed: Borrowed,
) -> StageResult:
    read = []

    def write(staging: Path) -> dict[str, Any]:
        values = _from_table(store, index.frames("train"), WEIGHTINGS.index(config.weighting))
        notes = _far_from(borrowed, values, store.channels)
        methods = choose_methods(config, store.channels, values["std"], borrowed.methods)
        blocks = Blocks(context, store, index, _measurer(config, store, methods), config.weighting)
        measured = _from_values(blocks, store, values, staging)
        blocks.keep()
        read.append(blocks.bytes_read)
        methods = with_classes(methods, measured.pop("classes"))
        logs = measured.pop("logs")
        values = _overlaid(values | measured, borrowed.values)
        values = _overlaid(values | scaling(methods, values, logs), borrowed.values)
        np.savez(staging / VALUES, allow_pickle=False, **values)
        return {
            "train": index.artifact.details["splits"]["train"],
            "methods": methods,
            "notes": notes,
        }

    # Only the training split's own data counts, so a change to another split keeps this version.
    identity = {
        "kind": "normalization_stats",
        "algorithm": STATS,
        "train": index.digest("train"),
        "units": origins.units,
        "settings": config.model_dump(include={"weighting", "strides", "normalize"}),
        "borrowed": borrowed.identity,
    }
    artifact, reused = publish(context.folder.artifact_dir("normalization_stats"), identity, write)
    if not reused:
        context.cache.keep_for(artifact)
    notes = borrowed.notes + artifact.details["notes"]
    return StageResult(artifact, reused, store_bytes_read=sum(read), warnings=notes)


def _measurer(config: StatsConfig, store: Store, methods: list[dict[str, Any]]) -> Measurer:
    by_area = config.weighting == "area"
    return Measurer(
        store.artifact.path,
        store.grid.weights.ravel() if by_area else np.ones(store.grid.shape[0]),
        config.strides,
        {at: how["epsilon"] for at, how in enumerate(methods) if how["method"] == "log"},
        [at for at, how in enumerate(methods) if how["method"] == "categorical"],
    )


def _from_table(store: Store, frames: NDArray[np.int64], weighting: int) -> Arrays:
    """Merged from the split's own start, so that no bit depends on where segments begin."""
    chosen = np.zeros(len(store.times), bool)
    chosen[frames] = True
    moments, lows, highs, counts = [], [], [], []
    waiting = np.empty((0, len(store.channels), 3))
    for span, rows in segments(store):
        own = slice(None) if chosen[span].all() else chosen[span]
        waiting = np.concatenate([waiting, rows["moments"][own, :, weighting]])
        while len(waiting) >= _MERGED_AT_ONCE:
            moments.append(merge(waiting[:_MERGED_AT_ONCE]))
            waiting = waiting[_MERGED_AT_ONCE:]
        lows.append(rows["min"][own].min(0, initial=np.inf))
        highs.append(rows["max"][own].max(0, initial=-np.inf))
        counts.append(rows["finite"][own].sum(0, np.int64))
    moments += [merge(waiting)] if len(waiting) else []
    mean, std = mean_and_deviation(merge(np.stack(moments)))
    return {
        "mean": mean,
        "std": std,
        "min": np.min(lows, 0).astype(np.float64),
        "max": np.max(highs, 0).astype(np.float64),
        "count": np.sum(counts, 0),
    }


def _from_values(blocks: Blocks, store: Store, known: Arrays, staging: Path) -> Arrays:
    """Writes the time mean, a group of channels at a time."""
    quantiles, changes, logs, classes = [], [], [], []
    with (staging / TIME_MEAN).open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": store.shape[1:]}
        np.lib.format.write_array_header_1_0(file, header)
        for each in blocks.summaries():
            file.write((each.sums / np.where(each.counts > 0, each.counts, np.nan)).data)
            for years in zip(each.weights.tolist(), each.points, strict=True):
                quantiles.append(merge_sketches(list(zip(*years, strict=True)), LEVELS)[1])
            changes.append(each.changes)
            logs.append(each.logs)
            classes.append(each.classes)
    grid = np.clip(np.transpose(quantiles), known["min"], known["max"])
    grid[0], grid[-1] = known["min"], known["max"]
    diff_mean, diff_std = mean_and_deviation(np.concatenate(changes).swapaxes(0, 1))
    return {
        "diff_mean": diff_mean,
        "diff_std": diff_std,
        "quantiles": grid,
        "logs": np.concatenate(logs),
        "classes": np.concatenate(classes),
    }


def _overlaid(own: Arrays, borrowed: Arrays) -> Arrays:
    taken = {name: values for name, values in borrowed.items() if name in own}
    return own | {name: np.where(np.isnan(v), own[name], v) for name, v in taken.items()}


def _far_from(borrowed: Borrowed, own: Arrays, channels: tuple[str, ...]) -> list[str]:
    if not borrowed.values:
        return []
    mean, std = borrowed.values["mean"], borrowed.values["std"]
    return [
        f"The borrowed statistics give {channels[at]!r} a mean of {mean[at]:.6g} and a deviation "
        f"of {std[at]:.6g}, but its own mean is {own['mean'][at]:.6g}. Check their order and units."
        for at in np.flatnonzero(np.abs(mean - own["mean"]) > _FAR * std)
    ]
