"""Searching a folder or a pattern for data files and Zarr stores.

The walk through folders is the same everywhere. Patterns, and folders that lead in a circle, are
handled in one way on a disk and in another at a URL.
"""

import fnmatch
import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Generic, NamedTuple, TypeVar

from wx_assets.config.sources import SourceConfig
from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.model.ignore import is_hidden, is_ignored
from wx_assets.sources.stores.catalog import is_catalog
from wx_catalog.errors import WxError
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import Entries, FileStatus
from wx_catalog.storage.url import Url

LocationType = TypeVar("LocationType", bound=Location)

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata", ".zarray")
_MAX_URL_PARTS = 40
_BUCKET_WILDCARD = re.compile(r"[*?\[]")
_WEB_WILDCARD = re.compile(r"^[^?]*[*\[]")  # On a web server, "?" starts a query.


class SearchHit(NamedTuple):
    """A data file, or the folder of a Zarr store."""

    location: Location
    status: FileStatus | None = None  # A file's, if it is known.
    is_zarr: bool = False


def start_search(
    start: Location, source: SourceConfig, root: Path, excluded: set[Path]
) -> "_LocalSearch | _RemoteSearch":
    """The search of one source, whose path is `start`. It stays out of the `excluded` folders."""
    any_format = source.reader is not None
    if isinstance(start, Url):
        return _RemoteSearch(start, any_format)
    return _LocalSearch(
        LocalPath(Path(start.address)), any_format, source.path, root, set(excluded)
    )


@dataclass
class _Search(ABC, Generic[LocationType]):
    start: LocationType  # A file, a folder or a pattern.
    any_format: bool  # Whether the source has a custom reader, which may read any kind of file.

    @abstractmethod
    def hits(self) -> Iterator[SearchHit]:
        """Every data file and Zarr store that `start` names."""

    @abstractmethod
    def vanished(self, label: str) -> WxError:
        """The error for a file that was listed, but is not there."""

    @abstractmethod
    def _enter(self, folder: LocationType) -> bool:
        """Note that the walk has reached a folder, and return whether to go in."""

    def _is_zarr(self, folder: LocationType, entries: Entries) -> bool:
        return any(mark in entries for mark in _ZARR_MARKS)

    def _walk(self, folder: LocationType) -> Iterator[SearchHit]:
        """All data under a folder, apart from any wx catalog there."""
        if not self._enter(folder):
            return
        try:
            entries = folder.entries()
        except OSError as error:
            raise WxError(
                f"the folder {folder.name} cannot be listed ({error.strerror})"
            ) from error
        if self._is_zarr(folder, entries):
            yield SearchHit(folder, is_zarr=True)
        elif "datasets/" not in entries or not is_catalog(folder):
            for name in sorted(entries):
                if not is_hidden(name):
                    yield from self._visit(folder / name, name.endswith("/"), entries[name])

    def _visit(
        self, location: LocationType, is_folder: bool, status: FileStatus | None
    ) -> Iterator[SearchHit]:
        if is_folder:
            yield from self._walk(location)
        elif not is_ignored(location.name, any_format=self.any_format):
            yield SearchHit(location, status)


@dataclass
class _LocalSearch(_Search[LocalPath]):
    pattern: str  # The source's path as it was written, so that `root` is never taken for one.
    root: Path
    visited: set[Path]  # Real paths of folders. At first, those to stay out of.

    def hits(self) -> Iterator[SearchHit]:
        if self.start.is_file():
            yield SearchHit(self.start)
        elif self.start.path.is_dir():
            yield from self._walk(self.start)
        else:
            yield from self._match()

    def vanished(self, label: str) -> WxError:
        return ChangedError(label)

    def _enter(self, folder: LocalPath) -> bool:
        """Links are followed, but never into a folder twice."""
        real_path = folder.path.resolve()
        is_new = real_path not in self.visited
        self.visited.add(real_path)
        return is_new

    def _match(self) -> Iterator[SearchHit]:
        excluded = set(self.visited)
        pattern = str(Path(self.pattern).expanduser())
        for match in sorted(glob.glob(pattern, root_dir=self.root, recursive=True)):  # noqa: PTH207
            path = self.root / match
            if excluded.isdisjoint(path.resolve().parents):
                yield from self._visit(LocalPath(path), path.is_dir(), None)


class _RemoteSearch(_Search[Url]):
    def hits(self) -> Iterator[SearchHit]:
        url = self.start
        host, *parts = url.address.removeprefix(f"{url.scheme}://").split("/")
        wildcard = _WEB_WILDCARD if url.is_web else _BUCKET_WILDCARD
        for depth, part in enumerate(parts):
            if wildcard.search(part):
                address = "/".join([f"{url.scheme}://{host}", *parts[:depth]])
                yield from self._match(Url(address, url.anonymous), parts[depth:])
                return
        if _is_zarr_on_web(url):
            yield SearchHit(url, is_zarr=True)
        elif parts and url.is_file():
            yield SearchHit(url)
        else:
            yield from self._walk(url)

    def vanished(self, label: str) -> WxError:
        return WxError(f"{label}: is listed, but is not there. Narrow `source` to leave it out.")

    def _enter(self, folder: Url) -> bool:
        """A server does not tell where its links lead, so only the depth shows a circle."""
        if len(PurePosixPath(folder.address).parts) > _MAX_URL_PARTS:
            raise WxError(f"its folders go on and on, as in {folder}. Name a file or a pattern")
        return True

    def _is_zarr(self, folder: Url, entries: Entries) -> bool:
        return super()._is_zarr(folder, entries) or _is_zarr_on_web(folder)

    def _match(self, folder: Url, patterns: list[str]) -> Iterator[SearchHit]:
        """Match one pattern for each level below `folder`. "**" is any number of levels."""
        pattern, *deeper = patterns
        is_recursive = pattern == "**"
        if is_recursive:
            yield from self._match(folder, deeper or ["*"])
        for name, status in sorted(folder.entries().items()):
            if is_hidden(name) or not fnmatch.fnmatchcase(name.rstrip("/"), pattern):
                continue
            is_folder = name.endswith("/")
            if deeper and is_folder:
                yield from self._match(folder / name, patterns if is_recursive else deeper)
            elif not deeper and not is_recursive:
                yield from self._visit(folder / name, is_folder, status)


def _is_zarr_on_web(url: Url) -> bool:
    """Ask a web server for Zarr's own files.

    It need not list its folders, and index pages leave out names that start with a dot.
    """
    if not url.is_web or "?" in url.address:
        return False
    return any((url / mark).is_file() for mark in _ZARR_MARKS)
