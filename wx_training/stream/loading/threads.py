"""Threads that run jobs, oldest first, and that can always be stopped."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")
Cursor = NDArray[np.int64]  # Holds the frame that a thread is reading, or -1.

PATIENCE = 10.0  # Seconds to wait for threads to end. A read on a dead mount may never.


@dataclass(frozen=True)
class Job(Generic[Result]):
    """`tasks` may run at once. The thread that ends the last of them calls `finish`."""

    tasks: Sequence[Callable[[Cursor], None]]
    finish: Callable[[], Result]


class Ticket:
    """A job that was asked for. A worker plans it too, so that asking costs next to nothing."""

    def __init__(self, plan: Callable[[], Job[Any]]) -> None:
        self.future: Future[Any] = Future()
        self.cursors: Cursor | None = None  # One row for each task.
        self._plan: Callable[[], Job[Any]] | None = plan
        self._errors: list[BaseException] = []

    def start(self, queue: SimpleQueue[Any]) -> None:
        plan, self._plan = self._plan, None
        try:
            job = cast(Callable[[], Job[Any]], plan)()
        except BaseException as error:
            self.future.set_exception(error)
            return
        self.cursors = np.full((len(job.tasks), 1), -1, np.int64)
        countdown = iter(range(len(job.tasks) - 1, -1, -1))
        for task, cursor in zip(job.tasks, self.cursors, strict=True):
            queue.put(partial(self._run, task, cursor, countdown, job.finish))

    def _run(
        self,
        task: Callable[[Cursor], None],
        cursor: Cursor,
        countdown: Iterator[int],
        finish: Callable[[], Any],
    ) -> None:
        try:
            task(cursor)
        except BaseException as error:
            self._errors.append(error)
        cursor[0] = -1
        if next(countdown):
            return
        try:
            if self._errors:
                raise self._errors[0]
            self.future.set_result(finish())
        except BaseException as error:
            self.future.set_exception(error)


class JobThreads:
    """Daemon threads, so that a stalled read cannot keep the program from exiting."""

    def __init__(self, count: int) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        stopping = threading.Event()
        threads = [
            threading.Thread(
                target=_work, args=(self._queue, stopping), name=f"wx-stream-{n}", daemon=True
            )
            for n in range(count)
        ]
        self._stop = weakref.finalize(self, _stop, threads, self._queue, stopping, PATIENCE)
        for thread in threads:
            thread.start()

    def submit(self, plan: Callable[[], Job[Any]]) -> Ticket:
        ticket = Ticket(plan)
        self._queue.put(partial(ticket.start, self._queue))
        return ticket

    def follow(self, earlier: Ticket) -> Ticket:
        """Run the job that is the result of `earlier`, once there is one."""
        handed: list[Future[Any]] = []
        ticket, queue = Ticket(lambda: handed.pop().result()), self._queue

        def hand_over(done: Future[Any]) -> None:
            handed.append(done)
            queue.put(partial(ticket.start, queue))

        earlier.future.add_done_callback(hand_over)
        return ticket

    def stop(self, patience: float) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        if pending := self._stop.detach():
            threads, queue, stopping, _ = pending[2]
            _stop(threads, queue, stopping, patience)


def _work(queue: SimpleQueue[Any], stopping: threading.Event) -> None:
    while task := queue.get():
        if not stopping.is_set():
            task()
        del task  # Or this thread would hold a batch's buffers while it waits.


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
