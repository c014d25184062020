"""The space of a cache on a local disk, which the processes of a node share.

<cache>/wx-cache/
    space.lock, used           the lock on the accounts, and at least the bytes that are in use
    CATALOG/NAME/KIND/VERSION/ a copy of an artifact, with the shards that have been fetched

A process holds a shared lock on each copy that it has open. Only other copies are removed to make
room, the longest unused first. When none is left, further shards are not kept: passes are shuffled,
so a shard that took another's place would be of no more use than that one.
"""

import fcntl
import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ByteSize, TypeAdapter, ValidationError

from wx_catalog.errors import WxError
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.locks import is_held, locked
from wx_catalog.storage.url import is_url

_IN_USE = ".in-use"
_SHARDS = "data.zarr/*/c.*"
_PART = ".part-"
_MIN_FREE_BYTES = 1 << 30  # Of the disk, which others need too.


@dataclass(frozen=True)
class DiskCache:
    """A cache's folder, and the most bytes that it may hold."""

    root: Path
    limit: int | None

    @classmethod
    def at(cls, folder: str | os.PathLike[str], limit: int | str | None) -> Self:
        """Make one from a user's `cache` and `cache_limit`."""
        if is_url(folder) or not isinstance(folder, str | os.PathLike):
            raise WxError("`cache` must be a folder on a local disk, such as '/scratch/wx'.")
        root = Path(folder).expanduser().absolute() / "wx-cache"
        if limit is None:
            return cls(root, None)
        with suppress(ValidationError):
            most_bytes = int(TypeAdapter(ByteSize).validate_python(limit))
            if most_bytes > 0:
                return cls(root, most_bytes)
        raise WxError(f"`cache_limit` is {limit!r}. Give bytes, or a size such as '500GB'.")

    def make_room(self, size: int) -> None:
        """Make room for files without which a dataset cannot open, at the cost of any shard."""
        with self._accounts():
            used = self._shrink(size, spare_open=False)
            if self.limit is not None and used + size > self.limit:
                raise WxError(
                    f"{self.root}: the open datasets need over {used + size:,} bytes for their "
                    f"axes and statistics alone, but `cache_limit` is {self.limit:,}. Raise it."
                )
            self._write_used(used + size)

    def reserve(self, shard: Path, size: int) -> Path | None:
        """An empty file that counts as `size` bytes, to be renamed to `shard`. None if full.

        The caller holds the shard's `fetch_lock`.
        """
        part = shard.with_name(f"{_PART}{shard.name}")
        with self._accounts():
            part.unlink(missing_ok=True)
            used = self._read_used()
            if used is None or self._excess(used, size) > 0:
                used = self._shrink(size, spare_open=True)
            has_room = self._excess(used, size) <= 0
            self._write_used(used + size if has_room else used)
            if not has_room:
                return None
            part.touch()
            os.truncate(part, size)
        return part

    @contextmanager
    def _accounts(self) -> Iterator[None]:
        with explaining_write_faults(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            with locked(self.root / "space.lock"):
                yield

    def _read_used(self) -> int | None:
        with suppress(OSError, ValueError):
            return int((self.root / "used").read_text())
        return None

    def _write_used(self, used: int) -> None:
        (self.root / "used").write_text(f"{used:<20}")

    def _excess(self, used: int, size: int) -> int:
        """How many bytes must go before `size` more fit within the limit and on the disk."""
        disk = shutil.disk_usage(self.root)
        past_disk = size + min(_MIN_FREE_BYTES, disk.total // 10) - disk.free
        return past_disk if self.limit is None else max(past_disk, used + size - self.limit)

    def _shrink(self, size: int, *, spare_open: bool) -> int:
        """Count the bytes in use, remove what stands in the way of `size` more, and return them."""
        used = _bytes_under(self.root)
        for path in self._removable(spare_open=spare_open):
            if self._excess(used, size) <= 0:
                break
            if path.is_dir():
                used -= _bytes_under(path)
                shutil.rmtree(path, ignore_errors=True)
                continue
            with suppress(FileNotFoundError):
                status = path.stat()
                path.unlink()
                used -= status.st_size if status.st_nlink == 1 else 0
        return used

    def _removable(self, *, spare_open: bool) -> Iterator[Path]:
        """What may be removed, in the order in which it should be."""
        marks = sorted(self.root.glob(f"*/*/*/*/{_IN_USE}"), key=lambda mark: mark.stat().st_mtime)
        for mark in marks:
            for part in mark.parent.glob(f"data.zarr/*/{_PART}*"):
                if not is_held(fetch_lock(part.with_name(part.name.removeprefix(_PART)))):
                    yield part  # Its process was killed.
        in_use = [mark for mark in marks if _is_locked(mark)]
        for mark in marks:
            if mark not in in_use:
                yield from mark.parent.glob(_SHARDS)
                yield mark.parent
        if not spare_open:
            for mark in in_use:
                yield from mark.parent.glob(_SHARDS)


class CacheLease:
    """Keeps an artifact's copy in a cache for as long as this object, or its process, lives."""

    def __init__(self, cache: DiskCache, folder: Path) -> None:
        self.cache = cache
        self.folder = folder
        with cache._accounts():
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(folder / _IN_USE, os.O_RDWR | os.O_CREAT, 0o666)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.utime(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return CacheLease, (self.cache, self.folder)


def fetch_lock(shard: Path) -> Path:
    """The lock that a process holds while it fetches a shard, so that no other does too."""
    return shard.parent / ".locks" / shard.name


def _is_locked(mark: Path) -> bool:
    with mark.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(file, fcntl.LOCK_UN)
        return False


def _bytes_under(folder: Path) -> int:
    """The size of all files in a folder. One that several versions link to counts once."""
    sizes = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            for candidate in (name, name.removeprefix(_PART)):  # A part may be renamed meanwhile.
                with suppress(FileNotFoundError):
                    status = Path(parent, candidate).lstat()
                    sizes[status.st_ino] = status.st_size
                    break
    return sum(sizes.values())
