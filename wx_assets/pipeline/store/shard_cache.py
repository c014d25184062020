"""Remembering the shards and table segments that builds have finished, so that none is made twice.

A shard is looked up by its recipe: a hash of which source fields go where in it. The cache holds
its name and its table rows. Its bytes are in the pool, and an entry counts only while they are.
"""

import base64
import json
from dataclasses import dataclass
from typing import Any, Self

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

_SHARD_TOPIC = "shards"
_SEGMENT_TOPIC = "segments"


@dataclass(frozen=True)
class Segment:
    """A finished segment of the table, with the shards that it covers. Names are the pool's."""

    table: str  # The name of the file that holds its rows.
    shards: dict[str, int]  # The size in bytes of each distinct shard.
    order: list[str]  # The shards in order of time. Two with equal values have one name.
    mask: bytes  # The points that are ever missing in them.

    def to_record(self) -> dict[str, Any]:
        """Return what the cache stores."""
        missing = base64.b64encode(self.mask).decode()
        return {"table": self.table, "shards": self.shards, "order": self.order, "missing": missing}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Undo `to_record`."""
        mask = base64.b64decode(record["missing"])
        return cls(record["table"], record["shards"], record["order"], mask)


class ShardCache:
    """The finished shards and segments of one layout and grid."""

    def __init__(self, cache: Cache, layout: ShardLayout, grid: Grid) -> None:
        self._cache = cache
        self._layout = layout
        self._pool = Pool(cache.folder)
        self._shared_recipe = digest([DECODING, SHARDS, layout.to_record(), grid.digest])
        self._recipes: dict[ShardTask, str] = {}

    def shard(self, task: ShardTask) -> Shard | None:
        """Return the shard that this task gave before, if the pool still holds it whole."""
        entry = self._cache.get(_SHARD_TOPIC, self._recipe(task))
        if entry is None:
            return None
        header, _, body = bytes(entry).partition(b"\n")
        name, size = json.loads(header)
        if self._pool.size(name) != size:
            return None
        rows = np.frombuffer(body, row_type(self._layout), task.steps * self._layout.channels)
        return Shard(name, size, rows.reshape(task.steps, -1), missing=body[rows.nbytes :])

    def add_shard(self, task: ShardTask, shard: Shard) -> None:
        """Remember a task's shard: a line of JSON, then its rows, then its mask."""
        header = json.dumps([shard.name, shard.size]).encode() + b"\n"
        entry = header + shard.rows.tobytes() + shard.missing
        self._cache.put(_SHARD_TOPIC, self._recipe(task), entry)

    def segment(self, tasks: list[ShardTask]) -> Segment | None:
        """Return the segment that these tasks gave before, if the pool still holds all of it."""
        record = self._cache.get_json(_SEGMENT_TOPIC, self._segment_key(tasks))
        if record is None:
            return None
        segment = Segment.from_record(record)
        has_shards = all(self._pool.size(name) == size for name, size in segment.shards.items())
        return segment if has_shards and self._pool.size(segment.table) else None

    def add_segment(self, tasks: list[ShardTask]) -> tuple[Segment, int]:
        """Join the rows of these tasks' finished shards. Return the segment and bytes written."""
        shards = [self._finished_shard(task) for task in tasks]
        table_name, content = encode_segment(np.concatenate([shard.rows for shard in shards]))
        bytes_written = 0
        if self._pool.size(table_name) != len(content):
            bytes_written = self._pool.put(table_name, [content])
        segment = Segment(
            table=table_name,
            shards={shard.name: shard.size for shard in shards},
            order=[shard.name for shard in shards],
            mask=merge_masks(shard.missing for shard in shards),
        )
        self._cache.put_json(_SEGMENT_TOPIC, self._segment_key(tasks), segment.to_record())
        return segment, bytes_written

    def rows(self, segment: Segment) -> NDArray[Any]:
        """Read a segment's rows (time, channel). A damaged file is removed, to be made again."""
        path = self._pool.path(segment.table)
        rows = decode_segment(path.read_bytes(), segment.table, self._layout)
        if rows is None:
            path.unlink()
            raise WxError(f"{path}: failed its checksum, and was removed. Build again.")
        return rows

    def _finished_shard(self, task: ShardTask) -> Shard:
        shard = self.shard(task)
        if shard is None:
            raise WxError(f"{self._cache.root}: was changed during the build. Build again.")
        return shard

    def _segment_key(self, tasks: list[ShardTask]) -> list[str]:
        return [self._recipe(task) for task in tasks]

    def _recipe(self, task: ShardTask) -> str:
        if task not in self._recipes:
            parts: list[Any] = [part.recipe for part in task.parts]
            if task.computed_key:
                parts.append(task.computed_key)
            recipe = digest([self._shared_recipe, parts], 32)
            self._recipes[task] = recipe
            # So that `gc` keeps a shard's entry, even if its segment spares it from being read.
            self._cache.mark_used(_SHARD_TOPIC, recipe)
        return self._recipes[task]
