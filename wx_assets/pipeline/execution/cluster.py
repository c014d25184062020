"""Running a build's tasks on a Dask `distributed` cluster, which `executor: {dask: ...}` names."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from wx_catalog.errors import WxError, missing_extra
from wx_catalog.storage.address import Address

if TYPE_CHECKING:
    import distributed

_MIN_PARALLELISM = 32  # Tasks, so that a cluster that is still growing finds work.


@contextmanager
def on_cluster(address: str, shared_folder: Path) -> Iterator[tuple[Executor, int]]:
    """Connect to a scheduler, and yield its executor and how many tasks to run at once.

    Workers write shards themselves, so each must see `shared_folder` and have this version of wx.
    """
    try:
        import distributed
    except ImportError:
        raise missing_extra("`executor: {dask: ...}`", "dask") from None
    if "@" in address or "?" in address:  # Dask takes neither, and would log them.
        shown = Address.parse(address if "://" in address else f"tcp://{address}").public()
        raise WxError(
            f"{shown}: a Dask scheduler's address takes no password or query. Remove them from "
            "`executor` in wx.yaml, and give certificates in Dask's own configuration."
        )
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WxError(
            f"{address}: no Dask scheduler answers ({error}). Start it, or correct `executor` in "
            "wx.yaml."
        ) from error
    with client:
        try:
            client.wait_for_workers(1)
            _check_workers(client, shared_folder)
            threads = sum(client.nthreads().values())
            yield client.get_executor(pure=False), max(threads, _MIN_PARALLELISM)
        except (distributed.KilledWorker, CancelledError) as error:
            raise WxError(
                f"{address}: the cluster gave up on a task ({error}). Check the workers' logs and "
                "memory, then build again: finished work is kept."
            ) from error


def _check_workers(client: "distributed.Client", shared_folder: Path) -> None:
    expected = _describe_environment(shared_folder)
    environments = client.run(_describe_environment, shared_folder, on_error="return")
    for worker, environment in environments.items():
        if isinstance(environment, OSError):  # A worker that has just died is no reason to stop.
            continue
        if environment != expected:
            raise WxError(
                f"The Dask worker {worker} has {environment}, but this build has {expected}. "
                "Give every worker the same wx and the same paths."
            )


def _describe_environment(shared_folder: Path) -> str:
    """This process's version of wx and whether it sees the folder, in words for a message."""
    folder = "folder" if shared_folder.is_dir() else "no folder"
    return f"wx {metadata.version('wx')} and {folder} {shared_folder}"
