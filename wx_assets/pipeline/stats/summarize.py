"""The task that summarizes a calendar block by reading its frames from the finished store.

It serves the blocks that `gathering.py` has not: those that a split cuts, and those that an append
has made longer. Of the latter only the new frames are read.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wx_assets.pipeline.execution.reading import open_store, read_stored, task_memory
from wx_assets.pipeline.stats.calendar_blocks import CalendarBlock
from wx_assets.pipeline.stats.measures import Measures
from wx_assets.pipeline.stats.summary import TOPIC
from wx_assets.pipeline.stats.tally import MAX_CLASSES, EarlierFrames, NoClassesError, Tally
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.errors import WxError
from wx_catalog.reuse.cache import Cache


@dataclass(frozen=True, eq=False)
class SummaryTask:
    """One block of one group of channels."""

    block: CalendarBlock
    channels: range
    key: list[Any]  # Of its summary in the cache.
    shorter_key: list[Any] | None  # Of the summary that it had before an append, if it may have.


@dataclass(frozen=True)
class BlockSummarizer:
    """Call it with a task to get its summary. It can be sent to another process."""

    folder: DatasetFolder
    store_path: Path
    measures: Measures

    def __call__(self, task: SummaryTask) -> tuple[memoryview | bytes, int]:
        """Return the encoded summary, and the bytes that were read from the store."""
        block, channels = task.block, task.channels
        tally = Tally(self.measures, block, channels)
        frames_read = self._resume(tally, task)
        for start in range(tally.added, len(block.frames), tally.batch_size):
            frames = block.frames[start : start + tally.batch_size]
            earlier = block.earlier_frames(frames)
            to_read = np.concatenate([frames, earlier])
            buffer = task_memory(len(to_read) * self.measures.group_bytes)
            values = read_stored(self.store_path, to_read, channels, buffer=buffer)
            try:
                tally.add(values[: len(frames)], EarlierFrames(earlier, values[len(frames) :]))
            except NoClassesError as error:
                raise self._no_classes(error.args[0], block) from None
            frames_read += len(frames)
        may_grow = block.frames[-1] == len(open_store(self.store_path).times) - 1
        return bytes(tally.encode(may_grow=may_grow)), frames_read * self.measures.group_bytes

    def _resume(self, tally: Tally, task: SummaryTask) -> int:
        """Start from the block's earlier summary, if any. Returns the number of frames read."""
        stored = task.shorter_key and Cache(self.folder).get(TOPIC, task.shorter_key)
        again = tally.resume(stored) if stored else range(0)
        if again:
            frames = task.block.frames[again.start : again.stop]
            tally.sketch(read_stored(self.store_path, frames, task.channels), again.start)
        return len(again)

    def _no_classes(self, channel: int, block: CalendarBlock) -> WxError:
        store = open_store(self.store_path)
        return WxError(
            f"{store.channels[channel]!r} is set to be categorical, but at "
            f"{store.times.span(block.frames[0], block.frames[-1])} it holds fractions or over "
            f"{MAX_CLASSES} values. Choose another method under `stats.normalize`."
        )
