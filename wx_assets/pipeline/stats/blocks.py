"""The training split's summary, from cached summaries of calendar blocks and of years.

So moving a boundary, appending or correcting reads only the blocks concerned, and the result does
not depend on workers, files or what was built before.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.revisions import STATS
from wx_assets.pipeline.execution.workers import Workload
from wx_assets.pipeline.stats.sketch import merge_sketches
from wx_assets.pipeline.stats.summary import PIECE_BYTES, Block, Measurer, Summary, merge_summaries
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.store import Store
from wx_catalog.hashing import array_digest
from wx_catalog.times import DAY

_TOPIC = "summaries"


class Blocks:
    def __init__(
        self,
        context: BuildContext,
        store: Store,
        index: EventIndex,
        measurer: Measurer,
        weighting: str,
    ) -> None:
        self._stage, self._store, self._measurer = context, store, measurer
        self._cache, self._weighting = context.cache, weighting
        self._keys: dict[Block, Any] = {}
        self.bytes_read = 0
        frames, layout = index.frames("train"), store.layout
        leads_to = np.zeros((len(measurer.strides), len(store.times)), bool)
        for at, stride in enumerate(measurer.strides):
            leads_to[at, index.window_starts("train", stride) + stride] = True
        numbers = store.times.months[frames] // self._months_in_block()
        size = layout.chunk_channels
        self._groups: dict[range, list[Block]] = {
            range(at, at + size): [] for at in range(0, layout.channels, size)
        }
        for own in np.split(frames, np.flatnonzero(np.diff(numbers)) + 1):
            ends = [own[each[own]] for each in leads_to]
            content = self._content(own, ends)
            for channels, blocks in self._groups.items():
                blocks.append(block := Block(own, ends, channels))
                self._keys[block] = [self._setting(channels), content]

    def keep(self) -> None:
        """Count all entries as in use, also those that a cached year spares from being read."""
        for blocks in self._groups.values():
            for year in self._years(blocks):
                for each in (year, *([block] for block in year)):
                    self._cache.use(_TOPIC, self._key(each))

    def summaries(self) -> Iterator[Summary]:
        """One for each group of channels, with each year's sketch."""
        years = [year for blocks in self._groups.values() for year in self._years(blocks)]
        pending = [b for year in years if not self._has(year) for b in year if not self._has([b])]
        field = 4 * prod(self._store.grid.shape)
        frame = field * self._store.layout.chunk_channels
        held = (1 + len(self._measurer.strides)) * min(
            max(PIECE_BYTES, frame), frame * len(self._store.times)
        )
        load = Workload("Measuring statistics", 2 * held + 16 * field + 6 * frame)
        for block, summary in self._stage.workers.run(
            self._measurer, pending, load, lambda block: frame * len(block.frames)
        ):
            self._cache.put(_TOPIC, self._key([block]), summary.encode())
            self.bytes_read += frame * len(block.frames)
        for blocks in self._groups.values():
            yield merge_summaries(map(self._summary, self._years(blocks)))

    def _summary(self, blocks: list[Block]) -> Summary:
        if stored := self._cache.get(_TOPIC, self._key(blocks)):
            return Summary.decode(stored)
        if len(blocks) == 1:  # Its entry is damaged.
            summary = self._measurer(blocks[0])
        else:
            summary = merge_summaries(self._summary([block]) for block in blocks)
            parts = zip(summary.weights.tolist(), summary.points, strict=True)
            merged = (merge_sketches(list(zip(*each, strict=True))) for each in parts)
            weights, points = map(np.array, zip(*merged, strict=True))
            summary = replace(summary, weights=weights, points=points)
        self._cache.put(_TOPIC, self._key(blocks), summary.encode())
        return summary

    def _has(self, blocks: list[Block]) -> bool:
        return (self._cache.root / self._cache.use(_TOPIC, self._key(blocks))).exists()

    def _key(self, blocks: list[Block]) -> list[Any]:
        return [self._keys[block] for block in blocks]

    def _years(self, blocks: list[Block]) -> list[list[Block]]:
        months = self._store.times.months
        return [list(year) for _, year in groupby(blocks, lambda b: months[b.frames[0]] // 12)]

    def _months_in_block(self) -> int:
        """Enough steps that a block's sum map is small beside them."""
        count, unit = self._store.times.step
        return 12 if unit == "months" or count > DAY else 3 if count > DAY // 3 else 1

    def _content(self, frames: NDArray[np.int64], ends: list[NDArray[np.int64]]) -> str:
        hashes, strides = self._store.hashes, self._measurer.strides
        starts = (hashes[each - stride] for each, stride in zip(ends, strides, strict=True))
        return array_digest(hashes[frames], *(each - frames[0] for each in ends), *starts)

    def _setting(self, channels: range) -> list[Any]:
        how = self._measurer
        methods = [[at, how.logs.get(at), at in how.categorical] for at in channels]
        grid, packed = self._store.artifact.identity["grid"], self._store.layout.is_packed
        return [STATS, grid, packed, self._weighting, how.strides, methods]
