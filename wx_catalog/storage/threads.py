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

Result = TypeVar("Result")

_CONCURRENT_REQUESTS = 32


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


def request_threads() -> Executor:
    """This process's threads for requests. There are more than cores, as they mostly wait."""
    return _threads(os.getpid())


@cache
def _threads(process_id: int) -> Executor:
    """One pool for each process, as threads do not survive a fork."""
    return _DaemonThreads(_CONCURRENT_REQUESTS)
