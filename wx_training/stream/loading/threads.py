"""The threads that make batches: `WorkerThreads` run `TaskGroup`s, oldest first.

The standard library's thread pool would not do, as it waits for its threads at exit, and a read on
a dead mount may never end. Nor would its futures: a Ctrl-C while waiting for one can leave its lock
taken.
"""

import atexit
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from wx_training.stream.reading.finalizers import when_dropped

Result = TypeVar("Result")
# A task notes here the frame that it is reading, or -1, and then which store's. A timeout names it.
CurrentFrame = NDArray[np.int64]

COUNTS_EACH_THREAD = hasattr(resource, "RUSAGE_THREAD")  # Only Linux does.
STOP_SECONDS = 10.0  # How long to wait for threads to end.
_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


@dataclass(frozen=True)
class TaskGroup(Generic[Result]):
    """Tasks that may run at once. The thread that ends the last of them calls `finish`."""

    tasks: Sequence[Callable[[CurrentFrame], None]]
    finish: Callable[[], Result]


# A function that makes a group. A worker calls it, so that asking costs the loop next to nothing.
GroupPlan = Callable[[], TaskGroup[Any]]


class DiskWatch:
    """Tells whether this process, or the thread that asks, is reading from a disk."""

    def __init__(self, who: int = resource.RUSAGE_SELF) -> None:
        self._who = who
        self._blocks_read = 0

    def has_been_read(self) -> bool:
        """Whether anything came from a disk, and not from the page cache, since the last call."""
        before, self._blocks_read = self._blocks_read, resource.getrusage(self._who).ru_inblock
        return self._blocks_read > before


class PendingGroup:
    """A task group that was submitted. It ends with a result, or with its first error."""

    def __init__(self, plan: GroupPlan) -> None:
        self._outcome: SimpleQueue[Any] = SimpleQueue()
        self._followers: list[Callable[[], None]] = []
        # Whichever of `then` and the group's end comes second gets True. Its `next` is atomic.
        self._is_second = iter((False, True))
        self._plans = [plan]  # Emptied at the start, as a plan may hold on to buffers.
        self._current_frames: NDArray[np.int64] | None = None  # A `CurrentFrame` for each task.
        self._errors: list[BaseException] = []

    def start(self, queue: SimpleQueue[Any]) -> None:
        """Make the group, and put its tasks in the workers' queue, or run its only one."""
        plan = self._plans.pop()
        try:
            group = plan()
        except BaseException as error:
            self._end(error)
            return
        self._current_frames = np.full((len(group.tasks), 2), -1, np.int64)
        countdown = iter(range(len(group.tasks) - 1, -1, -1))  # Its `next` is atomic.
        for task, current_frame in zip(group.tasks, self._current_frames, strict=True):
            run = partial(self._run, task, current_frame, countdown, group.finish)
            if len(group.tasks) == 1:
                run()
            else:
                queue.put(run)

    def take_result(self, timeout: float | None = None) -> Any:
        """Wait for the result and give it up, or raise the error. Raises Empty after `timeout`."""
        outcome = self._outcome.get(timeout=timeout)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def then(self, follower: Callable[[], None]) -> None:
        """Call `follower` once the group has ended, which may be now. There can be only one."""
        self._followers.append(follower)
        self._follow_if_second()

    def _end(self, outcome: Any) -> None:
        self._outcome.put(outcome)
        self._follow_if_second()

    def _follow_if_second(self) -> None:
        if next(self._is_second):
            follower = self._followers.pop()
            follower()

    def frame_being_read(self) -> tuple[int, int]:
        """The `CurrentFrame` of one of the tasks that are reading, or of none."""
        if self._current_frames is None:
            return -1, -1
        frame, store = max(self._current_frames.tolist())
        return frame, store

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
            outcome = self._errors[0] if self._errors else finish()
        except BaseException as error:
            outcome = error
        self._end(outcome)


class WorkerThreads:
    """Threads that run task groups, oldest first, until they are stopped or this object is dropped.

    They are daemon threads, so that a stalled read cannot keep the program from exiting.

    A disk needs more reads under way than there are cores, but more threads than cores only get in
    each other's way in memory. So a spare thread sleeps until a task has had to read from the disk,
    and goes back to sleep after one that has not.
    """

    def __init__(self, count: int, spare: int = 0) -> None:
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._stop_requests: list[bool] = []
        calls_for_help: SimpleQueue[bool] | None = SimpleQueue() if spare else None
        self._threads = [
            _StreamThread(number, self._queue, self._stop_requests, calls_for_help, number >= count)
            for number in range(count + spare)
        ]
        when_dropped(self, self._stop_requests.append, True)
        when_dropped(self, self._queue.put, None)
        for thread in self._threads:
            thread.start()

    def submit(self, plan: GroupPlan) -> PendingGroup:
        """Have the threads make a group and run it."""
        pending = PendingGroup(plan)
        self._queue.put(partial(pending.start, self._queue))
        return pending

    def submit_result_of(self, earlier: PendingGroup) -> PendingGroup:
        """Run the group that is the result of `earlier`, once there is one."""
        pending = PendingGroup(earlier.take_result)
        earlier.then(partial(self._queue.put, partial(pending.start, self._queue)))
        return pending

    def stop(self, wait_seconds: float) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        _stop_threads(self._threads, wait_seconds)


class _StreamThread(threading.Thread):
    """A thread that runs the tasks of a queue up to a None, which it leaves for the next thread."""

    def __init__(
        self,
        number: int,
        queue: SimpleQueue[Any],
        stop_requests: list[bool],
        calls_for_help: SimpleQueue[bool] | None,
        is_spare: bool,
    ) -> None:
        super().__init__(name=f"wx-stream-{number}", daemon=True)
        self._queue = queue
        self._stop_requests = stop_requests
        self._calls_for_help = calls_for_help  # Each wakes a spare thread.
        self._is_spare = is_spare
        self._disk = DiskWatch(_THIS_THREAD)
        self.was_awaited = False

    def run(self) -> None:
        self._rest_or_call_for_help()
        while task := self._queue.get():
            if not self._stop_requests:
                task()
            del task  # Or this thread would hold a batch's buffers while it waits.
            self._rest_or_call_for_help()
        self._queue.put(None)
        self._wake_a_spare()

    def _rest_or_call_for_help(self) -> None:
        if self._calls_for_help is None:
            return
        if self._disk.has_been_read():
            if self._calls_for_help.empty():
                self._wake_a_spare()
        elif self._is_spare and not self._stop_requests:
            self._calls_for_help.get()

    def _wake_a_spare(self) -> None:
        if self._calls_for_help is not None:
            self._calls_for_help.put(True)

    def ask_to_stop(self) -> None:
        self._stop_requests.append(True)
        self._queue.put(None)
        self._wake_a_spare()


def _stop_threads(threads: list[_StreamThread], wait_seconds: float) -> None:
    """Stop threads. One that was waited for before is in a stalled read, and is left behind."""
    for thread in threads:
        thread.ask_to_stop()
    deadline = time.monotonic() + wait_seconds
    for thread in threads:
        if thread.was_awaited or thread is threading.current_thread():
            continue
        thread.was_awaited = True
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


@atexit.register
def _stop_all_threads() -> None:
    """A thread that is inside JAX while Python shuts down can abort the process."""
    threads = [thread for thread in threading.enumerate() if isinstance(thread, _StreamThread)]
    _stop_threads(threads, STOP_SECONDS)
