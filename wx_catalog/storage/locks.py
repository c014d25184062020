"""Locks that die with their process, and telling when a file system's locks cannot be trusted."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from wx_catalog.errors import WxError

_MOUNTS = Path("/proc/self/mountinfo")
# For each kind of file system, the options that keep a lock from other nodes. "" means any.
_NODE_LOCAL = {
    "lustre": ("localflock",),
    "nfs": ("nolock", "local_lock=flock", "local_lock=all"),
    "nfs4": ("nolock", "local_lock=flock", "local_lock=all"),
    "cifs": ("nobrl",),
    "gpfs": ("",),
    "fuse.sshfs": ("",),
}


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock. Wait for it, unless `busy` gives the message to fail with."""
    lock = _lock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise WxError(busy) from None
    except (OSError, NotImplementedError) as error:
        raise _unlockable(path, error) from error
    try:
        if not is_held(path):
            raise _unlockable(path, "a second lock on it was granted too")
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def lock_warnings(folder: Path) -> list[str]:
    """Such locks work for one node, so they are no reason to stop."""
    point, kind, options = _mount(folder)
    for option in _NODE_LOCAL.get(kind, ()):
        if not option or option in options:
            return [
                f"{folder}: is on {point}, a {kind} mount {option and f'with {option} '}whose "
                "locks other nodes do not see. Write to it from one node at a time, or mount it "
                "with coherent locks."
            ]
    return []


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, fallback_to_soft=False, thread_local=False)


def _unlockable(path: Path, cause: object) -> WxError:
    point, kind, options = _mount(path)
    if isinstance(cause, OSError) and cause.errno in (errno.EROFS, errno.EACCES):
        return WxError(
            f"{path}: cannot be written ({cause.strerror}). Builds need a writable catalog. "
            "For a run, set `output` to a writable folder, in wx.yaml or in `open_dataset`."
        )
    mount = f" {point} is a {kind} mount with {','.join(options)}." if kind else ""
    return WxError(
        f"{path}: cannot be locked ({cause}).{mount} Put the catalog on a writable file system "
        "that supports flock, which Lustre does when mounted with `flock`."
    )


def _mount(path: Path) -> tuple[str, str, list[str]]:
    """The mount point, kind and options of the file system under `path`, where Linux tells."""
    found: tuple[str, str, list[str]] = "", "", []
    with suppress(OSError):
        real = path.resolve()
        for line in _MOUNTS.read_text(errors="replace").splitlines():
            before, after = (half.split() for half in line.split(" - ", 1))
            point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), before[4])
            if real.is_relative_to(point) and len(point) >= len(found[0]):
                found = point, after[0], after[-1].split(",")
    return found
