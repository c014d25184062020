"""`paired`: other datasets, which a stream reads at the times of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.errors import WxError
from wx_catalog.hashing import array_digest
from wx_catalog.times import TimeAxis


class PairedDataset:
    """Another dataset, lined up with the time axis of a stream's own.

    Attributes:
        store: Its values.
        normalizer: Its own, or with `normalize=False` the identity.
        frames: For each frame of the stream's dataset, its own at that time. -1 where it has none
            in any split, as at a blank step.
    """

    def __init__(self, name: str, ds: Dataset, times: TimeAxis, *, normalize: bool) -> None:
        artifacts = artifacts_of(ds)
        self.store = store = artifacts.store
        if store.times.calendar != times.calendar:
            raise WxError(
                f"`paired[{name!r}]` has the calendar {store.times.calendar!r}, but the stream's "
                f"dataset has {times.calendar!r}. Pair datasets of one calendar."
            )
        store.artifact.check_present()
        identity = Normalizer.identity(len(store.channels))
        self.normalizer = artifacts.stats.normalizer if normalize else identity

        usable = np.concatenate([artifacts.index.frames(split) for split in ds.splits])
        _, theirs, ours = np.intersect1d(
            store.times.seconds[usable], times.seconds, assume_unique=True, return_indices=True
        )
        self.frames: NDArray[np.int64] = np.full(len(times), -1, np.int64)
        self.frames[ours] = usable[theirs]

    def identity(self, used_frames: NDArray[np.int64]) -> list[Any]:
        """All that decides its values in a stream that reads these frames of its own dataset."""
        store = self.store
        values = array_digest(store.hashes[self.frames[used_frames]])
        return [values, store.grid.digest, list(store.channels), store.layout.encoder.is_lossy]


def pair_datasets(paired: Any, times: TimeAxis, *, normalize: bool) -> dict[str, PairedDataset]:
    """Check the keyword `paired`, and line its datasets up with a time axis, in order of name."""
    if paired is None:
        return {}
    if not isinstance(paired, Mapping) or not all(isinstance(name, str) for name in paired):
        raise WxError('`paired` must map names to datasets, as in `paired={"coarse": other}`.')
    datasets = {}
    for name, ds in sorted(paired.items()):
        if not isinstance(ds, Dataset):
            raise WxError(
                f"`paired[{name!r}]` must be the result of `open_dataset`, not a "
                f"{type(ds).__name__}."
            )
        datasets[name] = PairedDataset(name, ds, times, normalize=normalize)
    return datasets
