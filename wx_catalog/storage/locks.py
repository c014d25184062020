"""File locks that end with their process, and checks that a file system's locks can be trusted."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from wx_catalog.errors import WxError
from wx_catalog.storage.mounts import Mount, mount_under

# File systems on which other nodes never see a `flock`, and those where a mount option hides it.
_ALWAYS_NODE_LOCAL = ("gpfs", "pvfs2", "dvs", "fuse.sshfs")
_NODE_LOCAL_OPTIONS = {
    "lustre": ("localflock", "noflock"),
    "nfs": ("nolock", "local_lock=flock", "local_lock=all"),
    "nfs4": ("nolock", "local_lock=flock", "local_lock=all"),
    "cifs": ("nobrl", "nolock"),
    "smb3": ("nobrl", "nolock"),
    "gfs2": ("localflocks",),
    "ocfs2": ("localflocks",),
    "afs": ("flock=local",),
}
# The kernel keeps a FUSE mount's locks to itself, unless its program passes them on, as these do.
_FUSE_WITH_LOCKS = ("fuse.ceph", "fuse.ceph-fuse", "fuse.glusterfs", "fuse.juicefs", "fuse.mfs")
# Programs that mount a bucket. Each is named in the mount's type, or else as its source.
_BUCKET_PROGRAMS = (
    *("gcsfuse", "s3fs", "mountpoint-s3", "goofys", "geesefs", "rclone", "blobfuse", "blobfuse2"),
)
_BEEGFS_SETTINGS = "/etc/beegfs/beegfs-client.conf"
_BEEGFS_GLOBAL_LOCKS = re.compile(r"^[ \t]*tuneUseGlobalFileLocks[ \t]*=[ \t]*(\w*)", re.MULTILINE)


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
    mount = mount_under(folder)
    if mount is None or not mount.may_be_shared:
        return []
    place = f"{folder}: is on {mount.point}, a {mount.file_system} mount"
    if {mount.file_system.removeprefix("fuse."), mount.source} & set(_BUCKET_PROGRAMS):
        return [
            f"{place} of a bucket, whose locks other nodes do not see, and where a rename may "
            "stop halfway. Write to a disk, and copy the result to the bucket."
        ]
    cause = _why_locks_stay_local(mount)
    if cause is None:
        return []
    return [
        f"{place}{cause} whose locks other nodes do not see. "
        "Write to it from one node at a time, or mount it with coherent locks."
    ]


def _why_locks_stay_local(mount: Mount) -> str | None:
    """The words that follow "a lustre mount", or None if other nodes see the mount's locks."""
    file_system = mount.file_system
    for option in _NODE_LOCAL_OPTIONS.get(file_system, ()):
        if option in mount.options:
            return f" with {option}"
    if file_system == "lustre" and "flock" not in mount.options:
        return " without flock"
    if file_system in ("beegfs", "fhgfs"):
        settings = Path(mount.option("cfgFile") or _BEEGFS_SETTINGS)
        if not _has_global_locks(settings):
            return f" without `tuneUseGlobalFileLocks = true` in {settings},"
    is_fuse = file_system.partition(".")[0] == "fuse"
    if file_system in _ALWAYS_NODE_LOCAL or (is_fuse and file_system not in _FUSE_WITH_LOCKS):
        return ""
    return None


def _has_global_locks(beegfs_settings: Path) -> bool:
    """Whether a BeeGFS client's settings are seen to turn on locks between nodes."""
    try:
        values = _BEEGFS_GLOBAL_LOCKS.findall(beegfs_settings.read_text(errors="replace"))
    except OSError:
        return False
    return bool(values) and values[-1].lower() in ("true", "yes", "y", "on", "1")


def _file_lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, fallback_to_soft=False, thread_local=False)


def _cannot_lock(path: Path, cause: object) -> WxError:
    if isinstance(cause, OSError) and cause.errno in (errno.EROFS, errno.EACCES):
        return WxError(
            f"{path}: cannot be written ({cause.strerror}). Builds need a writable catalog. "
            "For a run, set `output` to a writable folder, in wx.yaml or in `open_dataset`."
        )
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return WxError(f"{path}: cannot be written ({cause.strerror}). Free some space.")
    mount = mount_under(path)
    detail = ""
    if mount is not None:
        detail = f" {mount.point} is a {mount.file_system} mount with {','.join(mount.options)}."
    return WxError(
        f"{path}: cannot be locked ({cause}).{detail} Put the catalog on a writable file system "
        "that supports flock, which Lustre does when mounted with `flock`."
    )
