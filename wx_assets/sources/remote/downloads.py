"""The folder in which a build keeps the bytes that it has fetched, for all of its workers.

A file there is renamed into place when it is whole, and never changes. So workers on any machine
may share the folder, and any file may be removed at any time: its bytes are then fetched again.
"""

import os
import shutil
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.locks import locked

# The suffixes of files. Values are needed again soon or never, by the next shard or by a formula.
RECENT = ".recent"
# Headers, and whatever had to be read to find them, are needed again when their values are due.
LASTING = ".lasting"

_LEAST_WEIGHT = 64 << 10  # What a smaller file counts for, which bounds their number.
_TRIMS_PER_LIMIT = 16
_SHARE_OF_DISK = 4  # It takes at most a quarter of the room.

_weighing = threading.Lock()
_weight_since_trim = 0  # Of what this process has added.


@dataclass(frozen=True)
class Downloads:
    """One build's fetched bytes. A `key` is a hash in hexadecimal that stands for a remote file."""

    folder: Path
    recent_bytes: int  # The limit for the files that are `RECENT`.

    @classmethod
    def begin(cls, parent: Path, recent_bytes: int) -> "Downloads":
        """A folder for a new build, in place of any that killed builds have left in `parent`."""
        shutil.rmtree(parent, ignore_errors=True)
        return cls(parent / uuid.uuid4().hex, recent_bytes)

    def remove(self) -> None:
        """Delete all of it."""
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()

    def folder_of(self, key: str) -> Path:
        """Where the files of a key lie, among those of some others. Their names start with it."""
        return self.folder / key[:2]

    def names_of(self, key: str) -> list[str]:
        """The names of the files that are kept for a key."""
        try:
            names = os.listdir(self.folder_of(key))  # noqa: PTH208 - Paths are too slow here.
        except FileNotFoundError:
            return []
        return [name for name in names if name.startswith(key)]

    @contextmanager
    def fetching(self, key: str) -> Iterator[None]:
        """Make any other worker that fetches for this key wait, and then find the bytes there."""
        with locked(self.folder / "locks" / key[:3]):
            yield

    def room(self) -> int:
        """The most bytes that it may keep, which leaves the disk to the shards."""
        with explaining_write_faults(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        return self._room_with(self._files())

    def make_room(self, size: int) -> None:
        """Prepare for a new file. Now and then, this removes the oldest of those over a limit."""
        global _weight_since_trim
        with _weighing:
            _weight_since_trim += max(size, _LEAST_WEIGHT)
            if _weight_since_trim < self.recent_bytes // _TRIMS_PER_LIMIT:
                return
            _weight_since_trim = 0
        files = self._files()
        room = self._room_with(files) - size
        lasting = [file for file in files if file[0].endswith(LASTING)]
        recent = [file for file in files if file[0].endswith(RECENT)]
        room -= _keep_newest(recent, min(self.recent_bytes, room))
        _keep_newest(lasting, room)

    def count(self, size: int) -> None:
        """Note that so many bytes have come from a server."""
        path = self.folder / "counts" / f"{socket.gethostname()}-{os.getpid()}"
        with explaining_write_faults(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(f"{size}\n")

    def take_count(self) -> int:
        """The bytes that all workers have fetched since this was last asked."""
        total = 0
        for path in self.folder.glob("counts/*"):
            total += sum(map(int, path.read_text().split()))
            path.unlink()
        return total

    def _files(self) -> list[tuple[str, os.stat_result]]:
        files = []
        for folder in self.folder.glob("??"):
            with os.scandir(folder) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        files.append((entry.path, entry.stat()))
        return files

    def _room_with(self, files: list[tuple[str, os.stat_result]]) -> int:
        taken = sum(status.st_size for _, status in files)
        return (taken + shutil.disk_usage(self.folder).free) // _SHARE_OF_DISK


def _keep_newest(files: list[tuple[str, os.stat_result]], limit: int) -> int:
    """Remove the older files, beyond a limit in bytes. Returns the weight of those that stay."""
    seen = kept = 0
    for path, status in sorted(files, key=lambda file: -file[1].st_mtime_ns):
        seen += max(status.st_size, _LEAST_WEIGHT)
        if seen <= limit:
            kept = seen
        else:
            Path(path).unlink(missing_ok=True)
    return kept
