"""Prefetching: making the coming batches on threads while the training loop works.

A batch is made by a `TaskGroup`. `Prefetcher` keeps a few groups under way on `WorkerThreads`, and
hands out their results in order.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from queue import Empty
from typing import Any

from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_cores
from wx_training.stream.loading.batch import Batch
from wx_training.stream.loading.threads import (
    COUNTS_EACH_THREAD,
    STOP_SECONDS,
    PendingGroup,
    TaskGroup,
    WorkerThreads,
)
from wx_training.stream.sampling.settings import DeliverySettings

_MAX_WORKERS = 12  # The number with which the GPU readers were measured.
_SPARE_WORKERS = 8  # With the others, enough reads under way to keep a fast disk busy.


@dataclass(frozen=True)
class PrefetchLimits:
    """How many threads read, how far ahead, and how long the loop waits for them."""

    workers: int
    spare_workers: int  # Further ones, which join in while reads wait for the disk.
    batches_ahead: int  # Under way, besides the one that is asked for.
    transfers_ahead: int | None  # Those of them sent to devices. None if reading includes that.
    timeout: float | None  # Seconds.

    @property
    def tasks_from_memory(self) -> tuple[int, int]:
        """The least and the most tasks for one batch. The least keep all workers busy."""
        return -(-self.workers // max(self.batches_ahead, 1)), self.workers

    @property
    def tasks_from_disk(self) -> tuple[int, int]:
        """The same while reads wait for the disk, and so the spare workers join in."""
        least = max(
            -(-(self.workers + self.spare_workers) // max(self.batches_ahead, 1)), self.workers
        )
        return least, least

    @classmethod
    def choose(cls, delivery: DeliverySettings, reader_name: str) -> "PrefetchLimits":
        """The limits that the settings ask for, with defaults for this machine."""
        batches_ahead = delivery.prefetch_batches
        transfers_ahead = batches_ahead
        if delivery.device_prefetch is not None:
            transfers_ahead = min(delivery.device_prefetch, batches_ahead)
        if reader_name == "gpudirect":  # It reads into device memory.
            batches_ahead = transfers_ahead
        workers = delivery.num_workers or min(usable_cores(), _MAX_WORKERS)
        has_spares = delivery.num_workers is None and COUNTS_EACH_THREAD
        return cls(
            workers=workers,
            spare_workers=_SPARE_WORKERS if has_spares else 0,
            batches_ahead=batches_ahead,
            transfers_ahead=None if reader_name == "fused" else transfers_ahead,
            timeout=delivery.timeout,
        )


class Prefetcher:
    """Keeps the coming batches under way: some read into host memory, and fewer sent to devices."""

    def __init__(
        self,
        plan: Callable[[int], TaskGroup[Any]],
        steps: Iterable[int],
        limits: PrefetchLimits,
        stores: Sequence[Store],
        *,
        first_step: int = 0,
    ) -> None:
        self._plan = plan
        self._steps = iter(steps)
        self._next_step: int | None = first_step  # None once it can give no more.
        self._limits = limits
        self._stores = stores
        self._process_id = os.getpid()
        self._read_threads = WorkerThreads(limits.workers, limits.spare_workers)
        self._transfer_threads = None
        if limits.transfers_ahead is not None:
            self._transfer_threads = WorkerThreads(limits.workers)
        self._reads: deque[PendingGroup] = deque()
        self._transfers: deque[tuple[PendingGroup, PendingGroup]] = deque()  # (read, transfer)

    def can_give(self, step: int) -> bool:
        """Whether `next_batch` would give this step's batch.

        It would not after an error, a Ctrl-C or `close`, nor in a forked process, which has none of
        its parent's threads.
        """
        return self._next_step == step and self._process_id == os.getpid()

    def next_batch(self, step: int) -> Batch:
        """The batch of a step that it `can_give`, or StopIteration."""
        self._next_step = None
        self._top_up()
        if self._transfers:
            read, awaited = self._transfers.popleft()
        elif self._reads:
            read = awaited = self._reads.popleft()
        else:
            raise StopIteration
        try:
            batch = awaited.take_result(self._limits.timeout)
        except Empty:
            self.close(wait_seconds=0.1)
            raise self._timeout_error(read) from None
        self._next_step = step + 1
        return batch

    def close(self, wait_seconds: float = STOP_SECONDS) -> None:
        """Stop the threads, and leave behind any that takes longer than `wait_seconds`."""
        self._next_step = None
        self._read_threads.stop(wait_seconds)
        if self._transfer_threads is not None:
            self._transfer_threads.stop(wait_seconds)

    def _top_up(self) -> None:
        """Start as many reads and transfers as the limits allow."""
        room = 1 + self._limits.batches_ahead - len(self._reads) - len(self._transfers)
        for step in islice(self._steps, room):
            self._reads.append(self._read_threads.submit(partial(self._plan, step)))
        if self._transfer_threads is None:
            return
        while self._reads and len(self._transfers) <= (self._limits.transfers_ahead or 0):
            read = self._reads.popleft()
            self._transfers.append((read, self._transfer_threads.submit_result_of(read)))

    def _timeout_error(self, read: PendingGroup) -> WxError:
        frame, store = read.frame_being_read()
        path = self._stores[0].location if frame < 0 else self._stores[store].shard_location(frame)
        return WxError(
            f"{path}: reading took over {self._limits.timeout:g} s. Check the disk and the mount, "
            "or raise `timeout`. Calling `next` again retries the same batch."
        )
