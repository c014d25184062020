"""Running independent tasks: on threads, on processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from rich.filesize import decimal

from wx_assets.config.schema import ExecutorConfig
from wx_assets.sources.model.found import FileFault, UnreadableError
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_cores, usable_memory
from wx_catalog.runtime.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 16
_PROCESS_BYTES = 250 << 20  # Python and the libraries, once more.


@dataclass(frozen=True)
class Workload:
    """What one kind of task asks of a machine."""

    title: str
    memory: int = 0  # For the largest task.
    serial: bool = False  # It holds a lock of its process for long enough to pay for another.
    local: bool = False  # It cannot leave this process.


@dataclass(frozen=True)
class Workers:
    config: ExecutorConfig
    shared: Path  # A folder that every worker must see.

    @property
    def budget(self) -> int:
        return self.config.memory or usable_memory() // 4

    def run(
        self,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        load: Workload,
        size: Callable[[Task], int] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Results as they come. Unreadable files are named together, after all other tasks."""
        if not tasks:
            return
        unreadable: set[FileFault] = set()
        total = sum(map(size, tasks)) if size else len(tasks)
        with (
            self._executor(load, len(tasks)) as (executor, width),
            progress(load.title, total, in_bytes=size is not None) as advance,
        ):
            for task, future in _as_completed(executor, work, tasks, 2 * width):
                advance(size(task) if size else 1)
                if isinstance(error := future.exception(), UnreadableError):
                    unreadable.update(error.faults)
                else:
                    yield task, future.result()
        if unreadable:
            raise UnreadableError(sorted(unreadable, key=str))

    def _executor(self, load: Workload, count: int) -> AbstractContextManager[tuple[Executor, int]]:
        if self.config.dask and not load.local:
            from wx_assets.pipeline.execution.cluster import on_cluster

            return on_cluster(self.config.dask, self.shared)
        if load.memory > (most := self.config.memory or usable_memory()):
            raise WxError(
                f"{load.title} needs {decimal(load.memory)} for one task, more than "
                f"{decimal(most)}. Raise `executor: {{memory: ...}}` in wx.yaml, choose fewer "
                "`channels`, or give the source smaller chunks."
            )
        count, cores = min(self.config.workers or count, count), self.config.workers
        processes = min(
            count, cores or usable_cores(), self.budget // (load.memory + _PROCESS_BYTES)
        )
        if load.serial and processes > 1:
            return _on_processes(processes)
        # One more than the cores, because a thread spends part of its time waiting for the disk.
        threads = cores or min(usable_cores() + 1, _MOST_THREADS)
        return _on_threads(max(min(count, threads, self.budget // max(load.memory, 1)), 1))


def _as_completed(
    executor: Executor, work: Callable[[Any], Any], tasks: Sequence[Any], ahead: int
) -> Iterator[tuple[Any, Future[Any]]]:
    waiting, running = iter(tasks), dict[Future[Any], Any]()
    try:
        while True:
            for task in islice(waiting, ahead - len(running)):
                running[executor.submit(work, task)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


@contextmanager
def _on_threads(count: int) -> Iterator[tuple[Executor, int]]:
    with ThreadPoolExecutor(count, "wx-build") as threads:
        yield threads, count


@contextmanager
def _on_processes(count: int) -> Iterator[tuple[Executor, int]]:
    """Spawned, because an HDF5 handle must never cross a fork."""
    try:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow) as processes:
            yield processes, count
    except BrokenExecutor:
        raise WxError(
            "A worker process died, perhaps for lack of memory. Lower `executor: {memory: ...}` "
            "in wx.yaml and build again: finished work is kept."
        ) from None


def _follow() -> None:
    """End with the build, even one that was killed. Ctrl-C is the build's to handle."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
