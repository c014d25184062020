"""Joining source slices along time, and choosing among those that have the same valid time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_catalog.times import TimeAxis

Indices = NDArray[np.intp]


class Overlap(NamedTuple):
    """Two source slices with the same valid times, whose values must agree."""

    kept: SourceSlice
    other: SourceSlice
    channels: list[str]


class _Duplicates(NamedTuple):
    """The copies that a series does not use, but that must agree with the ones it does."""

    time_index: Indices  # Into the series' times.
    source_index: Indices
    step_in_source: Indices


_NONE = _Duplicates(*np.zeros((3, 0), np.intp))


@dataclass(frozen=True, eq=False)
class SourceSeries:
    """The time series of some channels that all come from the same source slices."""

    channels: list[str]
    sources: list[SourceSlice]
    times: TimeAxis  # Ascending, each once.
    source_index: Indices  # For each time, which of `sources` it is taken from,
    step_in_source: Indices  # and which of that source's times it is.
    duplicates: _Duplicates

    @classmethod
    def of(cls, channels: list[str], sources: list[SourceSlice]) -> "SourceSeries":
        """Join the sources. Final data wins over preliminary, then finer packing over coarser."""
        # These arrays have an entry for each time of each source.
        counts = [len(source.times) for source in sources]
        source_index = np.repeat(np.arange(len(sources)), counts)
        first_entry_of_source = np.cumsum(counts) - counts
        step_in_source = np.arange(len(source_index)) - first_entry_of_source[source_index]
        seconds = np.concatenate([source.times.seconds for source in sources])
        preliminary = np.concatenate([_is_preliminary(source) for source in sources])
        precision = np.array([source.piece.precision for source in sources])[source_index]

        order = np.lexsort((precision, preliminary, seconds))  # By time, and the best copy first.
        is_best = np.diff(seconds[order], prepend=seconds.min() - 1) != 0
        best = order[is_best]
        time_index = np.cumsum(is_best) - 1
        # Preliminary data may differ from the final data that replaces it.
        must_agree = ~is_best & (preliminary[order] == preliminary[best][time_index])
        others = order[must_agree]
        duplicates = _Duplicates(
            time_index[must_agree], source_index[others], step_in_source[others]
        )
        times = TimeAxis(seconds[best], sources[0].times.calendar)
        return cls(channels, sources, times, source_index[best], step_in_source[best], duplicates)

    def find(self, seconds: NDArray[np.int64]) -> Indices:
        """The index in `times` of each of these valid times, or -1 where the series lacks it."""
        indices = np.searchsorted(self.times.seconds, seconds).clip(max=len(self.times) - 1)
        return np.where(self.times.seconds[indices] == seconds, indices, -1)

    def per_time(self, by_source: list[NDArray[np.int64]]) -> NDArray[np.int64]:
        """From a value for each time of each source, the value for each time of the series."""
        first_of_source = np.cumsum([0, *map(len, by_source)])
        return np.concatenate(by_source)[first_of_source[self.source_index] + self.step_in_source]

    def source_at(self, time_index: int) -> SourceSlice:
        """The source from which this time is taken."""
        return self.sources[self.source_index[time_index]]

    def by_source(self, time_indices: Indices) -> Iterator[tuple[SourceSlice, Indices]]:
        """Divide these times among their sources.

        Yields each source cut down to its share, in its own order, with the positions of that
        share in `time_indices`.
        """
        for positions in _positions_by_value(self.source_index[time_indices]):
            steps = self.step_in_source[time_indices[positions]]
            order = np.argsort(steps, kind="stable")
            source = self.source_at(time_indices[positions[0]])
            yield source.at_times(steps[order]), positions[order]

    def only(self, time_indices: Indices) -> "SourceSeries":
        """The series at these times alone, which ascend, with its sources cut down to them."""
        sources: list[SourceSlice] = []
        source_index = np.empty(len(time_indices), np.intp)
        step_in_source = np.empty(len(time_indices), np.intp)
        for source, positions in self.by_source(time_indices):
            source_index[positions] = len(sources)
            step_in_source[positions] = np.arange(len(positions))
            sources.append(source)
        times = replace(self.times, seconds=self.times.seconds[time_indices])
        return SourceSeries(self.channels, sources, times, source_index, step_in_source, _NONE)

    def during(self, time_indices: Indices) -> "SourceSeries":
        """The series at these times alone, which ascend, with the whole sources that give them."""
        used, source_index = np.unique(self.source_index[time_indices], return_inverse=True)
        sources = [self.sources[index] for index in used.tolist()]
        times = replace(self.times, seconds=self.times.seconds[time_indices])
        steps = self.step_in_source[time_indices]
        return SourceSeries(self.channels, sources, times, source_index, steps, _NONE)

    def overlaps(self, time_indices: Indices) -> Iterator[Overlap]:
        """An overlap for each pair of sources that both have some of these times."""
        is_used = np.isin(self.duplicates.time_index, time_indices)
        times = self.duplicates.time_index[is_used]
        other_sources = self.duplicates.source_index[is_used]
        other_steps = self.duplicates.step_in_source[is_used]
        pair_numbers = self.source_index[times] * len(self.sources) + other_sources
        for positions in _positions_by_value(pair_numbers):
            first = positions[0]
            kept = self.source_at(times[first]).at_times(self.step_in_source[times[positions]])
            other = self.sources[other_sources[first]].at_times(other_steps[positions])
            yield Overlap(kept, other, self.channels)


def _positions_by_value(values: Indices) -> list[Indices]:
    """For each distinct value, in ascending order, the positions that hold it."""
    if not len(values):
        return []
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _is_preliminary(source: SourceSlice) -> NDArray[np.bool_]:
    """For each of its times. The setting `preliminary` overrules what the file says."""
    setting = source.file.options.preliminary
    if setting is None and source.piece.preliminary:
        return np.array(source.piece.preliminary)
    return np.full(len(source.times), bool(setting))
