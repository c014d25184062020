"""Writing the scratch files that tasks read, a batch at a time, so that their space is bounded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeVar

from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES, SourceSlice
from wx_assets.pipeline.store.computation import Computation
from wx_assets.pipeline.store.computed_tile import ComputedTile
from wx_assets.pipeline.store.spill import Tile
from wx_catalog.runtime.machine import usable_cores

Task = TypeVar("Task")
ScratchFile = Tile | ComputedTile

BYTES_WORTH_PROCESSES = 256 << 20  # Decompressing so much pays for starting worker processes.
_CHUNK_BYTES_PER_CORE = 32 << 10
_SCRATCH_BYTES = 2 << 30  # Of scratch files, after which the tasks that read them are run.
_MOST_TASKS = 4096  # In a batch, as they are planned only when it is their turn.
# A kill loses the scratch files, so a batch also ends when they stand for 8 times as much reading.
_SOURCE_BYTES_PER_BYTE = 8


class Scratch:
    """Runs ahead of some tasks, and counts the bytes that it reads from source files."""

    def __init__(self, workers: Workers) -> None:
        self.bytes_read = 0
        self._workers = workers

    def prepared(
        self, tasks: Iterable[Task], files_of: Callable[[Task], Sequence[ScratchFile]]
    ) -> Iterator[list[Task]]:
        """Yield the tasks in batches, each while the files that it reads are on disk."""
        on_disk: set[ScratchFile] = set()
        for batch, files in batches(tasks, files_of):
            for file in on_disk - set(files):
                file.path.unlink()
            missing = [file for file in files if file not in on_disk]
            self._decode([file for file in missing if isinstance(file, Tile)])
            self._compute([file for file in missing if isinstance(file, ComputedTile)])
            on_disk = set(files)
            yield batch
        for file in on_disk:
            file.path.unlink()

    def _decode(self, tiles: list[Tile]) -> None:
        memory = max((4 * t.nbytes + 2 * t.source_slice.chunk_bytes for t in tiles), default=0)
        compressed = sum(tile.nbytes for tile in tiles if favours_processes(tile.source_slice))
        load = Workload(
            "Decoding long chunks",
            memory,
            compressed > BYTES_WORTH_PROCESSES,
            waits=any(tile.source_slice.file.is_remote for tile in tiles),
        )
        done = self._workers.run(Tile.write, tiles, load, lambda tile: tile.nbytes)
        self.bytes_read += sum(size for _, size in done)

    def _compute(self, all_tiles: list[ComputedTile]) -> None:
        for tiles in self.prepared(all_tiles, lambda tile: tile.inputs):
            memory = max(tile.nbytes + memory_for(tile.computation) for tile in tiles)
            compressed = sum(t.source_bytes for t in tiles if decompresses(t.computation))
            load = Workload("Computing channels", memory, compressed > BYTES_WORTH_PROCESSES)
            done = self._workers.run(ComputedTile.write, tiles, load, lambda t: t.source_bytes)
            self.bytes_read += sum(size for _, size in done)


def batches(
    tasks: Iterable[Task], files_of: Callable[[Task], Sequence[ScratchFile]]
) -> Iterator[tuple[list[Task], list[ScratchFile]]]:
    """Cut tasks into batches, each with the files that it reads, in order of first use."""
    batch: list[Task] = []
    files: dict[ScratchFile, None] = {}
    cost = 0
    for task in tasks:
        own_files = dict.fromkeys(files_of(task))
        needs_more = not own_files.keys() <= files.keys()
        if needs_more and (cost > _SCRATCH_BYTES or len(batch) >= _MOST_TASKS):
            yield batch, list(files)
            batch, files, cost = [], {}, 0
        batch.append(task)
        cost += sum(_cost(file) for file in own_files if file not in files)
        files |= own_files
    if batch:
        yield batch, list(files)


def favours_processes(source_slice: SourceSlice) -> bool:
    """Whether decoding it holds a lock for long enough that threads would take turns."""
    piece = source_slice.piece
    has_large_chunks = source_slice.chunk_bytes >= _chunk_bytes_for_threads()
    if source_slice.file.prefers_threads or (piece.decodes_unlocked and has_large_chunks):
        return False
    return piece.compressed


@cache
def _chunk_bytes_for_threads() -> int:
    """Python's own work on each chunk holds its lock, so smaller ones would starve the cores."""
    return usable_cores() * _CHUNK_BYTES_PER_CORE


def decompresses(computation: Computation) -> bool:
    """Whether a computation reads files that favour processes."""
    return not computation.tiles and any(map(favours_processes, _sources_of(computation)))


def memory_for(computation: Computation) -> int:
    """The bytes that a computation needs besides its result. A decoder makes several copies."""
    steps = len(computation.times)
    block = max(group.step_bytes * min(group.block_steps, steps) for group in computation.groups)
    chunk = max((source.chunk_bytes for source in _sources_of(computation)), default=0)
    return 3 * block + 4 * min(READ_BYTES, block) + 4 * chunk


def _sources_of(computation: Computation) -> list[SourceSlice]:
    return [source for series in set(computation.series.values()) for source in series.sources]


def _cost(file: ScratchFile) -> int:
    if isinstance(file, Tile):
        return file.nbytes
    return max(file.nbytes, file.source_bytes // _SOURCE_BYTES_PER_BYTE)
