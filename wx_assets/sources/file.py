"""Fingerprinting and opening one real source file, local or remote.

The readers are imported only when a file is opened: finding that none has changed needs none.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.custom import CustomReader
from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.model.protocol import Source
from wx_assets.sources.remote.block_hashes import BlockHashes
from wx_assets.sources.remote.downloads import Downloads
from wx_assets.sources.remote.remote_object import RemoteObject
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location, content_hash
from wx_catalog.storage.status import FileStatus, joint_status


class LinkedFile(NamedTuple):
    """Another file in which an HDF5 file keeps some of its values."""

    location: Location
    status: FileStatus | None  # None if it is missing.


@dataclass(frozen=True)
class File:
    """The `FileContent` of one file, together with any files that it links to."""

    location: Location
    own_status: FileStatus
    reader: CustomReader | None = None  # The user's own, in place of wx's formats.
    linked: tuple[LinkedFile, ...] = ()
    hashes: BlockHashes | None = None  # For a file without a stamp: what its reads must match.
    downloads: Downloads | None = field(default=None, compare=False)
    contents = None  # Finding a file does not describe it.

    @cached_property
    def status(self) -> FileStatus:
        """A status that also changes with the linked files, and with a custom reader's code."""
        if not self.linked and not self.reader:
            return self.own_status
        salt = self.reader.hash if self.reader else None
        return joint_status(salt, [self.own_status, *(link.status for link in self.linked)])

    @property
    def is_tagged(self) -> bool:
        """Whether a remote store's stamp stands in for a hash of the bytes."""
        return self.location.trusts_stamps and bool(self.own_status.stamp)

    @property
    def is_remote(self) -> bool:
        """Whether its bytes come from a server."""
        return self.location.local_path is None

    def find_links(self, options: ReadOptions) -> list[str]:
        """The paths of the files that it keeps values in. Only a local file can have any.

        This opens the file, so the answer is worth keeping beside its hash.
        """
        from wx_assets.sources.formats.virtual import linked_files

        path = self.location.local_path
        if path is None or self.reader or not self.own_status.size:
            return []
        return [str(link) for link in linked_files(path, options)]

    def with_links(self, links: list[str]) -> "File":
        """A copy that knows these linked files, in their present state."""
        locations = [LocalPath(Path(link)) for link in links]
        linked = tuple(LinkedFile(location, location.status()) for location in locations)
        return replace(self, linked=linked)

    def with_downloads(self, downloads: Downloads) -> "File":
        """A copy that keeps there what it fetches."""
        return replace(self, downloads=downloads)

    def with_block_hashes(self, advance: Callable[[int], None]) -> "File":
        """A copy that gives only the bytes that the file has now. This reads all of it."""
        return replace(self, hashes=self._remote.take_hashes(advance))

    def hash(self, advance: Callable[[int], None]) -> str:
        """The fingerprint of the file, its linked files and its custom reader."""
        if self.is_tagged:
            return "tag-" + digest([str(self.location), [self.status.size, self.status.stamp]], 28)
        hashes = [self.hashes.whole] if self.hashes else self._content_hashes(advance)
        if self.reader:
            hashes.append(self.reader.hash)
        return hashes[0] if len(hashes) == 1 else digest(hashes, 32)

    @contextmanager
    def opened(self, options: ReadOptions) -> Iterator[Source]:
        """Open the file with the reader for its format."""
        for link in self.linked:
            if link.status is None:
                raise WxError(
                    f"keeps values in {link.location}, which is missing. Put that file back."
                )
        with self._open() as file, self._source(file, options) as source:
            yield source

    def _content_hashes(self, advance: Callable[[int], None]) -> list[str]:
        with self._checking_unchanged():
            hashes = [content_hash(self.location, self.own_status, advance)]
            for link in self.linked:
                if link.status:
                    hashes.append(content_hash(link.location, link.status, advance))
        return hashes

    @property
    def _remote(self) -> RemoteObject:
        return RemoteObject(self.location, self.own_status, self.downloads, self.hashes)

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        if self.is_remote:
            with self._remote.opened() as remote:
                yield io.BufferedReader(remote) if self.reader else remote.as_binary
        else:
            with self._checking_unchanged(), self.location.open(self.own_status) as file:
                yield file

    def _source(self, file: BinaryIO, options: ReadOptions) -> AbstractContextManager[Source]:
        from wx_assets.sources.formats.detect import open_format

        if self.reader:
            return self.reader.opened(file)
        location = self.location
        return open_format(file, location.name, options, location.local_path, self.own_status)

    @contextmanager
    def _checking_unchanged(self) -> Iterator[None]:
        """Raise ChangedError after the block if a file has changed, even if the block failed."""
        try:
            yield
        finally:
            expected = [(self.location, self.own_status), *self.linked]
            if any(location.status() != status for location, status in expected):
                raise ChangedError(str(self.location))
