"""Running a build's independent tasks: on threads, on processes, or on a Dask cluster.

A stage describes its tasks with a `Workload` and hands them to `Workers.run`, which picks the
executor and runs as many at once as the cores and the memory allow. A task's function and its
argument must be picklable, unless the workload is `local`.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    Executor,
    Future,
    wait,
)
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from rich.filesize import decimal

from wx_assets.config.schema import ExecutorConfig
from wx_assets.pipeline.execution.cluster import on_cluster
from wx_assets.pipeline.execution.pools import on_processes, on_threads
from wx_assets.sources.model.found import FileFault, UnreadableError
from wx_catalog.errors import WxError
from wx_catalog.runtime.machine import usable_cores, usable_memory
from wx_catalog.runtime.progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_THREADS = 16
_BYTES_PER_PROCESS = 250 << 20  # Each process loads Python and the libraries once more.


@dataclass(frozen=True)
class Workload:
    """What one kind of task asks of a machine."""

    title: str  # Of the progress bar. An empty one shows no bar.
    memory: int = 0  # Bytes that the largest task needs.
    # Threads would take turns at a lock, such as HDF5's, for long enough that processes pay off.
    needs_processes: bool = False
    local: bool = False  # The tasks cannot leave this process, so no cluster is used.
    waits: bool = False  # They mostly wait for a server, so more run at once than there are cores.


@dataclass(frozen=True)
class Workers:
    """Runs tasks as the `executor` settings of wx.yaml say."""

    config: ExecutorConfig
    shared_folder: Path  # Every worker of a cluster must see it.

    @property
    def budget(self) -> int:
        """The bytes that all running tasks together may use: by default, a quarter of memory."""
        return self.config.memory or usable_memory() // 4

    def run(
        self,
        work: Callable[[Task], Result],
        tasks: Sequence[Task],
        load: Workload,
        size: Callable[[Task], int] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Call `work` on each task, and yield each task with its result as it finishes.

        With `size`, progress is counted in each task's bytes. A task that meets an unreadable file
        does not stop the others: one `UnreadableError` at the end names all such files.
        """
        if not tasks:
            return
        faults: set[FileFault] = set()
        total = sum(map(size, tasks)) if size else len(tasks)
        with (
            self._open_executor(load, len(tasks)) as (executor, parallelism),
            progress(load.title, total, in_bytes=size is not None) as advance,
        ):
            for task, future in _as_completed(executor, work, tasks, 2 * parallelism):
                advance(size(task) if size else 1)
                error = future.exception()
                if isinstance(error, UnreadableError):
                    faults.update(error.faults)
                else:
                    yield task, future.result()
        if faults:
            raise UnreadableError(sorted(faults, key=str))

    def uses_threads(self, load: Workload, task_count: int) -> bool:
        """Whether so many such tasks would run in this process."""
        if self.config.dask and not load.local:
            return False
        return not load.needs_processes or min(task_count, self._most_processes(load)) <= 1

    def _open_executor(
        self, load: Workload, task_count: int
    ) -> AbstractContextManager[tuple[Executor, int]]:
        """The executor that suits a workload, and how many tasks it runs at once."""
        if self.config.dask and not load.local:
            return on_cluster(self.config.dask, self.shared_folder)
        self._check_one_task_fits(load)
        if self.uses_threads(load, task_count):
            return on_threads(min(task_count, self._most_threads(load)))
        return on_processes(min(task_count, self._most_processes(load)))

    def _check_one_task_fits(self, load: Workload) -> None:
        """A task above the default budget runs alone. One above a limit that is set is refused."""
        limit = self.config.memory or usable_memory()
        if load.memory > limit:
            raise WxError(
                f"{load.title} needs {decimal(load.memory)} for one task, more than "
                f"{decimal(limit)}. Raise `executor: {{memory: ...}}` in wx.yaml, choose fewer "
                "`channels`, or give the source smaller chunks."
            )

    def _most_processes(self, load: Workload) -> int:
        by_cores = self.config.workers or usable_cores()
        by_memory = self.budget // (load.memory + _BYTES_PER_PROCESS)
        return min(by_cores, by_memory)

    def _most_threads(self, load: Workload) -> int:
        # More than the cores, because a thread spends part of its time waiting for the disk.
        useful = _MAX_THREADS if load.waits else min(usable_cores() + 2, _MAX_THREADS)
        by_cores = self.config.workers or useful
        by_memory = self.budget // max(load.memory, 1)
        return max(min(by_cores, by_memory), 1)


def _as_completed(
    executor: Executor, work: Callable[[Task], Result], tasks: Sequence[Task], most_submitted: int
) -> Iterator[tuple[Task, Future[Result]]]:
    """Yield tasks as they finish. Only a few are submitted at a time, so results cannot pile up."""
    unsubmitted = iter(tasks)
    submitted: dict[Future[Result], Task] = {}
    try:
        while True:
            for task in islice(unsubmitted, most_submitted - len(submitted)):
                submitted[executor.submit(work, task)] = task
            if not submitted:
                return
            for future in wait(submitted, return_when=FIRST_COMPLETED).done:
                yield submitted.pop(future), future
    finally:
        for future in reversed(submitted):
            if not future.cancel():  # It has started, and may wait for those before it.
                break
