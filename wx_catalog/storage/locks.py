"""File locks that end with their process, and checks that a file system's locks can be trusted."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock

from wx_catalog.errors import WxError

_MOUNTS = Path("/proc/self/mountinfo")
# File systems on which other nodes never see a lock, and those where a mount option hides it.
_ALWAYS_NODE_LOCAL = ("gpfs", "fuse.sshfs")
_NODE_LOCAL_OPTIONS = {
    "lustre": ("localflock",),
    "nfs": ("nolock", "local_lock=flock", "local_lock=all"),
    "nfs4": ("nolock", "local_lock=flock", "local_lock=all"),
    "cifs": ("nobrl",),
}


class _Mount(NamedTuple):
    point: str
    file_system: str
    options: list[str]


@contextmanager
def locked(path: Path, *, busy: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock. Wait for it, unless `busy` gives the message to fail with."""
    lock = _file_lock(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=busy is None)
    except filelock.Timeout:
        raise WxError(busy) from None
    except (OSError, NotImplementedError) as error:
        raise _cannot_lock(path, error) from error
    try:
        if not is_held(path):  # Some file systems grant every lock.
            raise _cannot_lock(path, "a second lock on it was granted too")
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    """Whether any process, this one included, holds the lock."""
    try:
        with _file_lock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def lock_warnings(folder: Path) -> list[str]:
    """A warning if other nodes would not see locks in the folder.

    Such locks still work for one node, so they are no reason to stop.
    """
    mount = _mount_under(folder)
    if mount is None:
        return []
    known_options = _NODE_LOCAL_OPTIONS.get(mount.file_system, ())
    options = [option for option in known_options if option in mount.options]
    if options:
        description = f"{mount.file_system} mount with {options[0]}"
    elif mount.file_system in _ALWAYS_NODE_LOCAL:
        description = f"{mount.file_system} mount"
    else:
        return []
    return [
        f"{folder}: is on {mount.point}, a {description} whose locks other nodes do not see. "
        "Write to it from one node at a time, or mount it with coherent locks."
    ]


def _file_lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, fallback_to_soft=False, thread_local=False)


def _cannot_lock(path: Path, cause: object) -> WxError:
    if isinstance(cause, OSError) and cause.errno in (errno.EROFS, errno.EACCES):
        return WxError(
            f"{path}: cannot be written ({cause.strerror}). Builds need a writable catalog. "
            "For a run, set `output` to a writable folder, in wx.yaml or in `open_dataset`."
        )
    mount = _mount_under(path)
    detail = ""
    if mount is not None:
        detail = f" {mount.point} is a {mount.file_system} mount with {','.join(mount.options)}."
    return WxError(
        f"{path}: cannot be locked ({cause}).{detail} Put the catalog on a writable file system "
        "that supports flock, which Lustre does when mounted with `flock`."
    )


def _mount_under(path: Path) -> _Mount | None:
    """The innermost mount that holds `path`, where Linux tells."""
    innermost = None
    with suppress(OSError):
        real_path = path.resolve()
        for line in _MOUNTS.read_text(errors="replace").splitlines():
            mount = _parse_mount(line)
            if not real_path.is_relative_to(mount.point):
                continue
            if innermost is None or len(mount.point) >= len(innermost.point):
                innermost = mount
    return innermost


def _parse_mount(line: str) -> _Mount:
    """Parse a line of /proc/self/mountinfo, where a space in a name is an octal escape."""
    mount_fields, file_system_fields = line.split(" - ", 1)
    escaped_point = mount_fields.split()[4]
    point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), escaped_point)
    fields = file_system_fields.split()
    return _Mount(point, file_system=fields[0], options=fields[-1].split(","))
