"""Remembering the shards and table segments that builds have finished, so that none is made twice.

A shard is looked up by its recipe: a hash of which source fields go where in it. The cache holds
its name and its table rows. Its bytes are in the pool, and an entry counts only while they are.
A segment is looked up by the keys of its frames, so the shards of an unchanged one are not planned.
"""

import base64
import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.execution.revisions import DECODING, SHARDS
from wx_assets.pipeline.recipes.keys import Keys
from wx_assets.pipeline.store.missing import merge_masks
from wx_assets.pipeline.store.plan import ShardTask
from wx_assets.pipeline.store.shard_writer import Shard
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.table import decode_segment, encode_segment, row_type
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import ShardLayout
from wx_catalog.grids.grid import Grid
from wx_catalog.hashing import array_digest, digest
from wx_catalog.reuse.cache import Cache

_SHARD_TOPIC = "shards"
_SEGMENT_TOPIC = "segments"


@dataclass(frozen=True)
class Segment:
    """A finished segment of the table, with the shards that it covers. Names are the pool's."""

    table: str  # The name of the file that holds its rows.
    shards: list[str]  # In order of time. Two with equal values have one name.
    sizes: list[int]  # Of each shard, in bytes.
    mask: bytes  # The points that are ever missing in them.

    def to_record(self) -> list[Any]:
        """Return what the cache stores."""
        return [self.table, self.shards, self.sizes, base64.b64encode(self.mask).decode()]

    @classmethod
    def from_record(cls, record: list[Any]) -> Self:
        """Undo `to_record`."""
        table, shards, sizes, mask = record
        return cls(table, shards, sizes, base64.b64decode(mask))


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

    def segment(self, keys: Keys, trusted_tables: Collection[str]) -> Segment | None:
        """Return the segment that frames with these keys gave before, if the pool still holds it.

        The shards of one whose table is trusted are not looked for.
        """
        key = self._segment_key(keys)
        record = self._cache.get_json(_SEGMENT_TOPIC, key)
        if record is None:
            return None
        segment = Segment.from_record(record)
        if segment.table not in trusted_tables:
            sizes = zip(segment.shards, segment.sizes, strict=True)
            if any(self._pool.size(name) != size for name, size in sizes):
                return None
        self._cache.use_bundle(key)  # For `gc` to keep its shards' entries, which are not read.
        return segment if self._pool.size(segment.table) else None

    def add_segment(self, tasks: list[ShardTask], keys: Keys) -> tuple[Segment, int]:
        """Join the rows of these tasks' finished shards. Return the segment and bytes written.

        `keys` are those of their frames.
        """
        shards = [self._finished_shard(task) for task in tasks]
        table_name, content = encode_segment(np.concatenate([shard.rows for shard in shards]))
        bytes_written = 0
        if self._pool.size(table_name) != len(content):
            bytes_written = self._pool.put(table_name, [content])
        segment = Segment(
            table=table_name,
            shards=[shard.name for shard in shards],
            sizes=[shard.size for shard in shards],
            mask=merge_masks(shard.missing for shard in shards),
        )
        key = self._segment_key(keys)
        self._cache.put_bundle(key, _SHARD_TOPIC, map(self._recipe, tasks))
        self._cache.put_json(_SEGMENT_TOPIC, key, segment.to_record())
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

    def _segment_key(self, keys: Keys) -> list[str]:
        return [self._shared_recipe, array_digest(keys)]

    def _recipe(self, task: ShardTask) -> str:
        if task not in self._recipes:
            parts: list[Any] = [part.recipe for part in task.parts]
            if task.computed_key:
                parts.append(task.computed_key)
            self._recipes[task] = digest([self._shared_recipe, parts], 32)
        return self._recipes[task]
