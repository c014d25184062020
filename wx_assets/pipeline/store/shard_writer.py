"""Running a shard task: gather its fields, tabulate them, and put the shard in the pool."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.reading import open_reader, read_stored, task_memory
from wx_assets.pipeline.execution.revisions import SHARDS
from wx_assets.pipeline.store.missing import shard_mask
from wx_assets.pipeline.store.plan import Part, ShardTask
from wx_assets.pipeline.store.previous_store import ReusedFields
from wx_assets.pipeline.store.spill import Tile
from wx_assets.pipeline.table.tabulate import tabulate
from wx_assets.sources.model.found import UnreadableError
from wx_catalog.artifacts.table import field_hashes, rows_at, stored_hashes
from wx_catalog.errors import WxError
from wx_catalog.frames.packing import unpack
from wx_catalog.frames.shards import ShardLayout, shard_bytes
from wx_catalog.hashing import array_digest, digest
from wx_catalog.reuse.pool import Pool


@dataclass(frozen=True)
class Shard:
    name: str  # In the pool.
    size: int
    rows: NDArray[Any]
    missing: bytes
    bytes_read: int = 0
    bytes_written: int = 0


@dataclass(frozen=True)
class ShardJob:
    """A task, and the quickest way to each of its fields."""

    task: ShardTask
    gifts: list[tuple[Part, ReusedFields]] = field(default_factory=list)
    spilled: list[tuple[Part, list[Tile]]] = field(default_factory=list)
    direct: list[Part] = field(default_factory=list)

    @property
    def sums(self) -> list[Part]:
        return [part for part in self.task.parts if part.sign]


@dataclass(frozen=True)
class ShardMaker:
    pool: Pool
    layout: ShardLayout
    weights: NDArray[np.float64]

    def __call__(self, order: ShardJob) -> Shard:
        layout, values = self.layout, self._buffer(order.task.steps)
        packed, direct = [], list(order.direct)
        for part, gift in order.gifts:
            try:
                packed += _receive(part, gift, values)
            except WxError:  # The old store is damaged, or has just been removed.
                direct.append(part)
        for part, tiles in order.spilled:
            for tile in () if part.sign else tiles:
                tile.copy_into(part.steps, part.channels, values[part.into])
        _read_all([part for part in direct if not part.sign], values)
        _add_up(order, values)
        rows, stored = tabulate(values, self.weights, layout)
        for into, their_rows, their_values in packed:
            rows[into], stored[into] = their_rows, their_values
        name = digest([SHARDS, asdict(layout), array_digest(rows["hash"])], 32)
        size, written = self.pool.size(name), 0
        if size is None or (not layout.is_compressed and size != layout.file_size(len(rows))):
            size = written = self.pool.put(name, shard_bytes(layout, stored))
        read = sum(part.fields * part.source_slice.field_bytes for part in direct)
        return Shard(name, size, rows, shard_mask(values, rows), read, written)

    def _buffer(self, steps: int) -> NDArray[np.float32]:
        shape = (steps, *self.layout.frame_shape)
        return np.ndarray(shape, np.float32, task_memory(4 * prod(shape)))


def _receive(part: Part, gift: ReusedFields, values: NDArray[np.float32]) -> list[tuple[Any, ...]]:
    """Fills `values`. From an int16 store, also returns its own rows and fields to go over them."""
    store = open_reader(gift.store).store
    fields = read_stored(gift.store, gift.frames, gift.channels, raw=True)
    rows = rows_at(store, gift.frames)[:, gift.channels]
    hashes = field_hashes(fields.reshape(-1, *store.grid.shape))
    if not np.array_equal(hashes, stored_hashes(rows).ravel()):
        raise WxError(f"{gift.store}: holds other values than it records.")
    is_packed = store.layout.is_packed
    values[part.into] = unpack(fields, rows["scale"], rows["offset"]) if is_packed else fields
    return [(part.into, rows, fields)] * is_packed


def _read_all(parts: list[Part], values: NDArray[np.float32]) -> None:
    unreadable = []
    for file, own in groupby(parts, lambda part: part.source_slice.file):
        try:
            with file.opened() as source:
                for part in own:
                    part.source_slice.read(source, part.steps, part.channels, values[part.into])
        except UnreadableError as error:
            unreadable += error.faults
    if unreadable:
        raise UnreadableError(unreadable)


def _add_up(order: ShardJob, values: NDArray[np.float32]) -> None:
    """In float64 and in order of time, so that it does not matter how files divide the steps."""
    totals: dict[int, NDArray[np.float64]] = defaultdict(lambda: np.zeros(values[:, 0].shape))
    tiles = {id(part): own for part, own in order.spilled}
    for part in sorted(
        order.sums, key=lambda p: (-p.sign, p.source_slice.times.seconds[p.steps.start])
    ):
        slots = range(values.shape[1])[part.into[1]]
        for frame, fields in zip(part.frames, _steps_of(part, tiles.get(id(part))), strict=True):
            for slot, each in zip(slots, fields, strict=True):
                totals[slot][frame] += part.sign * each
    for slot, total in totals.items():
        values[:, slot] = total


def _steps_of(part: Part, tiles: list[Tile] | None) -> Iterator[NDArray[np.float32]]:
    source_slice, channels = part.source_slice, part.channels
    if tiles is None:
        with source_slice.file.opened() as source:
            for steps in source_slice.batches(part.steps, len(channels)):
                yield from source_slice.fields(source, steps, channels)
        return
    for step in range(part.steps.start, part.steps.stop):
        out = np.empty((1, len(channels), *source_slice.subset.grid.shape), np.float32)
        for tile in tiles:
            tile.copy_into(slice(step, step + 1), channels, out)
        yield out[0]
