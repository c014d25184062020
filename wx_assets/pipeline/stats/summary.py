"""A mergeable summary of some frames of some channels, for statistics that need the values.

The store's table gives means, deviations and extremes. A summary holds what it cannot give: the
time mean, quantiles, changes in time, the moments of logarithms, and the counts of classes.
"""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.stats.sketch import Sketch, merge_sketches
from wx_assets.pipeline.table.moments import merge

TOPIC = "summaries"  # Of the cache.

ClassCounts = Counter[tuple[int, int]]  # The number of points for each channel and value.


@dataclass(frozen=True)
class Summary:
    """Sums, sketches and moments of some frames. The cache holds these arrays in order.

    A channel has one sketch, or after `merge_summaries` an axis of sketches, one for each part.
    """

    sums: NDArray[np.float64]  # (channel, lat, lon), over time.
    counts: NDArray[np.int32]  # (channel, lat, lon), or (channel, 1, 1) if nothing was missing.
    sketch_weights: NDArray[np.float64]  # (channel,) or (channel, part)
    sketch_points: NDArray[np.float32]  # (channel, point) or (channel, part, point)
    change_moments: NDArray[np.float64]  # (channel, stride, 3)
    log_moments: NDArray[np.float64]  # (channel, 1 + stride, 3): the logarithm, then its changes.
    classes: NDArray[np.int64]  # Rows of the store's channel, a value and its count.

    def write(self, file: BinaryIO) -> None:
        """Write its arrays, one after another."""
        for field in fields(self):
            np.save(file, getattr(self, field.name))

    @classmethod
    def read(cls, file: BinaryIO) -> "Summary":
        """Read what `write` wrote. More may follow."""
        return cls(*(np.load(file) for _ in fields(cls)))

    def encode(self) -> memoryview:
        """The summary as bytes for the cache."""
        content = io.BytesIO()
        self.write(content)
        return content.getbuffer()

    @classmethod
    def decode(cls, stored: bytes | memoryview) -> "Summary":
        """Read an entry of the cache."""
        return cls.read(io.BytesIO(stored))

    def time_mean(self) -> NDArray[np.float64]:
        """The mean at each point, (channel, lat, lon). NaN where there was never a value."""
        return self.sums / np.where(self.counts > 0, self.counts, np.nan)

    def sketches_by_channel(self) -> Iterator[list[Sketch]]:
        """Yield the sketches of each channel of a merged summary."""
        for weights, points in zip(self.sketch_weights.tolist(), self.sketch_points, strict=True):
            yield list(map(Sketch, weights, points))

    def with_sketches_merged(self) -> "Summary":
        """Make each channel's sketches in a merged summary into one, so that it can merge again."""
        weights, points = merge_by_channel(list(self.sketches_by_channel()))
        return replace(self, sketch_weights=weights, sketch_points=points)


def merge_summaries(summaries: Iterable[Summary]) -> Summary:
    """Merge summaries of the same channels at different times, overwriting their `sums`.

    Only two maps of sums are held at a time. The sketches stay apart, as each merge adds an error.
    """
    sums: Any = 0.0
    counts: Any = 0
    weights, points, change_moments, log_moments = [], [], [], []
    classes = ClassCounts()
    for summary in summaries:
        sums = np.add(sums, summary.sums, out=summary.sums)
        counts = counts + summary.counts
        weights.append(summary.sketch_weights)
        points.append(summary.sketch_points)
        change_moments.append(summary.change_moments)
        log_moments.append(summary.log_moments)
        for channel, value, count in summary.classes.tolist():
            classes[channel, value] += count
    return Summary(
        sums=sums,
        counts=counts,
        sketch_weights=np.stack(weights).T,
        sketch_points=np.stack(points).swapaxes(0, 1),
        change_moments=merge(np.stack(change_moments)),
        log_moments=merge(np.stack(log_moments)),
        classes=class_rows(classes),
    )


def merge_by_channel(
    sketches: Sequence[Sequence[Sketch]],
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Merge each channel's sketches, and return the weights and points as a summary holds them."""
    merged = [merge_sketches(of_channel) for of_channel in sketches]
    weights = np.array([sketch.weight for sketch in merged])
    points = np.array([sketch.points for sketch in merged])
    return weights, points


def class_rows(classes: ClassCounts) -> NDArray[np.int64]:
    """Turn counts of classes into the sorted rows that a summary holds."""
    rows = [[channel, value, count] for (channel, value), count in sorted(classes.items())]
    return np.array(rows, np.int64).reshape(-1, 3)
