"""The `climatology` artifact: the mean state for each time of year and of day.

At each point it is a least-squares fit to the training split, made when it is first asked for. The
terms of the fit are the products of a few harmonics of the year with a few of the day.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.hashing import digest
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.locks import locked
from wx_catalog.times import DAY, TimeAxis

ALGORITHM = 1  # Part of the version. Raise it if the same data would give another fit.
COEFFICIENTS = "coefficients.npy"  # float32 (channel, term, lat, lon)
_MAX_YEARLY_HARMONICS = 3
_MAX_DAILY_HARMONICS = 2
_READ_BYTES = 16 << 20  # About how much of the store is in memory at once.


@dataclass(frozen=True)
class Climatology:
    """A fitted climatology, with its coefficients mapped from the disk."""

    artifact: Artifact
    coefficients: NDArray[np.float32]

    @classmethod
    def of(
        cls, folder: DatasetFolder, store: Store, index: EventIndex, stats: Statistics
    ) -> "Climatology":
        """Open the climatology of this training split, and first fit it if nobody has."""
        identity = climatology_identity(index.digest("train"))
        version = digest(identity)
        artifact = folder.results.find("climatology", version)
        artifact = artifact or folder.find("climatology", version)
        if artifact is None:
            write = partial(_write_fit, store, index, stats)
            artifact_dir = folder.results.artifact_dir("climatology")
            with explaining_write_faults(artifact_dir), locked(folder.results.lock("climatology")):
                artifact, _ = publish(artifact_dir, identity, write)
        return cls(artifact, np.load(artifact.verified_path(COEFFICIENTS), mmap_mode="r"))

    def at(self, times: TimeAxis) -> NDArray[np.float32]:
        """The climatology at these times, as (time, channel, lat, lon) in physical units."""
        harmonics = self.artifact.details
        terms = _terms(times, harmonics["yearly"], harmonics["daily"]).astype(np.float32)
        channel_count, term_count, *grid_shape = self.coefficients.shape
        by_channel = terms @ self.coefficients.reshape(channel_count, term_count, -1)
        return by_channel.swapaxes(0, 1).reshape(len(times), channel_count, *grid_shape)


def climatology_identity(train_digest: str) -> dict[str, Any]:
    """What the version hashes of the climatology of a training split."""
    return {"kind": "climatology", "algorithm": ALGORITHM, "train": train_digest}


def _terms(times: TimeAxis, yearly: int, daily: int) -> NDArray[np.float64]:
    """The fit's terms, (time, term), for so many harmonics. The first term is the constant."""
    of_year = _fourier_basis(2 * np.pi * times.year_progress, yearly)
    of_day = _fourier_basis(2 * np.pi * (times.seconds % DAY) / DAY, daily)
    products = of_year[:, :, None] * of_day[:, None, :]
    return products.reshape(len(times), prod(products.shape[1:]))


def _fourier_basis(phase: NDArray[np.float64], harmonics: int) -> NDArray[np.float64]:
    """Columns of 1, and then of the cosine and the sine of each multiple of the phase."""
    columns = [np.ones_like(phase)]
    for multiple in range(1, harmonics + 1):
        columns.append(np.cos(multiple * phase))
        columns.append(np.sin(multiple * phase))
    return np.stack(columns, axis=1)


def _resolved_harmonics(fractions: NDArray[np.float64], most: int) -> int:
    """How many harmonics can be fitted to samples at these fractions of a year or a day.

    No gap may be longer than half of a wave, because the fit would swing wildly there.
    """
    sampled = np.unique(fractions)
    longest_gap = np.diff(sampled, append=sampled[0] + 1).max()
    return min(int(0.501 / longest_gap), most)


def _write_fit(store: Store, index: EventIndex, stats: Statistics, staging: Path) -> dict[str, Any]:
    """Write the coefficients into `staging`, and return the numbers of harmonics."""
    frames = index.frames("train")
    times = TimeAxis(store.times.seconds[frames], store.times.calendar)
    yearly = _resolved_harmonics(times.year_progress, _MAX_YEARLY_HARMONICS)
    daily = 0
    _, step_unit = times.step
    if step_unit == "seconds":
        daily = _resolved_harmonics(times.seconds % DAY / DAY, _MAX_DAILY_HARMONICS)
    time_mean = stats.time_mean()
    pseudoinverse = np.linalg.pinv(_terms(times, yearly, daily), rcond=1e-3)

    # Channels that share a chunk are fitted together, so that each chunk is read once.
    per_chunk = store.layout.chunk_channels
    groups = [range(first, first + per_chunk) for first in range(0, len(store.channels), per_chunk)]
    shape = (len(store.channels), len(pseudoinverse), *store.grid.shape)
    with (
        (staging / COEFFICIENTS).open("wb") as file,
        progress("Fitting the climatology", len(frames) * len(groups)) as advance,
    ):
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for channels in groups:
            fitted = _fit(store, frames, channels, time_mean[channels], pseudoinverse, advance)
            file.write(fitted.swapaxes(0, 1).astype(np.float32).tobytes())
    return {"yearly": yearly, "daily": daily}


def _fit(
    store: Store,
    frames: NDArray[np.int64],
    channels: range,
    time_mean: NDArray[np.float64],
    pseudoinverse: NDArray[np.floating],
    advance: Callable[[int], None],
) -> NDArray[np.float64]:
    """The coefficients of some channels, (term, channel, lat, lon), from a few frames at a time.

    A point that is missing at some steps counts as its time mean there.
    """
    frames_per_read = max(_READ_BYTES // (4 * len(channels) * prod(store.grid.shape)), 8)
    coefficients = np.zeros((len(pseudoinverse), len(channels), *store.grid.shape))
    for start in range(0, len(frames), frames_per_read):
        span = slice(start, start + frames_per_read)
        anomalies = np.nan_to_num(store.read(frames[span].tolist(), channels) - time_mean)
        coefficients += np.tensordot(pseudoinverse[:, span], anomalies, 1)
        advance(len(anomalies))
    coefficients[0] += time_mean
    return coefficients
