"""`normalization_stats`: each channel's moments over the training split alone."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.differences import difference_moments
from wx_assets.build.moments import WEIGHTINGS, mean_and_deviation, merge
from wx_assets.build.outcome import Outcome
from wx_assets.build.table import frame_hashes, segments
from wx_assets.catalog.cache import Cache
from wx_assets.config.schema import StatsConfig
from wx_training.artifacts.index import EventIndex
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import publish
from wx_training.artifacts.stats import VALUES
from wx_training.artifacts.store import Store

ALGORITHM = 1


def build_stats(
    folder: DatasetFolder, config: StatsConfig, store: Store, index: EventIndex
) -> Outcome:
    weighting = WEIGHTINGS.index(config.weighting)

    def write(staging: Path) -> dict[str, Any]:
        values = _of_values(store, index.frames("train"), weighting)
        hashes, cache = frame_hashes(store), Cache(folder, "differences")
        changes = np.empty((len(config.strides), len(store.channels), 3))
        for at, stride in enumerate(config.strides):
            changes[at] = difference_moments(store, index, hashes, stride, cache)[:, weighting]
        values["diff_mean"], values["diff_std"] = mean_and_deviation(changes)
        np.savez(staging / VALUES, allow_pickle=False, **values)
        return {}

    identity = {
        "kind": "normalization_stats",
        "algorithm": ALGORITHM,
        "zarr_store": store.artifact.version,
        "event_index": index.artifact.version,
        "settings": config.model_dump(),
    }
    return Outcome(*publish(folder.shelf("normalization_stats"), identity, write))


def _of_values(store: Store, frames: NDArray[np.int64], weighting: int) -> dict[str, NDArray[Any]]:
    """From the table, with no read of the values."""
    chosen = np.zeros(len(store.times), bool)
    chosen[frames] = True
    parts = (rows[chosen[span]] for span, rows in segments(store))
    moments, lows, highs, counts = zip(
        *(
            (
                merge(rows["moments"][:, :, weighting]),
                rows["min"].min(0),
                rows["max"].max(0),
                rows["finite"].sum(0, np.int64),
            )
            for rows in parts
            if len(rows)
        ),
        strict=True,
    )
    mean, std = mean_and_deviation(merge(np.stack(moments)))
    return {
        "mean": mean,
        "std": std,
        "min": np.min(lows, 0).astype(np.float64),
        "max": np.max(highs, 0).astype(np.float64),
        "count": np.sum(counts, 0),
    }
