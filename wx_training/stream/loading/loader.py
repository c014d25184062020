"""Planning one batch: the tasks that fill its buffers, and the step that makes them a `Batch`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from wx_training.stream.loading.arrays import BatchForm, Feed
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.fillers import ForcingFiller, places_and_table, store_fillers
from wx_training.stream.loading.parts import (
    BatchPart,
    Buffers,
    Filler,
    FillTask,
    cut_into_parts,
    divide_into_tasks,
    run_task,
)
from wx_training.stream.loading.prefetch import Prefetcher, PrefetchLimits
from wx_training.stream.loading.threads import CurrentFrame, DiskWatch, TaskGroup
from wx_training.stream.reading.buffers import BufferPool
from wx_training.stream.sampling.draws import Draw, Draws
from wx_training.stream.sampling.windows import Frames


class Loader:
    """The `fused` reader, which turns the frames of a batch into tasks for threads.

    All that is the same for every batch is worked out once, here in the constructor. Each part's
    pool keeps up to `spare_buffers` for reuse.
    """

    def __init__(self, form: BatchForm, limits: PrefetchLimits, spare_buffers: int) -> None:
        self._form = form
        self._limits = limits
        self._parts = [part for array in form.arrays for part in cut_into_parts(form, array)]
        self._pools: dict[BatchPart, Any] = {}
        fillers = self._set_up(spare_buffers)
        self._tasks_from_memory = divide_into_tasks(fillers, *limits.tasks_from_memory)
        self._tasks_from_disk = divide_into_tasks(fillers, *limits.tasks_from_disk)

    def start(self, draws: Draws, first_step: int) -> Prefetcher:
        """Have new threads read ahead from a step."""
        feeds = self._form.feeds
        fetchers = []  # Of remote stores. They go on for as long as `plan` is kept.
        for feed in feeds:
            feed.reader.map_afresh()
            needs = partial(self._needs, feed, draws.copy())
            ahead = self._limits.batches_ahead
            fetchers.append(feed.reader.store.read_ahead(needs, first_step, draws.steps, ahead))

        disk = DiskWatch()

        def plan(step: int) -> TaskGroup[Any]:
            for reach in fetchers:
                reach(step)
            is_cold = disk.has_been_read() or step <= first_step + self._limits.batches_ahead
            tasks = self._tasks_from_disk if is_cold else self._tasks_from_memory
            return self._plan(draws.at(step), tasks)

        steps = count(first_step) if draws.steps is None else range(first_step, draws.steps)
        stores = [feed.reader.store for feed in feeds]
        return Prefetcher(plan, steps, self._limits, stores, first_step=first_step)

    def read_one(self, draw: Draw) -> Batch:
        """Read a batch on threads of its own, which end with it."""
        stores = [feed.reader.store for feed in self._form.feeds]
        tasks = self._tasks_from_disk
        prefetcher = Prefetcher(lambda _: self._plan(draw, tasks), [0], self._limits, stores)
        try:
            return prefetcher.next_batch(0)
        finally:
            prefetcher.close()

    def close(self) -> None:
        """Give the spare buffers back to the system."""
        for pool in self._pools.values():
            pool.close()

    def _set_up(self, spare_buffers: int) -> list[Filler]:
        """Give each part a pool of buffers, and return the fillers of all."""
        for part in self._parts:
            self._pools[part] = BufferPool(part.buffer_shape, np.float32, spare_buffers)
        fillers: list[Filler] = []
        stored = [part for part in self._parts if part.array.is_stored and part.times]
        for parts in _read_together(stored):
            fillers += store_fillers(parts, self._form.fill, raw=False)
        computed = [part for part in self._parts if not part.array.is_stored]
        if computed:
            shared = places_and_table(computed[0].array)
            fillers += [ForcingFiller(part, *shared) for part in computed]
        return fillers

    def _needs(self, feed: Feed, draws: Draws, step: int) -> list[tuple[Frames, Sequence[int]]]:
        """The frames and channels of one store that this process reads for a batch."""
        draw = draws.at(step)
        needs: list[tuple[Frames, Sequence[int]]] = []
        for part in self._parts:
            if part.array.feed is feed and part.array.is_stored and part.times:
                first = part.times.start - (part.array.changes is not None)
                frames = feed.frames(draw.frames[part.windows, first : part.times.stop])
                needs.append((frames.ravel(), part.channels))
        return needs

    def _plan(self, draw: Draw, fill_tasks: Sequence[FillTask]) -> TaskGroup[Any]:
        """The tasks that read one batch, and then `_finish` it."""
        buffers = {part: pool.take() for part, pool in self._pools.items()}
        tasks: list[Callable[[CurrentFrame], None]]
        tasks = [partial(run_task, task, draw, buffers) for task in fill_tasks]
        return TaskGroup(tasks, partial(self._finish, draw, buffers))

    def _finish(self, draw: Draw, buffers: Buffers) -> Any:
        """Make the batch from buffers that hold its final values."""
        blocks = defaultdict(list)
        for part, buffer in buffers.items():
            blocks[part.array.name].append(buffer.reshape(part.shape))
        arrays = {name: layout.put(blocks[name]) for name, layout in self._form.layouts.items()}
        return self._form.batch(draw, arrays)


def _read_together(parts: Sequence[BatchPart]) -> list[list[BatchPart]]:
    """Put the inputs and the targets of the same devices together, and leave other parts alone."""
    groups = defaultdict(list)
    for part in parts:
        groups[part.array.feed, *part.devices].append(part)
    return list(groups.values())
