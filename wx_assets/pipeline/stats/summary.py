"""What the table cannot tell about some frames of some channels: measuring it, and merging it."""

import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.reading import open_reader, read_stored, task_memory
from wx_assets.pipeline.stats.sketch import merge_sketches, sketch
from wx_assets.pipeline.table.moments import change_moments, merge
from wx_catalog.artifacts.normalizer import Logarithm
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import in_runs
from wx_catalog.runtime.compiled import compiled

PIECE_BYTES = 32 << 20
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Summary:
    """Each array has the channel first."""

    sums: NDArray[np.float64]  # (lat, lon)
    counts: NDArray[np.int32]  # (lat, lon), or (1, 1) if nothing was missing.
    weights: NDArray[np.float64]  # Of each sketch.
    points: NDArray[np.float32]
    changes: NDArray[np.float64]  # (stride, 3) moments.
    logs: NDArray[np.float64]  # (1 + stride, 3) moments of the logarithm, and of its changes.
    classes: NDArray[np.int64]  # Rows of channel, value and count.

    def encode(self) -> memoryview:
        content = io.BytesIO()
        for field in fields(self):
            np.save(content, getattr(self, field.name))
        return content.getbuffer()

    @classmethod
    def decode(cls, stored: memoryview) -> "Summary":
        content = io.BytesIO(stored)
        return cls(*(np.load(content) for _ in fields(cls)))


@dataclass(frozen=True, eq=False)
class Block:
    frames: NDArray[np.int64]
    ends: list[NDArray[np.int64]]  # For each stride, those frames that a change leads to.
    channels: range


@dataclass(frozen=True)
class Measurer:
    store: Path
    weights: NDArray[np.float64]  # Of each row, or of each point.
    strides: list[int]
    logs: dict[int, float]  # Each such channel's epsilon.
    categorical: list[int]

    def __call__(self, block: Block) -> Summary:
        shape = open_reader(self.store).store.grid.shape
        count = max(PIECE_BYTES // (4 * len(block.channels) * prod(shape)), 1)
        sums, missing = np.zeros((len(block.channels), *shape)), None
        sketches: list[list[Any]] = [[] for _ in block.channels]
        changes, logs, classes = [], [], Counter[tuple[int, int]]()
        for frames in (block.frames[at : at + count] for at in range(0, len(block.frames), count)):
            values, pairs = self._read(block, frames)
            own = values[: len(frames)]
            if _add_frames(own, sums):
                missing = np.isnan(own).sum(0, np.int32) + (0 if missing is None else missing)
            changes.append(self._changes(values, pairs))
            logs.append(np.zeros((len(block.channels), 1 + len(pairs), 3)))
            for at, channel in enumerate(block.channels):
                fields = in_runs(np.ascontiguousarray(own[:, at]), self.weights)
                sketches[at] += sketch(fields, self.weights)
                if channel in self.logs:
                    warped = Logarithm(self.logs[channel]).exact(values[:, at : at + 1])
                    alone = np.arange(len(frames)), np.full(len(frames), -1)
                    logs[-1][at] = self._changes(warped, [alone, *pairs])[0]
                if channel in self.categorical:
                    classes.update(self._classes(own[:, at], channel, frames))
        weights, points = map(np.array, zip(*map(merge_sketches, sketches), strict=True))
        counts = np.full((len(sums), 1, 1), len(block.frames), np.int32)
        return Summary(
            sums,
            counts if missing is None else counts - missing,
            weights,
            points,
            merge(np.stack(changes)),
            merge(np.stack(logs)),
            _class_rows(classes),
        )

    def _read(self, block: Block, frames: NDArray[np.int64]) -> tuple[NDArray[Any], list[Any]]:
        """These frames and then those that lead to them; and for each stride, pairs of places."""
        ends = [np.intersect1d(each, frames) for each in block.ends]
        starts = [each - stride for each, stride in zip(ends, self.strides, strict=True)]
        needed = np.concatenate([frames, np.setdiff1d(np.concatenate([frames, *starts]), frames)])
        size = (
            4 * len(needed) * len(block.channels) * prod(open_reader(self.store).store.grid.shape)
        )
        order = np.argsort(needed)
        pairs = [
            tuple(order[np.searchsorted(needed, each, sorter=order)] for each in pair)
            for pair in zip(ends, starts, strict=True)
        ]
        return read_stored(self.store, needed, block.channels, buffer=task_memory(size)), pairs

    def _changes(self, values: NDArray[Any], pairs: list[Any]) -> NDArray[np.float64]:
        out, values = np.zeros((values.shape[1], len(pairs), 3)), in_runs(values, self.weights)
        for at, (later, earlier) in enumerate(pairs):
            if len(later):
                out[:, at] = merge(change_moments(values, later, earlier, self.weights))
        return out

    def _classes(
        self, values: NDArray[np.float32], channel: int, frames: NDArray[np.int64]
    ) -> dict[tuple[int, int], int]:
        """Packing, in a file or in the store, leaves a class a little off its whole number."""
        present = values[~np.isnan(values)]
        rounded = np.rint(present)
        found, counts = np.unique(rounded, return_counts=True)
        if len(found) > _MOST_CLASSES or np.abs(present - rounded).max() > 0.05:
            store = open_reader(self.store).store
            raise WxError(
                f"{store.channels[channel]!r} is set to be categorical, but at "
                f"{store.times.span(frames[0], frames[-1])} it holds fractions or over "
                f"{_MOST_CLASSES} values. Choose another method under `stats.normalize`."
            )
        return {(channel, int(v)): int(n) for v, n in zip(found, counts, strict=True)}


def merge_summaries(summaries: Iterable[Summary]) -> Summary:
    """Holds two sum maps at a time. The sketches stay apart, as (channel, part, ...)."""
    sums: Any = 0.0
    counts: Any = 0
    small, classes = [], Counter[tuple[int, int]]()
    for each in summaries:
        sums, counts = np.add(sums, each.sums, out=each.sums), counts + each.counts
        small.append((each.weights, each.points, each.changes, each.logs))
        classes.update({(channel, value): n for channel, value, n in each.classes.tolist()})
    weights, points, changes, logs = map(np.stack, zip(*small, strict=True))
    return Summary(
        sums,
        counts,
        weights.T,
        points.swapaxes(0, 1),
        merge(changes),
        merge(logs),
        _class_rows(classes),
    )


def _class_rows(classes: Counter[tuple[int, int]]) -> NDArray[np.int64]:
    return np.array([[*key, n] for key, n in sorted(classes.items())], np.int64).reshape(-1, 3)


@compiled()
def _add_frames(values: NDArray[np.float32], sums: NDArray[np.float64]) -> bool:
    """Returns whether any point was missing."""
    flat, total, missing = values.reshape(len(values), -1), sums.reshape(-1), 0
    for start in range(0, len(total), 2048):  # So that the sums stay in the cache.
        into = total[start : start + 2048]
        for at in range(len(flat)):
            missing += _add_present(flat[at, start : start + 2048], into)
    return missing > 0


@compiled()
def _add_present(values: NDArray[np.float32], sums: NDArray[np.float64]) -> int:
    missing = 0
    for x in range(len(values)):
        value = np.float64(values[x])
        missing += value != value
        sums[x] += value if value == value else 0.0
    return missing
