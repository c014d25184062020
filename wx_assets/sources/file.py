"""The content of one file, local or remote."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.formats.custom import CustomReader
from wx_assets.sources.formats.detect import open_format
from wx_assets.sources.formats.virtual import linked_files
from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.model.places import Place, hash_of, joint_status, open_binary, status_of
from wx_assets.sources.model.protocol import Source
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.client import FileStatus
from wx_catalog.storage.url import Url


@dataclass(frozen=True)
class File:
    place: Place
    own: FileStatus
    reader: CustomReader | None = None
    linked: tuple[tuple[Path, FileStatus | None], ...] = ()  # The files that it keeps values in.
    contents = None

    @cached_property
    def status(self) -> FileStatus:
        if not self.linked and not self.reader:
            return self.own
        salt = self.reader and self.reader.hash
        return joint_status(salt, [self.own, *(status for _, status in self.linked)])

    @property
    def is_tagged(self) -> bool:
        return isinstance(self.place, Url) and bool(self.own.stamp)

    def find_links(self, options: ReadOptions) -> list[str]:
        """Opens the file, so the answer is worth keeping beside its hash."""
        if isinstance(self.place, Url) or self.reader or not self.own.size:
            return []
        return [*map(str, linked_files(self.place, options))]

    def with_links(self, links: list[str]) -> "File":
        return replace(self, linked=tuple((path, status_of(path)) for path in map(Path, links)))

    def hash(self, advance: Callable[[int], None]) -> str:
        if self.is_tagged:
            return "tag-" + digest([str(self.place), self.status[:2]], 28)
        with self._unchanged():
            hashes = [hash_of(self.place, self.own, advance)]
            hashes += [hash_of(path, status, advance) for path, status in self.linked if status]
        hashes += [self.reader.hash] if self.reader else []
        return digest(hashes, 32) if hashes[1:] else hashes[0]

    @contextmanager
    def opened(self, options: ReadOptions) -> Iterator[Source]:
        for other, status in self.linked:
            if status is None:
                raise WxError(f"keeps values in {other}, which is missing. Put that file back.")
        with self._unchanged(), open_binary(self.place, self.own) as file:
            path = self.place if isinstance(self.place, Path) else None
            with (
                self.reader.opened(file)
                if self.reader
                else open_format(file, self.place.name, options, path, self.own)
            ) as source:
                yield source

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """What was read counts only if the files stayed the same. So does a failure to read."""
        try:
            yield
        finally:
            pairs = [(self.place, self.own), *self.linked]
            if any(status_of(place) != status for place, status in pairs):
                raise ChangedError(self.place)
