"""Running a shard task: read its parts, tabulate them, and put the shard in the pool."""

from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.build.missing import shard_mask
from wx_assets.build.plan import Part, ShardTask
from wx_assets.build.survey import DECODING
from wx_assets.build.table import ROW, tabulate
from wx_assets.catalog.cache import Cache
from wx_assets.catalog.pool import Pool
from wx_assets.sources.formats import open_source
from wx_assets.sources.protocol import Source
from wx_training.artifacts.files import atomic_write
from wx_training.artifacts.grid import Grid
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import array_digest, digest
from wx_training.artifacts.shards import DamagedShardError, ShardLayout, read_chunk, write_shard

ALGORITHM = 1  # Raise this when the same values would give other shards or another table.


@dataclass(frozen=True)
class Shard:
    name: str  # In the pool.
    rows: NDArray[Any]
    missing: bytes
    bytes_read: int = 0
    bytes_written: int = 0


class ShardMaker:
    """With `distrust`, a shard in the pool is reused only after its checksums are verified."""

    def __init__(
        self, folder: DatasetFolder, layout: ShardLayout, grid: Grid, *, distrust: bool
    ) -> None:
        self._layout = layout
        self._distrust = distrust
        self._row_weights = grid.row_weights
        self._context = [DECODING, ALGORITHM, asdict(layout), array_digest(grid.lat, grid.lon)]
        self._pool = Pool(folder)
        self._finished = Cache(folder, "shards")
        self._masks: dict[bytes, bytes] = {}

    def make(self, task: ShardTask) -> Shard:
        recipe = [self._context, [part.recipe for part in task.parts]]
        if entry := self._finished.get(recipe):
            rows = np.frombuffer(entry, ROW, task.steps * self._layout.channels).copy()
            rows = rows.reshape(task.steps, -1)
            if self._in_pool(name := self._name(rows), task.steps):
                return Shard(name, rows, self._shared(entry[rows.nbytes :]))
        values = self._read(task)
        rows, stored = tabulate(values, self._row_weights, self._layout)
        missing, written = self._shared(shard_mask(values, rows)), 0
        if not self._in_pool(name := self._name(rows), task.steps):
            with atomic_write(self._pool.path(name)) as file:
                write_shard(file, self._layout, stored)
                written = file.tell()
        self._finished.put(recipe, rows.tobytes() + missing)
        return Shard(name, rows, missing, values.nbytes, written)

    def _shared(self, mask: bytes) -> bytes:
        """One copy of a land or sea mask in memory, however many shards have it."""
        return self._masks.setdefault(mask, mask)

    def _name(self, rows: NDArray[Any]) -> str:
        return digest([ALGORITHM, asdict(self._layout), array_digest(rows["hash"])], 32)

    def _in_pool(self, name: str, steps: int) -> bool:
        layout = self._layout
        if not self._pool.holds(name, layout.file_size(steps)):
            return False
        if self._distrust:
            chunk = np.empty(layout.chunk_shape, layout.dtype)
            try:
                for number in range(steps * layout.chunks_per_step):
                    read_chunk(self._pool.path(name), layout, number, chunk)
            except (DamagedShardError, OSError):
                return False
        return True

    def _read(self, task: ShardTask) -> NDArray[np.float32]:
        values = np.empty((task.steps, *self._layout.frame_shape), np.float32)
        for file, parts in groupby(task.parts, lambda part: part.supply.file):
            with open_source(file.path, file.label, file.options) as source:
                for part in parts:
                    _read_part(source, part, values[part.into])
            file.check_unchanged()
        return values


def _read_part(source: Source, part: Part, out: NDArray[np.float32]) -> None:
    source.read(part.supply.piece, part.steps, part.channels, out)
    if not part.supply.orientation.is_identity:
        for frame in out:
            frame[...] = part.supply.orientation.apply(frame)
