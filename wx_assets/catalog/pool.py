"""Files named by their content, which every version that holds them links to."""

import errno
import os
from pathlib import Path

from wx_training.artifacts.layout import DatasetFolder

_NO_HARD_LINK = {errno.EPERM, errno.EMLINK, errno.EXDEV, errno.ENOTSUP, errno.ENOSYS}


class Pool:
    def __init__(self, folder: DatasetFolder) -> None:
        self._root = folder.path / "pool"

    def path(self, name: str) -> Path:
        return self._root / name[:2] / name

    def holds(self, name: str, size: int) -> bool:
        try:
            return self.path(name).stat().st_size == size
        except FileNotFoundError:
            return False

    def link(self, name: str, place: Path) -> None:
        """A hard link, else a relative symbolic one, so that the catalog can move. Never a copy."""
        try:
            place.hardlink_to(self.path(name))
        except OSError as error:
            if error.errno not in _NO_HARD_LINK:
                raise
            place.symlink_to(os.path.relpath(self.path(name).resolve(), place.parent.resolve()))
