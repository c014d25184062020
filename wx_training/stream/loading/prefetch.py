"""Prefetching: making the coming batches on threads while the training loop works.

A batch is made by a `TaskGroup`. `Prefetcher` keeps a few groups under way on `WorkerThreads`, and
hands out their results in order. The standard library's thread pool would not do, as it waits for
its threads at exit, and a read on a dead mount may never end.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_cores
from wx_training.stream.loading.batch import Batch
from wx_training.stream.reading.access import DIRECT
from wx_training.stream.sampling.settings import DeliverySettings

Result = TypeVar("Result")
# One number, in which a task notes the frame that it is reading, or -1. A timeout names its shard.
CurrentFrame = NDArray[np.int64]

_MAX_WORKERS = 12  # The number with which the GPU readers were measured.
_STOP_SECONDS = 10.0  # How long to wait for threads to end.


@dataclass(frozen=True)
class TaskGroup(Generic[Result]):
    """Tasks that may run at once. The thread that ends the last of them calls `finish`."""

    tasks: Sequence[Callable[[CurrentFrame], None]]
    finish: Callable[[], Result]


# A function that makes a group. A worker calls it, so that asking costs the loop next to nothing.
GroupPlan = Callable[[], TaskGroup[Any]]


@dataclass(frozen=True)
class PrefetchLimits:
    """How many threads read, how far ahead, and how long the loop waits for them."""

    workers: int
    batches_ahead: int  # Under way, besides the one that is asked for.
    transfers_ahead: int | None  # Those of them sent to devices. None if reading includes that.
    timeout: float | None  # Seconds.

    @classmethod
    def choose(cls, delivery: DeliverySettings, reader_name: str, access: int) -> "PrefetchLimits":
        """The limits that the settings ask for, with defaults for this machine and file access."""
        threads = usable_cores()
        if access == DIRECT:  # It has no read-ahead behind it, so more reads must be under way.
            threads = max(2 * threads, 4)
        batches_ahead = delivery.prefetch_batches
        transfers_ahead = batches_ahead
        if delivery.device_prefetch is not None:
            transfers_ahead = min(delivery.device_prefetch, batches_ahead)
        if reader_name == "gpudirect":  # It reads into device memory.
            batches_ahead = transfers_ahead
        return cls(
            workers=delivery.num_workers or min(threads, _MAX_WORKERS),
            batches_ahead=batches_ahead,
            transfers_ahead=None if reader_name == "fused" else transfers_ahead,
            timeout=delivery.timeout,
        )


class Prefetcher:
    """Keeps the coming batches under way: some read into host memory, and fewer sent to devices."""

    def __init__(self, plans: Iterable[GroupPlan], limits: PrefetchLimits, store: Store) -> None:
        self._plans = iter(plans)
        self._limits = limits
        self._store = store
        self._process_id = os.getpid()
        self._read_threads = WorkerThreads(limits.workers)
        self._transfer_threads = None
        if limits.transfers_ahead is not None:
            self._transfer_threads = WorkerThreads(limits.workers)
        self._reads: deque[PendingGroup] = deque()
        self._transfers: deque[tuple[PendingGroup, PendingGroup]] = deque()  # (read, transfer)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a copy in a forked process, which has none of its parent's threads."""
        return self._process_id != os.getpid()

    def next_batch(self) -> Batch:
        """The next batch, or StopIteration. After any other error, close this and make another."""
        self._top_up()
        if self._transfers:
            read, transfer = self._transfers.popleft()
            future = transfer.future
        elif self._reads:
            read = self._reads.popleft()
            future = read.future
        else:
            raise StopIteration
        try:
            return future.result(self._limits.timeout)
        except TimeoutError:
            self.close(wait_seconds=0.1)
            raise self._timeout_error(read) from None

    def close(self, wait_seconds: float = _STOP_SECONDS) -> None:
        """Stop the threads, and leave behind any that takes longer than `wait_seconds`."""
        self._read_threads.stop(wait_seconds)
        if self._transfer_threads is not None:
            self._transfer_threads.stop(wait_seconds)

    def _top_up(self) -> None:
        """Start as many reads and transfers as the limits allow."""
        room = 1 + self._limits.batches_ahead - len(self._reads) - len(self._transfers)
        for plan in islice(self._plans, room):
            self._reads.append(self._read_threads.submit(plan))
        if self._transfer_threads is None:
            return
        while self._reads and len(self._transfers) <= (self._limits.transfers_ahead or 0):
            read = self._reads.popleft()
            self._transfers.append((read, self._transfer_threads.submit_result_of(read)))

    def _timeout_error(self, read: "PendingGroup") -> WxError:
        frame = read.frame_being_read()
        path = self._store.location if frame is None else self._store.shard_location(frame)
        return WxError(
            f"{path}: reading took over {self._limits.timeout:g} s. Check the disk and the mount, "
            "or raise `timeout`. Calling `next` again retries the same batch."
        )


