"""Summarizing the training split from cached summaries of its calendar blocks and its years.

A block's summary is cached under a hash of its values, and so is the merged summary of each year.
Most were gathered while the store was written. So a build reads only the blocks that the split
cuts, and the result does not depend on workers, on files or on what was built before.
"""

from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any

from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.stats.calendar_blocks import CalendarBlock, cut_into_blocks
from wx_assets.pipeline.stats.measures import Measures, channel_groups
from wx_assets.pipeline.stats.summarize import BlockSummarizer, SummaryTask
from wx_assets.pipeline.stats.summary import TOPIC, Summary, merge_summaries
from wx_assets.pipeline.stats.tally import BATCH_BYTES
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.store import Store
from wx_catalog.reuse.cache import LASTING, Cache

_LAST_TIME = "last summarized time"  # The cache entry that tells where the store last ended.

Year = list[SummaryTask]  # The blocks of one year, for one group of channels.


class TrainingBlocks:
    """The training split cut into calendar blocks, for each group of channels that share a chunk.

    Call `summarize_missing` first, which reads the store in parallel, and then `summaries`.
    """

    def __init__(self, cache: Cache, store: Store, index: EventIndex, measures: Measures) -> None:
        self._cache = cache
        self._store = store
        self._measures = measures
        self._summarizer = BlockSummarizer(cache.folder, store.artifact.path, measures)
        self._years_by_group: list[list[Year]] = []

        starts = {stride: index.window_starts("train", stride) for stride in measures.strides}
        blocks = cut_into_blocks(store.times, index.frames("train"), starts)
        last_time = cache.get_json(LASTING, _LAST_TIME)
        contents = [block.content_hash(store.hashes) for block in blocks]
        shorter_contents = [self._content_up_to(last_time, block) for block in blocks]
        for channels in channel_groups(store.layout):
            settings = measures.key(channels)
            tasks = []
            for block, content, shorter in zip(blocks, contents, shorter_contents, strict=True):
                shorter_key = [[settings, shorter]] if shorter else None
                tasks.append(SummaryTask(block, channels, [[settings, content]], shorter_key))
            self._years_by_group.append([list(year) for _, year in groupby(tasks, self._year_of)])

    def summarize_missing(self, workers: Workers) -> int:
        """Read and summarize the blocks that the cache lacks. Returns the bytes read."""
        missing = []
        for year in self._all_years():
            if not self._is_cached(year):
                missing += [task for task in year if not self._is_cached([task])]
        bytes_read = 0
        done = workers.run(self._summarizer, missing, self._workload(), self._task_bytes)
        for task, (summary, size) in done:
            self._cache.put(TOPIC, task.key, summary)
            bytes_read += size
        self._cache.put_json(LASTING, _LAST_TIME, int(self._store.times.seconds[-1]))
        return bytes_read

    def summaries(self) -> Iterator[Summary]:
        """Yield the split's summary for each group of channels, with a sketch for each year."""
        for years in self._years_by_group:
            yield merge_summaries(map(self._summary, years))

    def mark_in_use(self) -> None:
        """Keep every summary from `gc`, also those that a cached year spared from being read."""
        for year in self._all_years():
            self._cache.mark_used(TOPIC, _joint_key(year))
            for task in year:
                self._cache.mark_used(TOPIC, task.key)

    def _summary(self, tasks: list[SummaryTask]) -> Summary:
        """The summary of a year or of a single block, from the cache if it is there."""
        stored: bytes | memoryview | None = self._cache.get(TOPIC, _joint_key(tasks))
        if stored:
            return Summary.decode(stored)
        if len(tasks) == 1:  # Its entry is damaged.
            stored, _ = self._summarizer(tasks[0])
        else:
            merged = merge_summaries(self._summary([task]) for task in tasks)
            stored = merged.with_sketches_merged().encode()
        self._cache.put(TOPIC, _joint_key(tasks), stored)
        return Summary.decode(stored)

    def _content_up_to(self, last_time: int | None, block: CalendarBlock) -> str | None:
        """The content hash that a block had when the store ended at this time, inside it."""
        times = self._store.times.seconds[block.frames]
        if last_time is None or not times[0] <= last_time < times[-1]:
            return None
        return block.first(int((times <= last_time).sum())).content_hash(self._store.hashes)

    def _all_years(self) -> Iterator[Year]:
        return chain.from_iterable(self._years_by_group)

    def _year_of(self, task: SummaryTask) -> int:
        return self._store.times.months[task.block.frames[0]] // 12

    def _task_bytes(self, task: SummaryTask) -> int:
        return len(task.block.frames) * self._measures.group_bytes

    def _workload(self) -> Workload:
        frame_bytes = self._measures.group_bytes
        field_bytes = frame_bytes // self._store.layout.chunk_channels
        batch_bytes = min(max(BATCH_BYTES, frame_bytes), frame_bytes * len(self._store.times))
        # Each stride may need as many earlier frames as the batch has.
        read_bytes = (1 + len(self._measures.strides)) * batch_bytes
        memory = 2 * read_bytes + 16 * field_bytes + 6 * frame_bytes
        return Workload("Measuring statistics", memory)

    def _is_cached(self, tasks: list[SummaryTask]) -> bool:
        """Whether there is an entry, without reading it."""
        return (self._cache.root / self._cache.mark_used(TOPIC, _joint_key(tasks))).exists()


def _joint_key(tasks: list[SummaryTask]) -> list[Any]:
    return [part for task in tasks for part in task.key]
