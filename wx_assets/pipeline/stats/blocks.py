"""Summarizing the training split from cached summaries of its calendar blocks and its years.

A block is a month, or for data with few steps a quarter or a year. Its summary is cached under a
hash of its values, and so is the merged summary of each year. So moving a split's boundary,
appending data or correcting a file reads only the blocks concerned, and the result does not depend
on workers, on files or on what was built before.
"""

from collections.abc import Iterator
from itertools import chain, groupby
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.revisions import STATS
from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.stats.summarize import BATCH_BYTES, BlockSummarizer, CalendarBlock
from wx_assets.pipeline.stats.summary import Summary, merge_summaries
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.store import Store
from wx_catalog.hashing import array_digest
from wx_catalog.reuse.cache import Cache
from wx_catalog.times import DAY, TimeAxis

_TOPIC = "summaries"

Year = list[CalendarBlock]  # The blocks of one year, for one group of channels.


class TrainingBlocks:
    """The training split cut into calendar blocks, for each group of channels that share a chunk.

    Call `summarize_missing` first, which reads the store in parallel, and then `summaries`.
    """

    def __init__(
        self,
        cache: Cache,
        store: Store,
        index: EventIndex,
        summarizer: BlockSummarizer,
        weighting: str,
    ) -> None:
        self._cache = cache
        self._store = store
        self._summarizer = summarizer
        self._weighting = weighting
        self._block_keys: dict[CalendarBlock, list[Any]] = {}
        self._years_by_group: list[list[Year]] = []

        periods = list(_cut_training_split(store.times, index, summarizer.strides))
        contents = [self._content_hash(frames, change_ends) for frames, change_ends in periods]
        group_size = store.layout.chunk_channels
        for first in range(0, store.layout.channels, group_size):
            channels = range(first, first + group_size)
            settings = self._settings_key(channels)
            blocks = [CalendarBlock(frames, ends, channels) for frames, ends in periods]
            for block, content in zip(blocks, contents, strict=True):
                self._block_keys[block] = [settings, content]
            self._years_by_group.append([list(year) for _, year in groupby(blocks, self._year_of)])

    def summarize_missing(self, workers: Workers) -> int:
        """Read and summarize the blocks that the cache lacks. Returns the bytes read."""
        missing = []
        for year in self._all_years():
            if not self._is_cached(year):
                missing += [block for block in year if not self._is_cached([block])]
        for block, summary in workers.run(
            self._summarizer, missing, self._workload(), self._block_bytes
        ):
            self._cache.put(_TOPIC, self._key([block]), summary.encode())
        return sum(map(self._block_bytes, missing))

    def summaries(self) -> Iterator[Summary]:
        """Yield the split's summary for each group of channels, with a sketch for each year."""
        for years in self._years_by_group:
            yield merge_summaries(map(self._summary, years))

    def mark_in_use(self) -> None:
        """Keep every summary from `gc`, also those that a cached year spared from being read."""
        for year in self._all_years():
            self._cache.mark_used(_TOPIC, self._key(year))
            for block in year:
                self._cache.mark_used(_TOPIC, self._key([block]))

    def _summary(self, blocks: list[CalendarBlock]) -> Summary:
        """The summary of a year or of a single block, from the cache if it is there."""
        cached = self._cache.get(_TOPIC, self._key(blocks))
        if cached:
            return Summary.decode(cached)
        if len(blocks) == 1:  # Its entry is damaged.
            summary = self._summarizer(blocks[0])
        else:
            summary = merge_summaries(self._summary([block]) for block in blocks)
            summary = summary.with_sketches_merged()
        self._cache.put(_TOPIC, self._key(blocks), summary.encode())
        return summary

    def _all_years(self) -> Iterator[Year]:
        return chain.from_iterable(self._years_by_group)

    def _year_of(self, block: CalendarBlock) -> int:
        return self._store.times.months[block.frames[0]] // 12

    @property
    def _field_bytes(self) -> int:
        return 4 * prod(self._store.grid.shape)

    def _block_bytes(self, block: CalendarBlock) -> int:
        return len(block.frames) * len(block.channels) * self._field_bytes

    def _workload(self) -> Workload:
        frame_bytes = self._field_bytes * self._store.layout.chunk_channels
        batch_bytes = min(max(BATCH_BYTES, frame_bytes), frame_bytes * len(self._store.times))
        # Each stride may need as many earlier frames as the batch has.
        read_bytes = (1 + len(self._summarizer.strides)) * batch_bytes
        memory = 2 * read_bytes + 16 * self._field_bytes + 6 * frame_bytes
        return Workload("Measuring statistics", memory)

    def _is_cached(self, blocks: list[CalendarBlock]) -> bool:
        """Whether there is an entry, without reading it."""
        return (self._cache.root / self._cache.mark_used(_TOPIC, self._key(blocks))).exists()

    def _key(self, blocks: list[CalendarBlock]) -> list[Any]:
        return [self._block_keys[block] for block in blocks]

    def _content_hash(self, frames: NDArray[np.int64], change_ends: list[NDArray[np.int64]]) -> str:
        """Hash a block's values, where its changes end, and the values at which they start."""
        hashes = self._store.hashes
        strides = self._summarizer.strides
        relative_ends = [ends - frames[0] for ends in change_ends]
        starts = [hashes[ends - stride] for ends, stride in zip(change_ends, strides, strict=True)]
        return array_digest(hashes[frames], *relative_ends, *starts)

    def _settings_key(self, channels: range) -> list[Any]:
        """All but the values that decides a summary of these channels."""
        summarizer = self._summarizer
        methods = [
            [channel, summarizer.log_epsilons.get(channel), channel in summarizer.categorical]
            for channel in channels
        ]
        grid = self._store.artifact.identity["grid"]
        is_lossy = self._store.layout.encoder.is_lossy
        return [STATS, grid, is_lossy, self._weighting, summarizer.strides, methods]


def _cut_training_split(
    times: TimeAxis, index: EventIndex, strides: list[int]
) -> Iterator[tuple[NDArray[np.int64], list[NDArray[np.int64]]]]:
    """Yield each block's frames, and for each stride those of them at which a change ends."""
    ends_a_change = np.zeros((len(strides), len(times)), bool)
    for number, stride in enumerate(strides):
        ends_a_change[number, index.window_starts("train", stride) + stride] = True
    train = index.frames("train")
    block_numbers = times.months[train] // _months_in_block(times)
    for frames in np.split(train, np.flatnonzero(np.diff(block_numbers)) + 1):
        yield frames, [frames[of_stride[frames]] for of_stride in ends_a_change]


def _months_in_block(times: TimeAxis) -> int:
    """Enough steps that a block's map of sums is small beside them."""
    step, unit = times.step
    if unit == "months" or step > DAY:
        return 12
    return 3 if step > DAY // 3 else 1