class PendingGroup:
    """A task group that was submitted. `future` gets its result, or its first error."""

    def __init__(self, plan: GroupPlan) -> None:
        self.future: Future[Any] = Future()
        self._plans = [plan]  # Emptied at the start, as a plan may hold on to buffers.
        self._current_frames: NDArray[np.int64] | None = None  # A `CurrentFrame` for each task.
        self._errors: list[BaseException] = []

    def start(self, queue: SimpleQueue[Any]) -> None:
        """Make the group, and put its tasks in the workers' queue."""
        plan = self._plans.pop()
        try:
            group = plan()
        except BaseException as error:
            self.future.set_exception(error)
            return
        self._current_frames = np.full((len(group.tasks), 1), -1, np.int64)
        countdown = iter(range(len(group.tasks) - 1, -1, -1))  # Its `next` is atomic.
        for task, current_frame in zip(group.tasks, self._current_frames, strict=True):
            queue.put(partial(self._run, task, current_frame, countdown, group.finish))

    def frame_being_read(self) -> int | None:
        """A frame that one of the tasks is reading at this moment, if there is one."""
        if self._current_frames is None:
            return None
        frame = int(self._current_frames.max())
        return None if frame < 0 else frame

    def _run(
        self,
        task: Callable[[CurrentFrame], None],
        current_frame: CurrentFrame,
        countdown: Iterator[int],
        finish: Callable[[], Any],
    ) -> None:
        try:
            task(current_frame)
        except BaseException as error:
            self._errors.append(error)
        current_frame[0] = -1
        tasks_left = next(countdown)
        if tasks_left:
            return
        try:
            if self._errors:
                raise self._errors[0]
            self.future.set_result(finish())
        except BaseException as error:
            self.future.set_exception(error)


class WorkerThreads:
    """Threads that run task groups, oldest first, until they are stopped or this object is dropped.

    They are daemon threads, so that a stalled read cannot keep the program from exiting.
    """

    def __init__(self, count: int) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        stopping = threading.Event()
        threads = [
            threading.Thread(
                target=_work, args=(self._queue, stopping), name=f"wx-stream-{number}", daemon=True
            )
            for number in range(count)
        ]
        self._stop = partial(_stop_threads, threads, self._queue, stopping)
        self._stop_when_dropped = weakref.finalize(self, self._stop, _STOP_SECONDS)
        for thread in threads:
            thread.start()

    def submit(self, plan: GroupPlan) -> PendingGroup:
        """Have the threads make a group and run it."""
        pending = PendingGroup(plan)
        self._queue.put(partial(pending.start, self._queue))
        return pending

    def submit_result_of(self, earlier: PendingGroup) -> PendingGroup:
        """Run the group that is the result of `earlier`, once there is one."""
        # The plan gets the future through this list. Holding it from the start would make a
        # reference cycle with the callback, which would keep buffers until the collector ran.
        finished: list[Future[Any]] = []
        pending = PendingGroup(lambda: finished.pop().result())
        queue = self._queue

        def hand_over(future: Future[Any]) -> None:
            finished.append(future)
            queue.put(partial(pending.start, queue))

        earlier.future.add_done_callback(hand_over)
        return pending

    def stop(self, wait_seconds: float) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        was_running = self._stop_when_dropped.detach() is not None
        if was_running:
            self._stop(wait_seconds)


def _work(queue: SimpleQueue[Any], stopping: threading.Event) -> None:
    while task := queue.get():
        if not stopping.is_set():
            task()
        del task  # Or this thread would hold a batch's buffers while it waits.


def _stop_threads(
    threads: list[threading.Thread],
    queue: SimpleQueue[Any],
    stopping: threading.Event,
    wait_seconds: float,
) -> None:
    stopping.set()
    for _ in threads:
        queue.put(None)
    deadline = time.monotonic() + wait_seconds
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
