"""What earlier builds finished: shards, and whole segments of them, by their recipes."""

import base64
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.revisions import DECODING, SHARDS
from wx_assets.pipeline.store.missing import merge_masks
from wx_assets.pipeline.store.plan import ShardTask
from wx_assets.pipeline.store.shard_writer import Shard
from wx_catalog.artifacts.table import decode_segment, encode_segment, row_type
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.grid import Grid
from wx_catalog.hashing import digest
from wx_catalog.reuse.cache import Cache
from wx_catalog.reuse.pool import Pool


@dataclass(frozen=True)
class Segment:
    table: str  # This and the shards are names in the pool.
    shards: dict[str, int]  # With their sizes.
    order: list[str]
    missing: str  # In base 64.

    @property
    def mask(self) -> bytes:
        return base64.b64decode(self.missing)


class ShardCache:
    def __init__(self, cache: Cache, layout: ShardLayout, grid: Grid) -> None:
        self._cache, self._layout, self._pool = cache, layout, Pool(cache.folder)
        self._context = digest([DECODING, SHARDS, asdict(layout), grid.digest])
        self._recipes: dict[ShardTask, str] = {}

    def shard(self, task: ShardTask) -> Shard | None:
        if (entry := self._cache.get("shards", self._recipe(task))) is None:
            return None
        header, _, rest = bytes(entry).partition(b"\n")
        name, size = json.loads(header)
        rows = np.frombuffer(rest, row_type(self._layout), task.steps * self._layout.channels)
        shard = Shard(name, size, rows.reshape(task.steps, -1), rest[rows.nbytes :])
        return shard if self._pool.size(name) == size else None

    def add_shard(self, task: ShardTask, shard: Shard) -> None:
        header = json.dumps([shard.name, shard.size]).encode() + b"\n"
        self._cache.put("shards", self._recipe(task), header + shard.rows.tobytes() + shard.missing)

    def segment(self, tasks: list[ShardTask]) -> Segment | None:
        if (entry := self._cache.get_json("segments", [*map(self._recipe, tasks)])) is None:
            return None
        segment = Segment(**entry)
        whole = all(self._pool.size(name) == size for name, size in segment.shards.items())
        return segment if whole and self._pool.size(segment.table) else None

    def add_segment(self, tasks: list[ShardTask]) -> tuple[Segment, int]:
        """Join these finished shards' rows. Also returns the bytes written."""
        shards = [shard for task in tasks if (shard := self.shard(task))]
        if len(shards) < len(tasks):
            raise WxError(f"{self._cache.root}: was changed during the build. Build again.")
        table, content = encode_segment(np.concatenate([shard.rows for shard in shards]))
        written = 0 if self._pool.size(table) == len(content) else self._pool.put(table, [content])
        mask = base64.b64encode(merge_masks(shard.missing for shard in shards)).decode()
        segment = Segment(table, {s.name: s.size for s in shards}, [s.name for s in shards], mask)
        self._cache.put_json("segments", [*map(self._recipe, tasks)], asdict(segment))
        return segment, written

    def rows(self, segment: Segment) -> NDArray[Any]:
        path = self._pool.path(segment.table)
        if (rows := decode_segment(path.read_bytes(), segment.table, self._layout)) is None:
            path.unlink()
            raise WxError(f"{path}: failed its checksum, and was removed. Build again.")
        return rows

    def _recipe(self, task: ShardTask) -> str:
        if task not in self._recipes:
            self._recipes[task] = digest([self._context, [part.recipe for part in task.parts]], 32)
            self._cache.use("shards", self._recipes[task])
        return self._recipes[task]
