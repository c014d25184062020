"""Making one shard: gather its fields, measure them for the table, and put it in the pool.

A field comes from the previous store if that has it, from a scratch file if its source has chunks
that span many shards, and otherwise straight from its source file. A computed field that the
previous store lacks comes from a scratch file too, or is worked out from the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.reading import open_store, read_stored, task_memory
from wx_assets.pipeline.execution.revisions import SHARDS
from wx_assets.pipeline.inventory.fingerprints import SourceFile
from wx_assets.pipeline.inventory.prefetch import PlannedRead, prefetch
from wx_assets.pipeline.inventory.source_slice import FieldInSource
from wx_assets.pipeline.recipes.resets import ResetCheck
from wx_assets.pipeline.recipes.time_steps import BEFORE_ANY_TERM, add_term
from wx_assets.pipeline.stats.gathering import Gatherer
from wx_assets.pipeline.store.computation import Computation
from wx_assets.pipeline.store.computed_tile import ComputedTile
from wx_assets.pipeline.store.missing import shard_mask
from wx_assets.pipeline.store.plan import ShardPart, ShardTask, Target
from wx_assets.pipeline.store.previous_store import ReusedFields
from wx_assets.pipeline.store.spill import Tile
from wx_assets.pipeline.table.tabulate import tabulate
from wx_assets.sources.model.found import UnreadableError
from wx_assets.sources.model.protocol import Source
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.table import field_hashes, rows_at, stored_hashes
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout, shard_bytes
from wx_catalog.hashing import array_digest, digest


@dataclass(frozen=True)
class Shard:
    """A finished shard, whose bytes are in the pool or on their way there."""

    name: str  # In the pool.
    size: int  # In bytes.
    rows: NDArray[Any]  # Of the table: (time, channel).
    missing: bytes  # The mask of points that are ever missing in it.
    bytes_read: int = 0  # From local source files, as float32.
    bytes_written: int = 0
    staged: Path | None = None  # Where its bytes are, if they have yet to be committed.


@dataclass(frozen=True, slots=True)
class ShardJob:
    """A shard's task, with its parts sorted by the quickest way to their fields."""

    task: ShardTask
    reused: list[tuple[ShardPart, ReusedFields]] = field(default_factory=list)
    spilled: list[tuple[ShardPart, list[Tile]]] = field(default_factory=list)  # In scratch files.
    direct: list[ShardPart] = field(default_factory=list)  # In source files.
    reused_computed: list[tuple[Target, ReusedFields]] = field(default_factory=list)
    # Each after the shard's steps that it fills.
    computed: list[tuple[slice, Computation | ComputedTile]] = field(default_factory=list)

    @property
    def scratch_files(self) -> list[Tile | ComputedTile]:
        """The files that must be written before it runs."""
        decoded = [tile for _, tiles in self.spilled for tile in tiles]
        return [*decoded, *(work for _, work in self.computed if isinstance(work, ComputedTile))]

    @property
    def sums(self) -> list[ShardPart]:
        """The parts that are terms of an accumulation, and so are added and not copied."""
        return [part for part in self.task.parts if part.sign]


class _PackedFields(NamedTuple):
    """A part as a lossy store held it. Packing its values again would lose more of them."""

    into: Target
    rows: NDArray[Any]
    stored: NDArray[Any]


