"""The Dagster instance in a catalog, which keeps the history of the command line and the UI.

Dagster runs SQLite in WAL mode, whose processes must share memory, and so must be on one host. On
a shared file system, the first host therefore takes the folder `dagster/` with whatever history it
holds, and each other host gets a folder under `dagster/hosts/`. That needs no lock between nodes.
"""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from wx_catalog.errors import WxError, missing_extra
from wx_catalog.storage.atomic import atomic_write
from wx_catalog.storage.locks import locked
from wx_catalog.storage.mounts import mount_under

_OWNER = "host"  # The file that names the host whose history is in `dagster/` itself.
_SETTINGS = b"""\
# Dagster's settings for this catalog. wx writes this file once, and never changes it.
telemetry:
  enabled: false
nux:
  enabled: false
"""
QUIET_CONSOLE = {"console": {"config": {"log_level": "CRITICAL"}}}  # A run's `loggers`.
# Capturing a step's output would take the terminal from its progress bar. Dagster documents this
# class for dagster.yaml, but has no other path to it.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def dagster_home(catalog: Path) -> Path:
    """The folder of this host's instance: what Dagster calls DAGSTER_HOME."""
    root = catalog / "dagster"
    host = socket.gethostname()
    return root if _owner_of(root) in (None, host) else root / "hosts" / host


def history_notes(catalog: Path) -> list[str]:
    """A warning if this host's history is apart from the catalog's first one."""
    root = catalog / "dagster"
    if dagster_home(catalog) == root:
        return []
    return [
        f"{root}: holds the history of the host {_owner_of(root)!r}. SQLite is unsafe across "
        f"hosts, so this one has its own. To see that history here, delete {root / _OWNER} while "
        "wx runs nowhere, and start again. With PostgreSQL, all hosts see all runs."
    ]


def open_instance(catalog: Path) -> dg.DagsterInstance:
    """Open the instance for a run in this process. The first call creates it."""
    root = catalog / "dagster"
    try:
        with locked(root / "setup.lock"):  # Two first builds must not both create the databases.
            settings = root / "dagster.yaml"
            if not settings.exists():
                with atomic_write(settings) as file:
                    file.write(_SETTINGS)
            _claim_if_shared(root)
            home = dagster_home(catalog)
            if home != root:
                with atomic_write(home / settings.name) as file:
                    file.write(settings.read_bytes())
            # Despite its name, this keeps a folder that it is given, and reads its dagster.yaml.
            instance = dg.DagsterInstance.local_temp(str(home), overrides=_NO_CAPTURE)
            instance.get_runs_count()  # Run storage is created on first use.
            _spare_log_handlers(instance)
            _let_group_write(home, settings.stat().st_mode & 0o666)
            return instance
    except OSError as error:
        raise WxError(
            f"{catalog}: cannot be written ({error.strerror}). "
            "Set `catalog` or `output` in wx.yaml to a writable folder."
        ) from error


@contextmanager
def explaining_history_errors(catalog: Path) -> Iterator[None]:
    """Explain a database that is full, read-only, away or not installed, which the user can fix."""
    try:
        yield
    except Exception as error:
        cause = _first_cause(error)
        if isinstance(cause, ImportError) and cause.name == "dagster_postgres":
            raise missing_extra(f"{catalog / 'dagster/dagster.yaml'}", "postgres") from error
        if isinstance(error, WxError) or not _is_database_fault(cause):
            raise
        raise WxError(
            f"{catalog / 'dagster'}: Dagster's history cannot be written ({cause}). Free some "
            "space, which `wx gc` can do, or check the permissions or the database. "
            "Finished work is kept."
        ) from error


def _spare_log_handlers(instance: dg.DagsterInstance) -> None:
    """Keep a run from calling `logging.config.dictConfig`, unless dagster.yaml lists handlers.

    That call closes every handler in the process, after which a user's log file stays empty.
    """
    if not instance.get_python_log_dagster_handler_config():
        instance.get_yaml_python_handlers = list  # type: ignore[method-assign]


def _owner_of(root: Path) -> str | None:
    """The host that has taken `root`. It is empty text, and so no host, until that is written."""
    try:
        return (root / _OWNER).read_text(errors="replace").strip()
    except FileNotFoundError:
        return None


def _claim_if_shared(root: Path) -> None:
    """Take `root` for this host, if it is free. Only one of two hosts can create the file."""
    mount = mount_under(root)
    if mount is not None and mount.may_be_shared:
        with suppress(FileExistsError), (root / _OWNER).open("x") as file:
            file.write(f"{socket.gethostname()}\n")


def _first_cause(error: BaseException) -> BaseException:
    earlier = error.__cause__ or error.__context__
    return _first_cause(earlier) if earlier else error


def _is_database_fault(error: BaseException) -> bool:
    """Each database driver has an `OperationalError` of its own, and they share no base class."""
    return any(kind.__name__ == "OperationalError" for kind in type(error).__mro__)


def _let_group_write(home: Path, mode: int) -> None:
    """Give the databases `mode`: SQLite ignores the umask, which would lock colleagues out."""
    for path in (*home.glob("*/*.db"), home / "history/runs/index.db"):
        with suppress(OSError):
            if path.stat().st_mode & mode != mode:
                path.chmod(mode)
