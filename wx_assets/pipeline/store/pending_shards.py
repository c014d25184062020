"""The shards that a new store still lacks: where their fields come from, and writing them.

A shard that an earlier build finished is skipped. Each field of the others comes by the quickest
route: from the previous store, through scratch files (`spill.py`), or straight from its file.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from rich.filesize import decimal

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES, SourceSlice
from wx_assets.pipeline.store.plan import ShardPart, ShardTask, plan
from wx_assets.pipeline.store.previous_store import PreviousStore
from wx_assets.pipeline.store.shard_cache import Segment, ShardCache
from wx_assets.pipeline.store.shard_writer import ShardJob, ShardMaker
from wx_assets.pipeline.store.spill import Tile, needs_spill, tiles_holding
from wx_catalog.artifacts.table import row_type, shards_in_segment
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.reuse.cache import Cache
from wx_catalog.reuse.pool import Pool

_SCRATCH_BYTES = 2 << 30  # Of scratch files, after which shards are made from them.
_BYTES_WORTH_PROCESSES = 256 << 20  # Decompressing so much pays for starting worker processes.
_MIN_COMPRESSED_SHARE = 0.2  # Real fields shrink to between 0.25 and 0.65.


@dataclass(frozen=True)
class WrittenShards:
    """All shards of a store, once they are in the pool, and what writing the missing ones cost."""

    segments: list[Segment]
    bytes_read: int  # From the sources, as float32.
    bytes_written: int


class _PlannedSegment(NamedTuple):
    """The shards that share one file of the store's table."""

    tasks: list[ShardTask]
    finished: Segment | None  # If an earlier build made all of it.


