"""Running a shard task: gather its fields, tabulate them, and put the shard in the pool."""

from dataclasses import asdict, dataclass, field
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.reading import open_reader, read_stored, task_memory
from wx_assets.build.revisions import SHARDS
from wx_assets.build.store.donor import Gift
from wx_assets.build.store.missing import shard_mask
from wx_assets.build.store.plan import Part, ShardTask
from wx_assets.build.store.spill import Tile
from wx_assets.build.table.rows import field_hashes, rows_at, stored_hashes, tabulate
from wx_assets.catalog.pool import Pool
from wx_assets.sources.formats import UnreadableError
from wx_assets.sources.protocol import Box, Source
from wx_training.artifacts.manifest import array_digest, digest
from wx_training.artifacts.packing import unpack
from wx_training.artifacts.shards import ShardLayout, shard_bytes
from wx_training.errors import WxError

READ_BYTES = 16 << 20  # A decoder makes several copies of what it is asked for, so ask for little.


@dataclass(frozen=True)
class Shard:
    name: str  # In the pool.
    size: int
    rows: NDArray[Any]
    missing: bytes
    bytes_read: int = 0
    bytes_written: int = 0


@dataclass(frozen=True)
class Order:
    """A task, and the quickest way to each of its fields."""

    task: ShardTask
    gifts: list[tuple[Part, Gift]] = field(default_factory=list)
    spilled: list[tuple[Part, list[Tile]]] = field(default_factory=list)
    direct: list[Part] = field(default_factory=list)


@dataclass(frozen=True)
class ShardMaker:
    pool: Pool
    layout: ShardLayout
    row_weights: NDArray[np.float64]

    def __call__(self, order: Order) -> Shard:
        layout, values = self.layout, self._buffer(order.task.steps)
        packed, direct = [], list(order.direct)
        for part, gift in order.gifts:
            try:
                packed += _receive(part, gift, values)
            except WxError:  # The old store is damaged, or has just been removed.
                direct.append(part)
        for part, tiles in order.spilled:
            for tile in tiles:
                tile.copy_into(part.steps, part.channels, values[part.into])
            _orient(part, values[part.into])
        _read_all(direct, values)
        rows, stored = tabulate(values, self.row_weights, layout)
        for into, their_rows, their_values in packed:
            rows[into], stored[into] = their_rows, their_values
        name = digest([SHARDS, asdict(layout), array_digest(rows["hash"])], 32)
        size, written = self.pool.size(name), 0
        if size is None or (not layout.is_compressed and size != layout.file_size(len(rows))):
            size = written = self.pool.put(name, shard_bytes(layout, stored))
        read = sum(part.fields for part in direct) * values[0, 0].nbytes
        return Shard(name, size, rows, shard_mask(values, rows), read, written)

    def _buffer(self, steps: int) -> NDArray[np.float32]:
        shape = (steps, *self.layout.frame_shape)
        return np.ndarray(shape, np.float32, task_memory(4 * prod(shape)))


def _receive(part: Part, gift: Gift, values: NDArray[np.float32]) -> list[tuple[Any, ...]]:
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
    for file, own in groupby(parts, lambda part: part.supply.file):
        try:
            with file.opened() as source:
                for part in own:
                    _read(source, part, values[part.into])
        except UnreadableError as error:
            unreadable.append(str(error))
    if unreadable:
        raise UnreadableError("\n".join(unreadable))


def _read(source: Source, part: Part, out: NDArray[np.float32]) -> None:
    length, together = (part.supply.chunks or (1, 1))[:2]
    count = length * max(READ_BYTES // (length * out[0].nbytes), 1)
    wide = len(part.channels) if out[0].nbytes <= READ_BYTES or together > 1 else 1
    first, end = part.steps.start, part.steps.stop
    for start in range(first - first % length, end, count):
        steps = slice(max(start, first), min(start + count, end))
        for at in range(0, len(part.channels), wide):
            into = out[steps.start - first : steps.stop - first, at : at + wide]
            source.read(part.supply.piece, Box(steps, part.channels[at : at + wide]), into)
    _orient(part, out)


def _orient(part: Part, values: NDArray[np.float32]) -> None:
    if not part.supply.orientation.is_identity:
        for frame in values:
            frame[...] = part.supply.orientation.apply(frame)
