"""A build's threads and processes on this machine, and how they end after an interrupt."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType

from wx_catalog.errors import WxError
from wx_catalog.runtime.process import is_wx_process

_SECONDS_TO_STOP = 10  # After Ctrl-C.
_starting = threading.Lock()


@contextmanager
def on_threads(count: int) -> Iterator[tuple[Executor, int]]:
    """Yield an executor of so many threads, and their number."""
    with _shutting_down(ThreadPoolExecutor(count, "wx-build")) as executor:
        yield executor, count


@contextmanager
def on_processes(count: int) -> Iterator[tuple[Executor, int]]:
    """Yield an executor of so many processes, and their number. None outlives the block."""
    pool = ProcessPoolExecutor(count, _WorkerContext(), initializer=_tie_to_parent)
    workers = pool._processes  # The pool fills this. It has `kill_workers` from Python 3.14 on.
    try:
        with _shutting_down(pool) as executor:
            yield executor, count
    except BrokenExecutor:
        raise WxError(
            "A worker process died, perhaps for lack of memory. Lower `executor: {memory: ...}` "
            "in wx.yaml and build again: finished work is kept."
        ) from None
    finally:
        for worker in list(workers.values()):
            worker.kill()


class _WorkerProcess(SpawnProcess):
    """A new interpreter, as an HDF5 handle must never cross a fork.

    Python would run the user's script in it again, and so start another build. No task needs that
    script, so it is hidden while the process starts.
    """

    def start(self) -> None:
        with _starting:
            script = sys.modules["__main__"]
            sys.modules["__main__"] = ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = script


class _WorkerContext(SpawnContext):
    Process = _WorkerProcess


@contextmanager
def _shutting_down(executor: Executor) -> Iterator[Executor]:
    """Wait for the running tasks after the block, but after Ctrl-C only for a few seconds."""
    try:
        yield executor
    except (Exception, GeneratorExit):
        executor.shutdown()
        raise
    except BaseException:  # Dagster has its own class for an interrupt.
        _shut_down_or_give_up(executor)
        raise
    executor.shutdown()


def _shut_down_or_give_up(executor: Executor) -> None:
    """A task may wait for a stalled server or disk, and a thread cannot be stopped.

    A process of wx's own then ends, which a build survives as it does a kill. In a user's process
    the thread is left behind, and its result is dropped.
    """
    waiting = threading.Thread(target=executor.shutdown, daemon=True)
    waiting.start()
    try:
        waiting.join(_SECONDS_TO_STOP)
    finally:
        if waiting.is_alive() and is_wx_process():
            os._exit(128 + signal.SIGINT)


def _tie_to_parent() -> None:
    """Make a worker process end with the build, even a killed one, and leave Ctrl-C to it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after_parent, daemon=True).start()


def _exit_after_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
    os._exit(1)
