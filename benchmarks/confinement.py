"""Control groups that give a contender less memory or a slower disk. They need root, and version 1.

Each is made inside the group that this process is in, so that the limits of that one still hold.
"""

import os
from contextlib import contextmanager
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def can_confine():
    return all(os.access(_own_group(name), os.W_OK) for name in ("memory", "blkio"))


def limited_memory(size):
    """A group whose processes have `size` bytes, for themselves and for their page cache."""
    return _group("memory", "memory.limit_in_bytes", size)


def capped_disk(folder, rate):
    """A group whose processes read `rate` bytes a second from the disk under `folder`."""
    device = folder.stat().st_dev
    disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    if (disk / "partition").exists():
        disk = disk.parent
    number = (disk / "dev").read_text().strip()
    return _group("blkio", "blkio.throttle.read_bps_device", f"{number} {rate}")


def join(group):
    """Move this process into a group."""
    (Path(group) / "cgroup.procs").write_text(str(os.getpid()))


@contextmanager
def _group(controller, setting, value):
    group = _own_group(controller) / f"wx-benchmark-{os.getpid()}"
    group.mkdir()
    try:
        (group / setting).write_text(str(value))
        yield group
    finally:
        group.rmdir()


def _own_group(controller):
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    paths = {names: path for _, names, path in lines}
    return ROOT / controller / paths.get(controller, "/").lstrip("/")
