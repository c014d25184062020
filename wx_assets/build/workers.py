"""Running independent tasks on threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from wx_training.errors import WxError
from wx_training.machine import usable_cores

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 8  # Each may hold a shard, which is 332 MB for 80 channels at 0.25 degrees.


def run_tasks(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Results in order. An error or an interrupt drops the tasks that have not started."""
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS), "wx-build") as threads:
        return list(threads.map(work, tasks))


def run_all(work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """Like `run_tasks`, but tries every task and reports all of the user's errors at once."""
    errors: list[str] = []

    def attempt(task: Task) -> list[Result]:
        try:
            return [work(task)]
        except WxError as error:
            errors.append(str(error))
            return []

    results = run_tasks(attempt, tasks)
    if errors:
        raise WxError("\n".join(sorted(errors)))
    return [result for (result,) in results]
