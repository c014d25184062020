"""Which file system holds a path, from Linux's table of mounts.

A file system is known by its type. Its device number tells nothing: Lustre has one like a disk's,
while btrfs, ZFS and overlays have none.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

_MOUNTS = Path("/proc/self/mountinfo")
_DISKS = (
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "reiserfs"),
    *("nilfs2", "vfat", "exfat", "ntfs", "ntfs3", "hfsplus", "overlay"),
)
# Memory, and layers over this machine's own files.
_OTHERS_OF_ONE_HOST = (
    *("tmpfs", "ramfs", "rootfs", "squashfs", "erofs", "aufs", "ecryptfs", "fuseblk"),
    *("fuse.fuse-overlayfs", "fuse.mergerfs", "fuse.gocryptfs", "fuse.encfs", "fuse.shfs"),
)


class Mount(NamedTuple):
    """One line of the table of mounts."""

    point: str
    file_system: str  # Its type, such as "ext4" or "fuse.gcsfuse".
    source: str
    options: list[str]  # Those of the mount, and then those of its file system.
    parent: str  # The number of the mount that holds `point`.

    @property
    def is_local_disk(self) -> bool:
        """Whether this machine's kernel keeps the files on a disk of its own."""
        return self.file_system in _DISKS

    @property
    def may_be_shared(self) -> bool:
        """Whether other hosts may have it mounted too, as is assumed of any unknown type."""
        return self.file_system not in (*_DISKS, *_OTHERS_OF_ONE_HOST)

    def option(self, name: str) -> str | None:
        """The value of an option that is written as `name=value`, or None."""
        for option in self.options:
            key, _, value = option.partition("=")
            if key == name:
                return value
        return None


def mount_under(path: Path) -> Mount | None:
    """Return the mount that holds `path`, or None where there is no table, as on macOS."""
    try:
        real_path = path.resolve()
        lines = _MOUNTS.read_bytes().splitlines()
    except OSError:
        return None
    visible = None
    for line in lines:
        mount = _parse_mount(os.fsdecode(line))
        if mount is None or not real_path.is_relative_to(mount.point):
            continue
        # A mount also hides those that were made before it further down the same folder.
        if not visible or len(mount.point) >= len(visible.point) or mount.parent == visible.parent:
            visible = mount
    return visible


def _parse_mount(line: str) -> Mount | None:
    """Parse a line of /proc/self/mountinfo. Its source may be empty, and options hold spaces."""
    before, _, after = line.partition(" - ")
    try:
        _, parent, _, _, point, mount_options, *_ = before.split(" ")
        file_system, source, own_options = after.split(" ", 2)
    except ValueError:
        return None
    options = dict.fromkeys(map(_unescaped, f"{mount_options},{own_options}".split(",")))
    return Mount(_unescaped(point), file_system, _unescaped(source), list(options), parent)


def _unescaped(text: str) -> str:
    """The table writes a space as an octal escape."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)
