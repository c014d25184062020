"""Threads for remote requests, which cannot keep the program from exiting.

Python waits at exit for every thread of a `ThreadPoolExecutor`, and a request to a stalled server
takes minutes to fail.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

from wx_catalog.runtime.machine import usable_memory

Result = TypeVar("Result")

_CONCURRENT_REQUESTS = 32
_CONCURRENT_WHOLE_FILES = 16
_MAX_WHOLE_FILES_BYTES = 4 << 30


class _DaemonThreads(Executor):
    """Runs calls on daemon threads. Each of the first `count` calls starts one."""

    def __init__(self, count: int) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = SimpleQueue()
        self._unstarted = threading.Semaphore(count)

    def submit(
        self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any
    ) -> Future[Result]:
        future: Future[Result] = Future()
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._work, name="wx-remote", daemon=True).start()
        self._calls.put((future, partial(function, *arguments, **keywords)))
        return future

    def _work(self) -> None:
        while True:
            _run(*self._calls.get())


def _run(future: Future[Result], call: Callable[[], Result]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)


def request_threads(purpose: str = "reads", count: int = _CONCURRENT_REQUESTS) -> Executor:
    """This process's threads for requests. There are more than cores, as they mostly wait.

    Each `purpose` has threads of its own, so that its requests never queue behind another's.
    """
    return _threads(os.getpid(), purpose, count)


@cache
def _threads(process_id: int, purpose: str, count: int) -> Executor:
    """One pool for each process, as threads do not survive a fork."""
    return _DaemonThreads(count)


def whole_file_threads(largest_bytes: int) -> Executor:
    """Threads that each hold a whole file of up to this size, and together fit in memory."""
    most_bytes = min(_MAX_WHOLE_FILES_BYTES, usable_memory() // 4)
    count = min(most_bytes // max(largest_bytes, 1), _CONCURRENT_WHOLE_FILES)
    return request_threads("whole files", max(count, 1))