@dataclass(frozen=True)
class ShardMaker:
    """Makes the shard of a job when called. It can be pickled, to run on any worker."""

    pool: Pool
    layout: ShardLayout
    weights: NDArray[np.float64]  # The grid's area weights.
    point_rows: NDArray[np.intp] | None  # The grid's `points_as_rows`.
    direct: bool = False  # Whether shards are written past the page cache.
    commits: bool = True  # If not, the build's `Flusher` does.
    gatherer: Gatherer | None = None  # With one, it runs only on this process's threads.

    def __call__(self, job: ShardJob) -> Shard | None:
        """None if the previous store has lost a computed field, which must then be planned."""
        try:
            return self._make(job)
        finally:
            if self.gatherer:
                self.gatherer.release(job.task.number)

    def _make(self, job: ShardJob) -> Shard | None:
        shape = (job.task.steps, *self.layout.frame_shape)
        values: NDArray[np.float32] = np.ndarray(shape, np.float32, task_memory(4 * prod(shape)))

        already_packed: list[_PackedFields] = []
        for into, reused in job.reused_computed:
            if not _copy_from_previous_store(reused, into, values, already_packed):
                return None
        direct = list(job.direct)
        for part, reused in job.reused:
            if not _copy_from_previous_store(reused, part.into, values, already_packed):
                direct.append(part)
        prefetch(PlannedRead(part.source_slice, part.steps, part.channels) for part in direct)
        _copy_from_scratch_files(job, values)
        _read_from_sources([part for part in direct if not part.sign], values)
        _accumulate(job, values)
        bytes_read = _compute(job, values)

        rows, stored = tabulate(values, self.weights, self.layout, self.point_rows)
        for packed in already_packed:
            rows[packed.into] = packed.rows
            stored[packed.into] = packed.stored
        if self.gatherer:
            self.gatherer.add(job.task.number, stored, rows)
            self.gatherer.release(job.task.number)

        name = pool_name(self.layout, rows["hash"])
        size = self.pool.size(name)
        bytes_written, staged = 0, None
        if size is None or not self.layout.is_possible_size(size, job.task.steps):
            content = shard_bytes(self.layout, stored, rows)
            staged, size = self.pool.stage(content, direct=self.direct)
            bytes_written = size
            if self.commits:
                self.pool.commit(staged, name)
                staged = None
        bytes_read += sum(part.source_slice.counted_bytes(part.source_bytes) for part in direct)
        return Shard(name, size, rows, shard_mask(values, rows), bytes_read, bytes_written, staged)


def pool_name(layout: ShardLayout, hashes: NDArray[np.uint64]) -> str:
    """Return a shard's name in the pool, from the hashes (time, channel) of its source fields.

    A store's version hashes these names, so what goes into them must never change.
    """
    return digest([SHARDS, layout.to_record(), array_digest(hashes)], 32)


def _copy_from_previous_store(
    reused: ReusedFields, into: Target, values: NDArray[np.float32], packed: list[_PackedFields]
) -> bool:
    """Fill a block of `values`, and add it to `packed` if it was. False if it cannot be read."""
    try:
        encoding = open_store(reused.store).layout.encoder
        rows, stored = _read_reused(reused)
    except WxError:  # The previous store is damaged, or has just been removed.
        return False
    packing = [rows[column] for column in encoding.packing_columns]
    encoding.to_physical(stored, packing, values[into])
    if encoding.is_lossy:
        packed.append(_PackedFields(into, rows, stored))
    return True


def _compute(job: ShardJob, values: NDArray[np.float32]) -> int:
    """Fill the computed channels of `values`, and return the bytes read from source files."""
    bytes_read = 0
    for steps, work in job.computed:
        if isinstance(work, ComputedTile):
            work.copy_into(values[steps])
        else:
            bytes_read += work.fill(dict(enumerate(values[steps].swapaxes(0, 1))))
    return bytes_read


