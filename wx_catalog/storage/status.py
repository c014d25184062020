"""The status of a file: its size and a stamp, which tell whether it has changed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from wx_catalog.hashing import digest


class FileStatus(NamedTuple):
    """What tells one state of a file or an object from another.

    Fingerprints hash and store these fields by position, so their order is fixed.
    """

    size: int
    stamp: int | str  # Its time of modification, or the store's tag. Empty if there is none.
    changed: int = 0  # In nanoseconds, where a write in the same tick could go unnoticed.
    inode: int = 0


# The status of something that is there but is no readable file, such as a broken link or a pipe.
UNUSABLE = FileStatus(0, 0)

# A folder's listing, by name. A subfolder's name ends in "/". None: the listing gives no status.
Entries = dict[str, FileStatus | None]


def joint_status(salt: Any, statuses: Iterable[FileStatus | None]) -> FileStatus:
    """One status for several files, which changes when `salt` or any of them does.

    None stands for a file that is not there. The stamp is empty if that of any file is.
    """
    statuses = list(statuses)
    present = [status for status in statuses if status]
    states = [
        (status.size, status.stamp, status.changed) if status else None for status in statuses
    ]
    all_stamped = all(status.stamp != "" for status in present)
    return FileStatus(
        size=sum(status.size for status in present),
        stamp=digest([salt, states], 32) if all_stamped else "",
        changed=max((status.changed for status in present), default=0),
    )
