"""For channels that the same supplies give: which supply gives each time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_catalog.times import TimeAxis

Indices = NDArray[np.intp]


class Overlap(NamedTuple):
    """Two supplies of the same times, which must agree."""

    kept: SourceSlice
    other: SourceSlice
    channels: list[str]


@dataclass(frozen=True, eq=False)
class SourceSeries:
    channels: list[str]
    sources: list[SourceSlice]
    times: TimeAxis  # Ascending, each once.
    giver: Indices  # For each time.
    place: Indices  # Of each time in its giver.
    rivals: Indices  # A row for each other claim to a time: the time's place, a giver and a place.

    @classmethod
    def of(cls, channels: list[str], sources: list[SourceSlice]) -> "SourceSeries":
        """Final data goes before preliminary data, and then finer packing before coarser."""
        counts = [len(each.times) for each in sources]
        giver = np.repeat(np.arange(len(sources)), counts)
        place = np.arange(len(giver)) - np.repeat(np.cumsum(counts) - counts, counts)
        seconds = np.concatenate([each.times.seconds for each in sources])
        early = np.concatenate([_is_preliminary(each) for each in sources])
        order = np.lexsort(
            (np.array([each.piece.precision for each in sources])[giver], early, seconds)
        )
        is_first = np.diff(seconds[order], prepend=seconds.min() - 1) != 0
        kept, time_of = order[is_first], np.cumsum(is_first) - 1
        is_rival = ~is_first & (early[order] == early[kept][time_of])
        rivals = np.stack([time_of, giver[order], place[order]], 1)[is_rival]
        times = TimeAxis(seconds[kept], sources[0].times.calendar)
        return cls(channels, sources, times, giver[kept], place[kept], rivals)

    def find(self, seconds: NDArray[np.int64]) -> Indices:
        """The place of each among `times`, or -1."""
        at = np.searchsorted(self.times.seconds, seconds).clip(max=len(self.times) - 1)
        return np.where(self.times.seconds[at] == seconds, at, -1)

    def by_giver(self, times: Indices) -> Iterator[tuple[SourceSlice, Indices]]:
        """For these places among `times`: each giver's share, and where in the list it lies."""
        for own in _groups(self.giver[times]):
            own = own[np.argsort(self.place[times[own]], kind="stable")]
            yield self.sources[self.giver[times[own[0]]]].taking(self.place[times[own]]), own

    def overlaps(self, times: Indices) -> Iterator[Overlap]:
        at, giver, place = self.rivals[np.isin(self.rivals[:, 0], times)].T
        for own in _groups(self.giver[at] * len(self.sources) + giver):
            kept = self.sources[self.giver[at[own[0]]]].taking(self.place[at[own]])
            yield Overlap(kept, self.sources[giver[own[0]]].taking(place[own]), self.channels)


def _groups(keys: Indices) -> list[Indices]:
    """The places of each value."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _is_preliminary(source_slice: SourceSlice) -> NDArray[np.bool_]:
    given, own = source_slice.file.options.preliminary, source_slice.piece.preliminary
    return np.array(own) if own and given is None else np.full(len(source_slice.times), bool(given))
