"""One state of a remote source file, or of one chunk of a remote Zarr store."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Self, TypeGuard

from wx_assets.sources.model.found import ChangedError, FileContent
from wx_assets.sources.remote.block_hashes import BlockHashes
from wx_assets.sources.remote.downloads import RECENT, Downloads
from wx_assets.sources.remote.remote_file import RemoteFile
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import FileStatus

_TEMPORARY_BYTES = 1 << 30
_MOST_MD5_BYTES = 4 << 20  # For more, a request is quicker.


class RemoteContent(FileContent, Protocol):
    """The content of a source file that is made of `RemoteObject`s."""

    def with_downloads(self, downloads: Downloads) -> Self:
        """A copy that keeps there what it fetches."""

    def with_block_hashes(self, advance: Callable[[int], None]) -> Self:
        """A copy that gives only the bytes that there are now, for want of a stamp."""


def is_remote(content: FileContent) -> TypeGuard[RemoteContent]:
    """Whether a source file is fetched through the build's downloads."""
    return getattr(content, "is_remote", False)


@dataclass(frozen=True)
class RemoteObject:
    """Gives the bytes that a file had with this status, or raises ChangedError."""

    location: Location
    status: FileStatus
    downloads: Downloads | None  # None outside a build.
    hashes: BlockHashes | None = None  # For a file without a stamp: what its bytes must match.

    @contextmanager
    def opened(self) -> Iterator[RemoteFile]:
        """Open it. A change is raised in place of any other error of the block."""
        with ExitStack() as stack:
            downloads = self.downloads
            if downloads is None:
                folder = stack.enter_context(TemporaryDirectory(prefix="wx-downloads-"))
                downloads = Downloads(Path(folder), _TEMPORARY_BYTES)
            file = RemoteFile(self.location, self.status, self.hashes, downloads, self._key("part"))
            stack.callback(file.release)
            try:
                yield file
            except Exception:
                file.settle(check_anyway=True)
                raise
            file.settle()

    def take_hashes(self, advance: Callable[[int], None]) -> BlockHashes:
        """Read all of it. `advance` is told the size of each part that is read."""
        with self.opened() as file:
            return BlockHashes.of(file.as_binary, self.status.size, advance)

    def read_whole(self) -> bytes:
        """All of it, in one request unless it is kept."""
        if self.hashes:
            with self.opened() as file:
                return file.read(self.status.size) or b""
        if self.downloads is None:
            return self._fetch_whole()
        key = self._key("whole")
        path = self.downloads.folder_of(key) / f"{key}{RECENT}"
        with suppress(OSError):
            return path.read_bytes()
        with self.downloads.fetching(key):
            with suppress(OSError):
                return path.read_bytes()
            content = self._fetch_whole()
            self.downloads.count(len(content))
            self.downloads.make_room(len(content))
            with explaining_write_faults(path), atomic_write(path, durable=False) as kept:
                kept.write(content)
        return content

    def _fetch_whole(self) -> bytes:
        try:
            content = self.location.read_bytes()
        except Exception:
            self._check_unchanged()
            raise
        if not _is_md5_of(self.status.stamp, content):
            self._check_unchanged()
        return content

    def _check_unchanged(self) -> None:
        if self.location.status() != self.status:
            raise ChangedError(str(self.location))

    def _key(self, kind: str) -> str:
        return digest([str(self.location), self.status, kind], 32)


def _is_md5_of(stamp: int | str, content: bytes) -> bool:
    """Google's stamp is an object's MD5, and S3's mostly is. That saves asking for it again."""
    if len(str(stamp)) not in (24, 32) or len(content) > _MOST_MD5_BYTES:
        return False
    md5 = hashlib.md5(content, usedforsecurity=False)
    return stamp in (md5.hexdigest(), base64.b64encode(md5.digest()).decode())
