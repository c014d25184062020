"""Flushing new shards to the disk in the background, while threads make the next ones.

A shard gets its name in the pool only once it is on the disk, so a kill or a power cut loses at
most the few that were still waiting, and never leaves half of one.
"""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from wx_assets.pipeline.store.plan import ShardTask
from wx_assets.pipeline.store.shard_cache import ShardCache
from wx_assets.pipeline.store.shard_writer import Shard
from wx_catalog.artifacts.pool import Pool

_MOST_WAITING = 16  # Shards, which is about a second of a disk's work.


class Flusher:
    """Takes each shard that has been made. When its `with` block ends, all are on the disk."""

    def __init__(self, pool: Pool, shard_cache: ShardCache) -> None:
        self._pool = pool
        self._shard_cache = shard_cache
        self._thread = ThreadPoolExecutor(1, "wx-flush")
        self._waiting: deque[Future[None]] = deque()

    def add(self, task: ShardTask, shard: Shard) -> None:
        """Have a shard put into the pool if it is not there yet, and then remembered."""
        self._waiting.append(self._thread.submit(self._finish, task, shard))
        while self._waiting and (len(self._waiting) > _MOST_WAITING or self._waiting[0].done()):
            self._waiting.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._thread.shutdown()  # After an error too, as finished work is kept.
        if error_type is None:
            for shard in self._waiting:
                shard.result()

    def _finish(self, task: ShardTask, shard: Shard) -> None:
        if shard.staged is not None:
            self._pool.commit(shard.staged, shard.name)
        self._shard_cache.add_shard(task, shard)
