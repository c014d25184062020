"""The `climatology` artifact: at each point, a few harmonics of the year times a few of the day.

It is a least-squares fit to the training split, made when it is first asked for.
"""

from dataclasses import dataclass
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
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.locks import locked
from wx_catalog.times import DAY, TimeAxis

ALGORITHM = 1
COEFFICIENTS = "coefficients.npy"  # (channel, term, lat, lon)
_YEARLY, _DAILY = 3, 2  # The most harmonics.
_PIECE_BYTES = 16 << 20


@dataclass(frozen=True)
class Climatology:
    artifact: Artifact
    coefficients: NDArray[np.float32]

    @classmethod
    def of(
        cls, folder: DatasetFolder, store: Store, index: EventIndex, stats: Statistics
    ) -> "Climatology":
        identity = {"kind": "climatology", "algorithm": ALGORITHM, "train": index.digest("train")}
        if not (artifact := Artifact.find(folder.artifact_dir("climatology") / digest(identity))):
            with locked(folder.results.lock("climatology")):
                artifact_dir = folder.results.artifact_dir("climatology")
                try:
                    artifact, _ = publish(
                        artifact_dir, identity, lambda at: _fit(store, index, stats, at)
                    )
                except OSError as error:
                    raise WxError(
                        f"{artifact_dir}: cannot be written ({error}). Free space."
                    ) from error
        return cls(artifact, np.load(artifact.checked(COEFFICIENTS), mmap_mode="r"))

    def at(self, times: TimeAxis) -> NDArray[np.float32]:
        """(time, channel, lat, lon) in physical units."""
        terms = _terms(times, **self.artifact.details).astype(np.float32)
        channels, count, *grid = self.coefficients.shape
        flat = terms @ self.coefficients.reshape(channels, count, -1)
        return flat.swapaxes(0, 1).reshape(len(times), channels, *grid)


def _terms(times: TimeAxis, yearly: int, daily: int) -> NDArray[np.float64]:
    """(time, term). The first term is the constant."""
    of_year, of_day = (
        np.stack(
            [phase * 0 + 1, *(f(n * phase) for n in range(1, count + 1) for f in (np.cos, np.sin))],
            1,
        )
        for phase, count in (
            (2 * np.pi * times.year_progress, yearly),
            (2 * np.pi * (times.seconds % DAY) / DAY, daily),
        )
    )
    return (of_year[:, :, None] * of_day[:, None, :]).reshape(len(times), -1)


def _harmonics(times: TimeAxis) -> dict[str, int]:
    """Fewer where a part of the year or the day has no data: a fit would swing wildly there."""

    def most(progress: NDArray[np.float64], limit: int) -> int:
        seen = np.unique(progress)
        return min(int(0.501 / np.diff(seen, append=seen[0] + 1).max()), limit)

    return {
        "yearly": most(times.year_progress, _YEARLY),
        "daily": most(times.seconds % DAY / DAY, _DAILY) if times.step[1] == "seconds" else 0,
    }


def _fit(store: Store, index: EventIndex, stats: Statistics, staging: Path) -> dict[str, Any]:
    """A point that is missing at some steps counts as its time mean there."""
    frames, together = index.frames("train"), store.layout.chunk_channels
    times = TimeAxis(store.times.seconds[frames], store.times.calendar)
    harmonics, means = _harmonics(times), stats.time_mean()
    solver = np.linalg.pinv(_terms(times, **harmonics), rcond=1e-3)
    count = max(_PIECE_BYTES // (4 * together * prod(store.grid.shape)), 8)
    shape = (len(store.channels), len(solver), *store.grid.shape)
    groups = [range(at, at + together) for at in range(0, shape[0], together)]
    with (
        (staging / COEFFICIENTS).open("wb") as file,
        progress("Fitting the climatology", len(frames) * len(groups)) as advance,
    ):
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for channels in groups:
            mean, fitted = means[channels], np.zeros((shape[1], together, *shape[2:]))
            for span in (slice(at, at + count) for at in range(0, len(frames), count)):
                anomalies = np.nan_to_num(store.read(frames[span].tolist(), channels) - mean)
                fitted += np.tensordot(solver[:, span], anomalies, 1)
                advance(len(anomalies))
            fitted[0] += mean
            file.write(fitted.swapaxes(0, 1).astype(np.float32).tobytes())
    return harmonics
