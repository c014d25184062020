"""Threads that run the jobs of coming batches, oldest first."""

import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
Cursor = NDArray[np.int64]  # Holds the frame that a thread is reading, or -1.

_PATIENCE = 10.0  # Seconds to wait for threads to end. A read on a dead mount may never.


@dataclass(frozen=True)
class Job(Generic[Result]):
    """`tasks` may run at once. The thread that ends the last of them calls `finish`."""

    tasks: Sequence[Callable[[Cursor], None]]
    finish: Callable[[], Result]


class Ticket(Generic[Result]):
    """A job under way."""

    def __init__(self, job: Job[Result]) -> None:
        self.future: Future[Result] = Future()
        self.cursors = np.full((len(job.tasks), 1), -1, np.int64)
        self._job: Job[Result] | None = job
        self._left = len(job.tasks)
        self._error: BaseException | None = None
        self._lock = threading.Lock()

    def run(self, task: int) -> None:
        if (job := self._job) is None:
            return
        try:
            job.tasks[task](self.cursors[task])
        except BaseException as error:
            self._error = self._error or error
        self.cursors[task] = -1
        with self._lock:
            self._left -= 1
            if self._left:
                return
        self._job = None
        try:
            if self._error:
                raise self._error
            self.future.set_result(job.finish())
        except BaseException as error:
            self.future.set_exception(error)


class Workers:
    """Daemon threads, so that a stalled read cannot keep the program from exiting."""

    def __init__(self, count: int) -> None:
        self._queue: SimpleQueue[tuple[Ticket[Any], int] | None] = SimpleQueue()
        stopping = threading.Event()
        threads = [
            threading.Thread(
                target=_work, args=(self._queue, stopping), name=f"wx-stream-{n}", daemon=True
            )
            for n in range(count)
        ]
        self._stop = weakref.finalize(self, _stop, threads, self._queue, stopping, _PATIENCE)
        for thread in threads:
            thread.start()

    def submit(self, job: Job[Result]) -> Ticket[Result]:
        ticket = Ticket(job)
        for task in range(len(job.tasks)):
            self._queue.put((ticket, task))
        return ticket

    def stop(self, patience: float = _PATIENCE) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        if pending := self._stop.detach():
            threads, queue, stopping, _ = pending[2]
            _stop(threads, queue, stopping, patience)


def _work(queue: SimpleQueue[Any], stopping: threading.Event) -> None:
    while item := queue.get():
        if not stopping.is_set():
            item[0].run(item[1])
        del item  # Or this thread would hold a batch's buffers while it waits.


def _stop(
    threads: list[threading.Thread],
    queue: SimpleQueue[Any],
    stopping: threading.Event,
    patience: float,
) -> None:
    stopping.set()
    for _ in threads:
        queue.put(None)
    deadline = time.monotonic() + patience
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))
