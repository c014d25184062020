"""The shards that a store still lacks: where their fields come from, and making them."""

import shutil
from collections.abc import Iterator
from math import prod

import numpy as np
from rich.filesize import decimal

from wx_assets.pipeline.assembly.assemble import Assembly
from wx_assets.pipeline.execution.workers import Workers, Workload
from wx_assets.pipeline.inventory.source_slice import READ_BYTES
from wx_assets.pipeline.store.plan import ShardTask, plan
from wx_assets.pipeline.store.previous_store import PreviousStore
from wx_assets.pipeline.store.shard_cache import Segment, ShardCache
from wx_assets.pipeline.store.shard_writer import ShardJob, ShardMaker
from wx_assets.pipeline.store.spill import Tile, needs_spill, tiles
from wx_catalog.artifacts.table import row_type, shards_in_segment
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.reuse.cache import Cache
from wx_catalog.reuse.pool import Pool

_WAVE_BYTES = 2 << 30  # Of scratch files, after which shards are made from them.
_WORTH_PROCESSES = 256 << 20  # Bytes to decompress that pay for starting them.
_LEAST_LZ4_SHARE = 0.4  # Real fields shrink to about 0.55.


class Work:
    """Working it out reads no values and writes nothing."""

    def __init__(self, cache: Cache, assembly: Assembly, encoding: str) -> None:
        grid = assembly.grid
        self.layout = layout = ShardLayout.choose(len(assembly.channels), *grid.shape, encoding)
        self.finished = ShardCache(cache, layout, grid)
        self.bytes_read = self.bytes_written = 0
        self._assembly, self._pool = assembly, Pool(cache.folder)
        self._donor = PreviousStore(cache, assembly, encoding)
        tasks, count = plan(assembly, layout), shards_in_segment(layout)
        self._groups = [tasks[at : at + count] for at in range(0, len(tasks), count)]
        self._segments = [self.finished.segment(group) for group in self._groups]
        self.orders = [
            self._order(task)
            for group, segment in zip(self._groups, self._segments, strict=True)
            for task in (() if segment else group)
            if not self.finished.shard(task)
        ]

    @property
    def bytes_to_read(self) -> int:
        """From the sources, as float32."""
        direct = (part for order in self.orders for part in order.direct)
        spilled = sum(tile.nbytes for tile in _tiles(self.orders))
        return spilled + sum(part.fields * part.source_slice.field_bytes for part in direct)

    @property
    def bytes_to_write(self) -> int:
        """At most: a shard is not written again if its values turn out the same."""
        return sum(map(self._size, self.orders))

    def run(self, workers: Workers) -> list[Segment]:
        shutil.rmtree(self._pool.scratch, ignore_errors=True)
        self._check_space()
        try:
            self._make_shards(workers)
            segments = []
            for group, segment in zip(self._groups, self._segments, strict=True):
                if segment is None:
                    segment, written = self.finished.add_segment(group)
                    self.bytes_written += written
                segments.append(segment)
        finally:
            shutil.rmtree(self._pool.scratch, ignore_errors=True)
        return segments

    def _order(self, task: ShardTask) -> ShardJob:
        order = ShardJob(task)
        for part, gift in (each for whole in task.parts for each in self._donor.divide(whole)):
            if gift:
                order.gifts.append((part, gift))
            elif needs_spill(part.source_slice, self.layout):
                own = tiles(part.source_slice, part.steps, part.channels, self._pool.scratch)
                order.spilled.append((part, list(own)))
            else:
                order.direct.append(part)
        return order

    def _make_shards(self, workers: Workers) -> None:
        maker = ShardMaker(self._pool, self.layout, self._assembly.grid.weights)
        spilled: set[Tile] = set()
        for wave in _waves(self.orders):
            needed = _tiles(wave)
            for tile in spilled - set(needed):
                tile.path.unlink()
            fresh, spilled = [tile for tile in needed if tile not in spilled], set(needed)
            for _, size in workers.run(Tile.write, fresh, _spill_load(fresh), lambda t: t.nbytes):
                self.bytes_read += size
            for order, shard in workers.run(maker, wave, self._shard_load(wave), self._size):
                self.finished.add_shard(order.task, shard)
                self.bytes_read += shard.bytes_read
                self.bytes_written += shard.bytes_written

    def _size(self, order: ShardJob) -> int:
        return self.layout.file_size(order.task.steps)

    def _shard_load(self, orders: list[ShardJob]) -> Workload:
        layout, field = self.layout, 4 * prod(self._assembly.grid.shape)
        shard = max(order.task.steps for order in orders) * layout.channels * field
        parts = [part for order in orders for part in order.direct]
        chunk = max((part.source_slice.chunk_bytes for part in parts), default=0)
        fine = max((part.source_slice.field_bytes for part in parts), default=field)
        held = shard * (2 if layout.is_packed or any(o.gifts or o.spilled for o in orders) else 1)
        held += 2 * shard * any(order.sums for order in orders)
        memory = held + 4 * min(shard * fine // field, max(READ_BYTES, fine)) + 4 * chunk
        packed = sum(
            p.fields * p.source_slice.field_bytes for p in parts if p.source_slice.piece.compressed
        )
        return Workload("Writing the store", memory, serial=packed > _WORTH_PROCESSES)

    def _check_space(self) -> None:
        """Counts only shards that cannot equal the last store's, so it never refuses in vain."""
        layout, old = self.layout, self._donor.store
        kept = 0
        if old is not None and old.layout == layout:
            common = min(len(old.times), len(seconds := self._assembly.times.seconds))
            differs = np.flatnonzero(old.times.seconds[:common] != seconds[:common])
            kept = int(differs[0]) if len(differs) else common
        certain = [o for o in self.orders if o.task.number * layout.steps + o.task.steps > kept]
        needed = sum(map(self._size, certain)) * (_LEAST_LZ4_SHARE if layout.is_compressed else 1)
        needed += (
            2 * row_type(layout).itemsize * layout.channels * sum(o.task.steps for o in certain)
        )
        needed += max((sum(t.nbytes for t in _tiles(w)) for w in _waves(self.orders)), default=0)
        home = self._pool.root.parent
        if needed > (free := shutil.disk_usage(home).free):
            raise WxError(
                f"{home}: the build needs at least {decimal(int(needed))}, but {decimal(free)} is "
                "free. Run `wx gc`, free some space, or choose fewer `channels` or a smaller "
                "`encoding`."
            )


def _tiles(orders: list[ShardJob]) -> list[Tile]:
    return list({tile: None for order in orders for _, own in order.spilled for tile in own})


def _waves(orders: list[ShardJob]) -> Iterator[list[ShardJob]]:
    """Runs of shards whose tiles are on disk together."""
    wave: list[ShardJob] = []
    held: set[Tile] = set()
    for order in orders:
        fresh = set(_tiles([order])) - held
        if fresh and sum(tile.nbytes for tile in held) > _WAVE_BYTES:
            yield wave
            wave, held = [], set(_tiles([order]))
        wave.append(order)
        held |= fresh
    if wave:
        yield wave


def _spill_load(fresh: list[Tile]) -> Workload:
    memory = max((4 * tile.nbytes + 2 * tile.source_slice.chunk_bytes for tile in fresh), default=0)
    packed = sum(tile.nbytes for tile in fresh if tile.source_slice.piece.compressed)
    return Workload("Decoding long chunks", memory, serial=packed > _WORTH_PROCESSES)