class PendingShards:
    """The shards of a store that are not yet in the pool.

    Finding them reads no values and writes nothing, so `wx status` can ask what a build would cost.
    """

    def __init__(self, cache: Cache, assembly: Assembly, encoding: str) -> None:
        self.layout = ShardLayout.choose(
            len(assembly.channels), *assembly.grid.shape, encoding, len(assembly.grid.dims)
        )
        self.shard_cache = ShardCache(cache, self.layout, assembly.grid)
        self._assembly = assembly
        self._pool = Pool(cache.folder)
        self._previous = PreviousStore(cache, assembly, encoding)
        self._segments = list(self._plan_segments())
        self._jobs = [self._choose_readers(task) for task in self._unfinished_tasks()]

    @property
    def bytes_to_read(self) -> int:
        """How much must be read from the sources, as float32."""
        direct = sum(part.source_bytes for part in _direct_parts(self._jobs))
        return direct + _scratch_bytes(self._jobs)

    @property
    def bytes_to_write(self) -> int:
        """The most that will be written. A shard whose values turn out the same is not."""
        return sum(map(self._shard_bytes, self._jobs))

    def write(self, workers: Workers) -> WrittenShards:
        """Put the missing shards, and their segments of the table, into the pool."""
        shutil.rmtree(self._pool.scratch, ignore_errors=True)
        self._check_free_space()
        try:
            bytes_read, bytes_written = self._write_shards(workers)
            segments = []
            for tasks, segment in self._segments:
                if segment is None:
                    segment, table_bytes = self.shard_cache.add_segment(tasks)
                    bytes_written += table_bytes
                segments.append(segment)
        finally:
            shutil.rmtree(self._pool.scratch, ignore_errors=True)
        return WrittenShards(segments, bytes_read, bytes_written)

    def _plan_segments(self) -> Iterator[_PlannedSegment]:
        all_tasks = plan(self._assembly, self.layout)
        count = shards_in_segment(self.layout)
        for start in range(0, len(all_tasks), count):
            tasks = all_tasks[start : start + count]
            yield _PlannedSegment(tasks, self.shard_cache.segment(tasks))

    def _unfinished_tasks(self) -> Iterator[ShardTask]:
        for segment in self._segments:
            if segment.finished is None:
                yield from (task for task in segment.tasks if not self.shard_cache.shard(task))

    def _choose_readers(self, task: ShardTask) -> ShardJob:
        """Decide where each field of a shard is taken from."""
        reused, spilled, direct = [], [], []
        for whole_part in task.parts:
            for part, reused_fields in self._previous.divide(whole_part):
                if reused_fields:
                    reused.append((part, reused_fields))
                elif needs_spill(part.source_slice, self.layout):
                    scratch = self._pool.scratch
                    tiles = tiles_holding(part.source_slice, part.steps, part.channels, scratch)
                    spilled.append((part, list(tiles)))
                else:
                    direct.append(part)
        return ShardJob(task, reused, spilled, direct)

    def _write_shards(self, workers: Workers) -> tuple[int, int]:
        """Run the jobs, each batch after its scratch files. Returns the bytes read and written."""
        make_shard = ShardMaker(self._pool, self.layout, self._assembly.grid.weights)
        bytes_read = bytes_written = 0
        on_disk: set[Tile] = set()
        for jobs in _batches(self._jobs):
            tiles = _tiles_of(jobs)
            for tile in on_disk - set(tiles):
                tile.path.unlink()
            bytes_read += _write_tiles([tile for tile in tiles if tile not in on_disk], workers)
            on_disk = set(tiles)
            for job, shard in workers.run(
                make_shard, jobs, self._workload(jobs), self._shard_bytes
            ):
                self.shard_cache.add_shard(job.task, shard)
                bytes_read += shard.bytes_read
                bytes_written += shard.bytes_written
        return bytes_read, bytes_written

    def _shard_bytes(self, job: ShardJob) -> int:
        """The size of a job's shard, before any compression."""
        return self.layout.file_size(job.task.steps)

    def _workload(self, jobs: list[ShardJob]) -> Workload:
        """Estimate the memory for one of these jobs, and whether processes would pay."""
        field_bytes = 4 * prod(self._assembly.grid.shape)
        shard_bytes = max(job.task.steps for job in jobs) * self.layout.channels * field_bytes
        memory = shard_bytes
        if self.layout.encoder.is_lossy or any(job.reused or job.spilled for job in jobs):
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
            part.source_bytes for part in parts if _favours_processes(part.source_slice)
        )
        return Workload(
            "Writing the store", memory, needs_processes=compressed > _BYTES_WORTH_PROCESSES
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
        scratch_bytes = max(map(_scratch_bytes, _batches(self._jobs)), default=0)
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


def _tiles_of(jobs: list[ShardJob]) -> list[Tile]:
    """The tiles that these jobs read, each once, in order of first use."""
    tiles = []
    for job in jobs:
        for _, tiles_of_part in job.spilled:
            tiles += tiles_of_part
    return list(dict.fromkeys(tiles))


def _scratch_bytes(jobs: list[ShardJob]) -> int:
    return sum(tile.nbytes for tile in _tiles_of(jobs))


def _batches(jobs: list[ShardJob]) -> Iterator[list[ShardJob]]:
    """Cut the jobs into batches whose tiles are on disk together, to bound the scratch space."""
    batch: list[ShardJob] = []
    batch_tiles: set[Tile] = set()
    for job in jobs:
        tiles = set(_tiles_of([job]))
        needs_more_tiles = not tiles <= batch_tiles
        if needs_more_tiles and sum(tile.nbytes for tile in batch_tiles) > _SCRATCH_BYTES:
            yield batch
            batch = []
            batch_tiles = set()
        batch.append(job)
        batch_tiles |= tiles
    if batch:
        yield batch


def _favours_processes(source_slice: SourceSlice) -> bool:
    return source_slice.piece.compressed and not source_slice.file.prefers_threads


def _write_tiles(tiles: list[Tile], workers: Workers) -> int:
    """Decode the tiles into their scratch files, and return the bytes read."""
    memory = max((4 * tile.nbytes + 2 * tile.source_slice.chunk_bytes for tile in tiles), default=0)
    compressed = sum(tile.nbytes for tile in tiles if _favours_processes(tile.source_slice))
    load = Workload(
        "Decoding long chunks", memory, needs_processes=compressed > _BYTES_WORTH_PROCESSES
    )
    return sum(size for _, size in workers.run(Tile.write, tiles, load, lambda tile: tile.nbytes))
