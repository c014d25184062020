"""The shards that a new store still lacks: where their fields come from, and writing them.

A shard that an earlier build finished is skipped. Each field of the others comes by the quickest
route: from the previous store, through scratch files (`spill.py`), or straight from its file. A
computed field that the previous store lacks is planned by `computed_channels.py`.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from wx_assets.config.stats import StatsConfig
from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES
from wx_assets.pipeline.recipes.keys import Keys
from wx_assets.pipeline.stats.gathering import Gatherer
from wx_assets.pipeline.store.computation import Computation
from wx_assets.pipeline.store.computed_channels import ComputedChannels, MissingFields
from wx_assets.pipeline.store.flushing import Flusher
from wx_assets.pipeline.store.plan import ShardPart, ShardTask, frame_keys, plan
from wx_assets.pipeline.store.previous_store import PreviousStore
from wx_assets.pipeline.store.scratch import (
    BYTES_WORTH_PROCESSES,
    Scratch,
    batches,
    decompresses,
    favours_processes,
    memory_for,
)
from wx_assets.pipeline.store.shard_cache import Segment, ShardCache
from wx_assets.pipeline.store.shard_writer import ShardJob, ShardMaker
from wx_assets.pipeline.store.spill import needs_spill, tiles_holding
from wx_assets.pipeline.table.patterns import points_as_rows
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.table import row_type, shards_in_segment
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.reuse.cache import Cache

_BYTES_WORTH_CACHING = 1 << 30  # Up to this, new shards stay in the page cache for their readers.
_MIN_COMPRESSED_SHARE = 0.2  # Real fields shrink to between 0.25 and 0.65.


@dataclass(frozen=True)
class WrittenShards:
    """All shards of a store, once they are in the pool, and what writing the missing ones cost."""

    segments: list[Segment]
    bytes_read: int  # From local sources, as float32.
    bytes_written: int


class _PlannedSegment(NamedTuple):
    """The shards that share one file of the store's table."""

    keys: Keys  # Of its frames.
    tasks: list[ShardTask]  # Empty if it is finished.
    finished: Segment | None  # If an earlier build made all of it.


