"""Turning a batch's frames into jobs for threads, and their results into a `Batch`."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from wx_catalog.grids.subset import GridSubset
from wx_training.stream.derived.tendency import Tendency
from wx_training.stream.devices.placement import Placement
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.feeds import (
    DifferenceFeed,
    Feed,
    ForcingFeed,
    StoreFeed,
    WarpedFeed,
)
from wx_training.stream.loading.slabs import Frames, Share, Slab, cut, share_out
from wx_training.stream.loading.threads import Cursor, Job
from wx_training.stream.reading.reader import KernelReader
from wx_training.stream.sampling.settings import BatchSettings


class Loader:
    """On the fused route a job gives the batch. On the others it gives a job of transfers."""

    def __init__(
        self,
        reader: KernelReader,
        content: BatchSettings,
        crop: GridSubset,
        placement: Placement,
        *,
        change: Tendency | None,
        route: str,
        workers: int,
        spare: int,
    ) -> None:
        self._reader, self._route, self._change = reader, route, change
        size = content.batch_size
        arrays = {
            "inputs": (0, content.history, content.channels),
            "targets": (content.history, content.num_steps, content.target_channels),
        }
        if content.forcings:
            arrays["forcings"] = (0, content.length, content.forcings)
        self._rows = placement.rows(size)
        self._layouts: dict[str, Any] = {}
        self._slabs: list[Slab] = []
        for array, (first, steps, names) in arrays.items():
            layout = placement.layout(array, (size, steps, len(names), *crop.grid.shape))
            self._layouts[array] = layout
            self._slabs += cut(array, layout, first, names, crop)
        self._mask_layout = placement.layout("mask", (size,)) if content.passes else None
        self._feeds = [self._feed(slab, spare) for slab in self._slabs]
        self._shares = list(share_out(self._slabs, workers))
        if route != "fused":
            from wx_training.stream.loading.staging import Stager

            self._stagers = [
                Stager(slab, reader, raw=self._is_plain(slab), in_pieces=route == "staged")
                for slab in self._slabs
            ]

    def job(self, frames: Frames, real: int) -> Job[Any]:
        """`frames` is [window, time] of the global batch, whose first `real` windows count."""
        buffers = [feed.take() for feed in self._feeds]
        tasks = [partial(self._fill, share, frames, buffers) for share in self._shares]
        finish = self._deliver if self._route == "fused" else self._stage
        return Job(tasks, partial(finish, frames, real, buffers))

    def _feed(self, slab: Slab, spare: int) -> Feed:
        pin = self._route == "pinned"
        if slab.array == "forcings":
            return ForcingFeed(slab, self._reader.store.times, spare, pin=pin)
        if self._change and slab.array == "targets":
            return DifferenceFeed(slab, self._reader, spare, self._change, pin=pin)
        if not self._is_plain(slab):
            return WarpedFeed(slab, self._reader, spare, pin=pin)
        if self._route == "gpudirect":
            from wx_training.stream.loading.gpudirect import DirectFeed

            return DirectFeed(slab, self._reader)
        return StoreFeed(slab, self._reader, spare, raw=self._route != "fused", pin=pin)

    def _is_plain(self, slab: Slab) -> bool:
        """Whether it is stored values, shifted and scaled, which a device can do too."""
        if slab.array == "forcings" or (self._change and slab.array == "targets"):
            return False
        return self._reader.normalizer.select(self._reader.indices(slab.names)).is_linear

    def _fill(self, share: Share, frames: Frames, buffers: list[Any], cursor: Cursor) -> None:
        for at, span in share:
            self._feeds[at].fill(self._slabs[at].frames(frames)[span], buffers[at][span], cursor)

    def _deliver(self, frames: Frames, real: int, buffers: list[Any]) -> Batch:
        blocks: dict[str, list[Any]] = defaultdict(list)
        for slab, buffer in zip(self._slabs, buffers, strict=True):
            blocks[slab.array].append(buffer.reshape(slab.shape))
        arrays = {array: layout.put(blocks[array]) for array, layout in self._layouts.items()}
        return self._batch(frames, real, arrays)

    def _stage(self, frames: Frames, real: int, buffers: list[Any]) -> Job[Batch]:
        staged = [s.stage(b, frames) for s, b in zip(self._stagers, buffers, strict=True)]

        def finish() -> Batch:
            shards: dict[str, list[Any]] = defaultdict(list)
            for slab, (_, decode) in zip(self._slabs, staged, strict=True):
                shards[slab.array] += decode()
            arrays = {array: layout.join(shards[array]) for array, layout in self._layouts.items()}
            return self._batch(frames, real, arrays)

        return Job([move for moves, _ in staged for move in moves], finish)

    def _batch(self, frames: Frames, real: int, arrays: dict[str, Any]) -> Batch:
        if layout := self._mask_layout:
            mask = np.arange(len(frames)) < real
            arrays["mask"] = layout.put([mask[block] for block in layout.blocks])
        return Batch(times=self._reader.store.times.dates(frames[self._rows]), **arrays)
