"""Keeping the coming batches under way: some read into host memory, and fewer sent to devices."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_cores
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.threads import PATIENCE, Job, JobThreads, Ticket
from wx_training.stream.reading.access import DIRECT
from wx_training.stream.sampling.settings import DeliverySettings

_MOST_WORKERS = 12  # The number with which the GPU recipe was measured.


@dataclass(frozen=True)
class Pace:
    workers: int
    depth: int  # Batches under way, besides the one that is asked for.
    device_depth: int | None  # Those of them sent to devices. None if that is no stage of its own.
    timeout: float | None

    @classmethod
    def of(cls, delivery: DeliverySettings, route: str, access: int) -> "Pace":
        depth, asked = delivery.prefetch_batches, delivery.device_prefetch
        device_depth = depth if asked is None else min(asked, depth)
        # A direct read has no read-ahead behind it, so more of them must be under way.
        threads = max(2 * usable_cores(), 4) if access == DIRECT else usable_cores()
        return cls(
            delivery.num_workers or min(threads, _MOST_WORKERS),
            device_depth if route == "gpudirect" else depth,  # It reads into device memory.
            None if route == "fused" else device_depth,
            delivery.timeout,
        )


class Prefetcher:
    def __init__(self, plans: Iterable[Callable[[], Job[Any]]], pace: Pace, store: Store) -> None:
        self._plans, self._pace, self._store = iter(plans), pace, store
        self._process = os.getpid()
        self._readers = JobThreads(pace.workers)
        self._movers = None if pace.device_depth is None else JobThreads(pace.workers)
        self._reading: deque[Ticket] = deque()
        self._moving: deque[tuple[Ticket, Ticket]] = deque()  # Each read, and its transfer.

    @property
    def is_inherited(self) -> bool:
        """A fork has none of its parent's threads."""
        return self._process != os.getpid()

    def take(self) -> Batch:
        """The next batch, or StopIteration. After any other error, close this and make another."""
        room = 1 + self._pace.depth - len(self._reading) - len(self._moving)
        for plan in islice(self._plans, room):
            self._reading.append(self._readers.submit(plan))
        while (
            self._movers and self._reading and len(self._moving) <= (self._pace.device_depth or 0)
        ):
            read = self._reading.popleft()
            self._moving.append((read, self._movers.follow(read)))
        if self._moving:
            read, last = self._moving.popleft()
        elif self._reading:
            read = last = self._reading.popleft()
        else:
            raise StopIteration
        try:
            return last.future.result(self._pace.timeout)
        except TimeoutError:
            self.close(patience=0.1)
            raise self._stalled(read) from None

    def close(self, patience: float = PATIENCE) -> None:
        for workers in filter(None, (self._readers, self._movers)):
            workers.stop(patience)

    def _stalled(self, read: Ticket) -> WxError:
        frame = -1 if read.cursors is None else int(read.cursors.max())
        place = self._store.path if frame < 0 else self._store.shard_path(frame)
        return WxError(
            f"{place}: reading took over {self._pace.timeout:g} s. Check the disk and the mount, "
            "or raise `timeout`. Calling `next` again retries the same batch."
        )