class PendingShards:
    """The shards of a store that are not yet in the pool.

    Finding them reads no values and writes nothing, so `wx status` can ask what a build would cost.
    """

    def __init__(
        self, cache: Cache, assembly: Assembly, encoding: str, *, checks_pool: bool = False
    ) -> None:
        """With `checks_pool`, even the shards of a large previous store are each looked for."""
        self.layout = ShardLayout.choose(
            len(assembly.channels), *assembly.grid.shape, encoding, len(assembly.grid.dims)
        )
        self.shard_cache = ShardCache(cache, self.layout, assembly.grid)
        self._cache = cache
        self._assembly = assembly
        self._pool = Pool(cache.folder)
        self._previous = PreviousStore(cache, assembly, encoding)
        self._computed = ComputedChannels(cache, assembly, self._previous, self._pool.scratch)
        self.keys = self._computed.keys  # Of the computed fields, if there are any.
        self._segments = list(self._plan_segments(checks_pool=checks_pool))
        self._missing: dict[ShardTask, list[MissingFields]] = {}
        self._jobs = [self._choose_readers(task) for task in self._unfinished_tasks()]

    @property
    def bytes_to_read(self) -> int:
        """How much must be read from the sources, as float32."""
        direct = sum(part.source_bytes for part in _direct_parts(self._jobs))
        computed = 0
        for job in self._jobs:
            for missing in self._missing[job.task]:
                computed += self._computed.source_bytes(missing, uses_shard=self._is_exact(job))
        spilled = {file for job in self._jobs for file in job.scratch_files}
        return direct + computed + sum(file.nbytes for file in spilled)

    @property
    def bytes_to_write(self) -> int:
        """The most that will be written. A shard whose values turn out the same is not."""
        return sum(map(self._shard_bytes, self._jobs))

    def write(self, workers: Workers, stats: StatsConfig) -> WrittenShards:
        """Put the missing shards, and their segments of the table, into the pool.

        Their statistics are gathered on the way, as `stats` asks for them.
        """
        shutil.rmtree(self._pool.scratch, ignore_errors=True)
        self._check_free_space()
        try:
            with Flusher(self._pool, self.shard_cache) as flusher:
                bytes_read, bytes_written = self._write_shards(workers, stats, flusher)
            segments = []
            new_names: set[str] = set()
            for keys, tasks, segment in self._segments:
                if segment is None:
                    segment, table_bytes = self.shard_cache.add_segment(tasks, keys)
                    new_names.update(segment.shards)
                    bytes_written += table_bytes
                segments.append(segment)
            self._pool.sync(new_names)
        finally:
            shutil.rmtree(self._pool.scratch, ignore_errors=True)
        return WrittenShards(segments, bytes_read, bytes_written)

    def _plan_segments(self, *, checks_pool: bool) -> Iterator[_PlannedSegment]:
        count = shards_in_segment(self.layout)
        steps = count * self.layout.steps
        all_keys = frame_keys(self._assembly, self.keys)
        keys = np.split(all_keys, range(steps, len(all_keys), steps))
        trusted = set() if checks_pool else self._previous.tables_of_unlinked(self.layout)
        finished = [self.shard_cache.segment(of_segment, trusted) for of_segment in keys]
        shard_count = -(-len(all_keys) // self.layout.steps)
        wanted = np.repeat([segment is None for segment in finished], count)[:shard_count]
        tasks = plan(self._assembly, self.layout, self.keys, wanted)
        for number, segment in enumerate(finished):
            shards = range(shard_count)[number * count : (number + 1) * count]
            own_tasks = [] if segment else [tasks[shard] for shard in shards]
            yield _PlannedSegment(keys[number], own_tasks, segment)

    def _unfinished_tasks(self) -> Iterator[ShardTask]:
        for segment in self._segments:
            yield from (task for task in segment.tasks if not self.shard_cache.shard(task))

    def _choose_readers(self, task: ShardTask) -> ShardJob:
        """Decide where each field of a shard is taken from."""
        reused, spilled, direct = [], [], []
        for whole_part in task.parts:
            for part, reused_fields in self._previous.divide(whole_part):
                if reused_fields:
                    reused.append((part, reused_fields))
                elif needs_spill(part.source_slice, self.layout.steps):
                    scratch = self._pool.scratch
                    tiles = tiles_holding(part.source_slice, part.steps, part.channels, scratch)
                    spilled.append((part, list(tiles)))
                else:
                    direct.append(part)
        reused_computed, self._missing[task] = self._computed.divide(self._frames_of(task))
        return ShardJob(task, reused, spilled, direct, reused_computed)

    def _frames_of(self, task: ShardTask) -> slice:
        first = task.number * self.layout.steps
        return slice(first, first + task.steps)

    def _is_exact(self, job: ShardJob) -> bool:
        """Whether the job's copied channels have the sources' values, and so may feed formulas."""
        return not (job.reused and self.layout.encoder.is_lossy)

    def _with_computations(self, job: ShardJob) -> ShardJob:
        """The job with the tasks that make its missing fields, which are planned only when due."""
        first = self._frames_of(job.task).start
        computed = []
        for missing in self._missing[job.task]:
            for frames, work in self._computed.tasks(missing, uses_shard=self._is_exact(job)):
                computed.append((slice(frames.start - first, frames.stop - first), work))
        return replace(job, computed=computed) if computed or job.computed else job

    def _write_shards(
        self, workers: Workers, stats: StatsConfig, flusher: Flusher
    ) -> tuple[int, int]:
        """Run the jobs, each batch after its scratch files. Returns the bytes read and written."""
        grid = self._assembly.grid
        is_large = self.bytes_to_write > _BYTES_WORTH_CACHING and not workers.config.dask
        direct = is_large and self._pool.takes_direct_writes()
        make_shard = ShardMaker(self._pool, self.layout, grid.weights, points_as_rows(grid), direct)
        numbers = {job.task.number for job in self._jobs}
        gatherer = Gatherer(self._cache, stats, self._assembly, self.layout, numbers)
        scratch = Scratch(workers)
        bytes_read = bytes_written = 0
        waiting = self._jobs
        while waiting:
            # A shard waits for the statistics of the one before it, which must so start first.
            in_order = sorted(waiting, key=lambda job: job.task.number)
            planned = map(self._with_computations, in_order)
            waiting = []
            for jobs in scratch.prepared(planned, lambda job: job.scratch_files):
                load = self._workload(jobs)
                maker = replace(make_shard, commits=not workers.uses_threads(load, len(jobs)))
                if not maker.commits and gatherer.memory < workers.budget / 2:
                    gatherer.expect(job.task.number for job in jobs)
                    maker = replace(maker, gatherer=gatherer)
                for job, shard in workers.run(maker, jobs, load, self._shard_bytes):
                    if shard is None:
                        self._missing[job.task] = [self._computed.all_of(self._frames_of(job.task))]
                        waiting.append(replace(job, reused_computed=[]))
                        continue
                    flusher.add(job.task, shard)
                    bytes_read += shard.bytes_read
                    bytes_written += shard.bytes_written
        return scratch.bytes_read + bytes_read, bytes_written

    def _shard_bytes(self, job: ShardJob) -> int:
        """The size of a job's shard, before any compression."""
        return self.layout.file_size(job.task.steps)

    def _workload(self, jobs: list[ShardJob]) -> Workload:
        """Estimate the memory for one of these jobs, and whether processes would pay."""
        field_bytes = 4 * prod(self._assembly.grid.shape)
        shard_bytes = max(job.task.steps for job in jobs) * self.layout.channels * field_bytes
        memory = shard_bytes
        if self.layout.encoder.is_lossy or any(
            job.reused or job.reused_computed or job.scratch_files for job in jobs
        ):
            memory += shard_bytes  # A second copy of the values.
        if any(job.sums for job in jobs):
            memory += 2 * shard_bytes  # Accumulations are added up in float64.

        # A decoder makes several copies of one read and of one chunk, both before coarsening.
        parts = _direct_parts(jobs)
        source_field = max((part.source_slice.field_bytes for part in parts), default=field_bytes)
        read_bytes = min(shard_bytes * source_field // field_bytes, max(READ_BYTES, source_field))
        chunk_bytes = max((part.source_slice.chunk_bytes for part in parts), default=0)
        memory += 4 * read_bytes + 4 * chunk_bytes

        compressed = sum(
            part.source_bytes for part in parts if favours_processes(part.source_slice)
        )
        in_shards = [
            work for job in jobs for _, work in job.computed if isinstance(work, Computation)
        ]
        memory += max(map(memory_for, in_shards), default=0)
        for computation in filter(decompresses, in_shards):
            compressed += len(computation.times) * len(computation.series) * field_bytes
        return Workload(
            "Writing the store", memory, needs_processes=compressed > BYTES_WORTH_PROCESSES
        )

    def _check_free_space(self) -> None:
        needed = self._least_space_needed()
        folder = self._pool.root.parent
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise WxError(
                f"{folder}: the build needs at least {decimal(int(needed))}, but {decimal(free)} "
                "is free. Run `wx gc`, free some space, or choose fewer `channels` or a smaller "
                "`encoding`."
            )

    def _least_space_needed(self) -> float:
        """Count only shards that cannot equal the previous store's, to never refuse in vain."""
        layout = self.layout
        unmoved_steps = self._steps_shared_with_previous()
        new_jobs = [
            job
            for job in self._jobs
            if job.task.number * layout.steps + job.task.steps > unmoved_steps
        ]
        shard_bytes: float = sum(map(self._shard_bytes, new_jobs))
        if not layout.encoder.has_fixed_size:
            shard_bytes *= _MIN_COMPRESSED_SHARE
        # Each row of the table is kept twice: in the cache, and in its segment.
        rows = layout.channels * sum(job.task.steps for job in new_jobs)
        table_bytes = 2 * row_type(layout).itemsize * rows
        all_files = (files for _, files in batches(self._jobs, lambda job: job.scratch_files))
        scratch_bytes = max((sum(file.nbytes for file in files) for files in all_files), default=0)
        return shard_bytes + table_bytes + scratch_bytes

    def _steps_shared_with_previous(self) -> int:
        """For how many steps from the start the previous store has the same times and layout."""
        previous = self._previous.store
        if previous is None or previous.layout != self.layout:
            return 0
        times = self._assembly.times
        common = min(len(previous.times), len(times))
        differing = np.flatnonzero(previous.times.seconds[:common] != times.seconds[:common])
        return int(differing[0]) if len(differing) else common


def _direct_parts(jobs: list[ShardJob]) -> list[ShardPart]:
    """The parts that are read straight from their files."""
    parts = []
    for job in jobs:
        parts += job.direct
    return parts