def _read_reused(reused: ReusedFields) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the table rows and the stored values of some fields, checked against each other."""
    store = open_store(reused.store)
    stored = read_stored(reused.store, reused.frames, reused.channels, raw=True)
    rows = rows_at(store, reused.frames)[:, reused.channels]
    hashes = field_hashes(stored.reshape(-1, *store.grid.shape))
    if not np.array_equal(hashes, stored_hashes(rows).ravel()):
        raise WxError(f"{reused.store}: holds other values than it records.")
    return rows, stored


def _copy_from_scratch_files(job: ShardJob, values: NDArray[np.float32]) -> None:
    for part, tiles in job.spilled:
        if not part.sign:
            for tile in tiles:
                tile.copy_into(part.steps, part.channels, values[part.into])


def _read_from_sources(parts: list[ShardPart], values: NDArray[np.float32]) -> None:
    """Fill these parts of `values`. Every file is tried, so that one error lists all bad ones."""
    by_file: dict[SourceFile, list[ShardPart]] = {}
    for part in parts:
        by_file.setdefault(part.source_slice.file, []).append(part)
    faults = []
    for file, parts_of_file in by_file.items():
        try:
            with file.opened() as source:
                for together in _sharing_chunks(parts_of_file):
                    _read_together(source, together, values)
        except UnreadableError as error:
            faults += error.faults
    if faults:
        raise UnreadableError(faults)


def _sharing_chunks(parts: list[ShardPart]) -> list[list[ShardPart]]:
    """Group the parts that differ only in their channels, where a chunk holds several.

    `channels: [z_500, t_500, z_850, t_850]` cuts each variable into one part for each level.
    """
    groups: dict[object, list[ShardPart]] = {}
    for part in parts:
        chunks = part.source_slice.piece.chunks
        times = (part.steps.start, part.steps.stop, part.into.times.start)
        key = (part.source_slice, times) if chunks and chunks[1] > 1 else id(part)
        groups.setdefault(key, []).append(part)
    return list(groups.values())


def _read_together(source: Source, parts: list[ShardPart], values: NDArray[np.float32]) -> None:
    """Fill a group of `_sharing_chunks`, decoding each chunk once."""
    first, source_slice = parts[0], parts[0].source_slice
    if len(parts) == 1:
        source_slice.read(source, first.steps, first.channels, values[first.into])
        return
    channels = [channel for part in parts for channel in part.channels]
    targets = np.concatenate([np.arange(values.shape[1])[part.into.channels] for part in parts])
    frames = values[first.into.times]
    for steps in source_slice.batches(first.steps, len(channels)):
        batch = slice(steps.start - first.steps.start, steps.stop - first.steps.start)
        frames[batch, targets] = source_slice.read_fields(source, steps, channels)


def _accumulate(job: ShardJob, values: NDArray[np.float32]) -> None:
    """Fill the accumulated channels of `values` with the sums, means or extremes of their terms.

    Terms are added in float64 and in order of time, so that it does not matter how files divide
    the steps.
    """
    totals: dict[int, NDArray[np.float64]] = {}
    resets = ResetCheck()
    for part in job.sums:
        for channel in part.channels:
            resets.note_precision(part.source_slice, channel)
    tiles_of_part = {id(part): tiles for part, tiles in job.spilled}
    for part in sorted(job.sums, key=_order_of_terms):
        _, channel_span = part.into
        channels = range(values.shape[1])[channel_span]
        for channel in set(channels) - totals.keys():
            totals[channel] = np.full(values[:, 0].shape, BEFORE_ANY_TERM[part.method])
        for step, fields in enumerate(_read_steps(part, tiles_of_part.get(id(part)))):
            for position, term in enumerate(fields):
                total = totals[channels[position]][part.frames[step]]
                if part.may_reset:
                    own_channel, own_step = part.channels[position], part.steps.start + step
                    start = FieldInSource(part.source_slice, own_channel, own_step)
                    resets.check(start, before=term, after=total)
                weight = part.weights[step] if part.weights else 1.0
                add_term(total, term, part.method, part.sign * weight)
    resets.finish()
    for channel, all_totals in totals.items():
        values[:, channel] = all_totals


def _order_of_terms(part: ShardPart) -> tuple[int, int]:
    """Sort terms that are added before those that are subtracted, and each kind by time."""
    return -part.sign, part.source_slice.times.seconds[part.steps.start]


def _read_steps(part: ShardPart, tiles: list[Tile] | None) -> Iterator[NDArray[np.float32]]:
    """Yield each step (channel, lat, lon) of a part, from its tiles or else from its source."""
    source_slice, channels = part.source_slice, part.channels
    if tiles is None:
        with source_slice.file.opened() as source:
            for steps in source_slice.batches(part.steps, len(channels)):
                yield from source_slice.read_fields(source, steps, channels)
        return
    for step in range(part.steps.start, part.steps.stop):
        out = np.empty((1, len(channels), *source_slice.subset.grid.shape), np.float32)
        for tile in tiles:
            tile.copy_into(slice(step, step + 1), channels, out)
        yield out[0]
