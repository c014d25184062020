"""A Dask `distributed` cluster as a build's executor."""

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from wx_catalog.errors import WxError, missing_extra

_LEAST_AHEAD = 32  # Tasks, so that a cluster that is still growing finds work.


@contextmanager
def on_cluster(address: str, shared: Path) -> Iterator[tuple[Executor, int]]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("`executor: {dask: ...}`", "dask") from None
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
            for worker, found in client.run(_setting, shared, on_error="return").items():
                # A worker that has just died is no reason to stop.
                if found != _setting(shared) and not isinstance(found, OSError):
                    raise WxError(
                        f"The Dask worker {worker} has {found}, but this build has "
                        f"{_setting(shared)}. Give every worker the same wx and the same paths."
                    )
            width = max(sum(client.nthreads().values()), _LEAST_AHEAD)
            yield client.get_executor(pure=False), width
        except (distributed.KilledWorker, CancelledError) as error:
            raise WxError(
                f"{address}: the cluster gave up on a task ({error}). Check the workers' logs and "
                "memory, then build again: finished work is kept."
            ) from error


def _setting(shared: Path) -> str:
    return f"wx {metadata.version('wx')} and {'' if shared.is_dir() else 'no '}folder {shared}"
