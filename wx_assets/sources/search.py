"""Searching a folder or a pattern for data files and Zarr stores.

The walk through folders is the same everywhere. Patterns, and folders that lead in a circle, are
handled in one way on a disk and in another at a URL. A search also notes what it leaves out.
"""

import fnmatch
import glob
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import unquote

from wx_assets.config.sources import SourceConfig
from wx_assets.sources.left_out import LeftOut, near_misses, skipped_data
from wx_assets.sources.model.found import ChangedError
from wx_assets.sources.model.ignore import has_data_suffix, is_hidden, is_ignored
from wx_assets.sources.stores.catalog import is_catalog
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.address import Address
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import Entries, FileStatus
from wx_catalog.storage.url import Url

LocationType = TypeVar("LocationType", bound=Location)

_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata", ".zarray")
_MAX_URL_PARTS = 40
_WILDCARD = re.compile(r"[*?\[]")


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


class _Entry(NamedTuple, Generic[LocationType]):
    """A file or a folder in a listing."""

    name: str  # A folder's ends in "/".
    location: LocationType
    status: FileStatus | None


@dataclass
class _Search(ABC, Generic[LocationType]):
    start: LocationType  # A file, a folder or a pattern.
    any_format: bool  # Whether the source has a custom reader, which may read any kind of file.
    # These two are filled in as the search goes.
    left_out: list[LeftOut] = field(default_factory=list, init=False)
    is_pattern: bool = field(default=False, init=False)

    @abstractmethod
    def hits(self) -> Iterator[SearchHit]:
        """Every data file and Zarr store that `start` names."""

    @abstractmethod
    def vanished(self, label: str) -> WxError:
        """The error for a file that was listed, but is not there."""

    @abstractmethod
    def _enter(self, folder: LocationType) -> bool:
        """Note that the walk has reached a folder, and return whether to go in."""

    @abstractmethod
    def _list(self, folder: LocationType) -> list[_Entry[LocationType]]:
        """What a folder holds, in the order of the names. One that cannot be listed is refused."""

    def _walk(self, folder: LocationType) -> Iterator[SearchHit]:
        """All data under a folder, apart from any wx catalog there."""
        if not self._enter(folder):
            return
        entries = self._list(folder)
        names = {entry.name for entry in entries}
        if self._is_zarr(folder, names):
            cause = "it lies in a Zarr store. Move it out, or name it as a source"
            for name in filter(has_data_suffix, names):
                self.left_out.append(LeftOut(str(folder / name), cause))
            yield SearchHit(folder, is_zarr=True)
        elif "datasets/" not in names or not is_catalog(folder):
            self._note_skipped(folder, names, "*")
            for name, location, status in entries:
                if not is_hidden(name):
                    yield from self._visit(location, name.endswith("/"), status)

    def _is_zarr(self, folder: LocationType, names: set[str]) -> bool:
        return not names.isdisjoint(_ZARR_MARKS)

    def _visit(
        self, location: LocationType, is_folder: bool, status: FileStatus | None
    ) -> Iterator[SearchHit]:
        if is_folder:
            yield from self._walk(location)
        elif not is_ignored(location.name, any_format=self.any_format):
            yield SearchHit(location, status)

    def _note_skipped(self, folder: LocationType, names: set[str], pattern: str) -> None:
        """Note the files that are nearly what `pattern` asks for, and may be data."""
        self.left_out += near_misses(folder, names, pattern)
        for name in fnmatch.filter(names, f"{pattern}*"):
            if not name.endswith("/") and is_ignored(name, any_format=self.any_format):
                self.left_out += skipped_data(folder, name, names)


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
            self.is_pattern = True
            yield from self._match()

    def vanished(self, label: str) -> WxError:
        return ChangedError(label)

    def _enter(self, folder: LocalPath) -> bool:
        """Links are followed, but never into a folder twice."""
        real_path = folder.path.resolve()
        is_new = real_path not in self.visited
        self.visited.add(real_path)
        return is_new

    def _list(self, folder: LocalPath) -> list[_Entry[LocalPath]]:
        return [_Entry(name, folder / name, None) for name in sorted(self._names(folder))]

    def _names(self, folder: LocalPath) -> set[str]:
        try:
            return set(folder.entries())
        except OSError as error:
            raise _unlistable(folder, error) from error

    def _match(self) -> Iterator[SearchHit]:
        excluded = set(self.visited)
        pattern = Path(self.pattern).expanduser()
        self._check_folders(pattern, excluded)
        for path in self._glob(pattern):
            if excluded.isdisjoint(path.resolve().parents):
                yield from self._visit(LocalPath(path), path.is_dir(), None)

    def _glob(self, pattern: Path) -> list[Path]:
        matches = glob.glob(str(pattern), root_dir=self.root, recursive=True)  # noqa: PTH207
        return [self.root / match for match in sorted(matches)]

    def _check_folders(self, pattern: Path, excluded: set[Path]) -> None:
        """Look at each folder on a pattern's way, as `glob` passes over those it cannot read."""
        for depth, part in enumerate(pattern.parts):
            for path in self._glob(Path(*pattern.parts[:depth])):
                if not os.path.isdir(path):  # noqa: PTH112 - It raises no error.
                    _check_is_no_broken_link(path)
                    continue
                real_path = path.resolve()
                if not excluded.isdisjoint([real_path, *real_path.parents]):
                    continue
                folder = LocalPath(path)
                if not _WILDCARD.search(part):
                    if not os.access(path, os.X_OK):
                        raise _unlistable(folder, PermissionError(0, "Permission denied"))
                    continue
                names = self._names(folder)
                if depth == len(pattern.parts) - 1:
                    self._note_skipped(folder, names, part)


class _RemoteSearch(_Search[Url]):
    def hits(self) -> Iterator[SearchHit]:
        url = self.start
        host, *parts = url.parts.path.rstrip("/").split("/")
        for depth, part in enumerate(parts):
            if _WILDCARD.search(part):
                self.is_pattern = True
                above = url.parts._replace(path="/".join([host, *parts[:depth]]))
                self.start = replace(url, address=above.whole)
                patterns = [unquote(part) if url.is_web else part for part in parts[depth:]]
                yield from self._match(self.start, patterns)
                return
        # A script that sends the file that a query names may send it for any path.
        if url.parts.query and url.is_file():
            yield SearchHit(url)
        elif _is_zarr_on_web(url):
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

    def _is_zarr(self, folder: Url, names: set[str]) -> bool:
        return super()._is_zarr(folder, names) or _is_zarr_on_web(folder)

    def _list(self, folder: Url) -> list[_Entry[Url]]:
        was_listed = folder.is_web and folder != self.start  # A bucket has no real folders.
        try:
            listing = folder.listing()
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError)
            if is_absent and not was_listed:
                return []
            mark = _zarr_mark(folder) if is_absent or isinstance(error, PermissionError) else None
            if mark:  # A store can be read without a listing.
                return [_Entry(mark, folder / mark, None)]
            raise _unlistable(folder, error) from error
        if was_listed and not listing.entries and not _is_zarr_on_web(folder):
            cause = "its page lists no files. If it has some, name them as sources"
            self.left_out.append(LeftOut(str(folder), cause))
        self._note_links_elsewhere(listing.elsewhere, folder, listing.entries)
        entries = []
        for name, status in sorted(listing.entries.items()):
            if name in listing.queries:
                entries += self._linked_with_queries(folder / name, name, listing.queries[name])
            else:
                entries.append(_Entry(name, folder / name, status))
        return entries

    def _linked_with_queries(self, url: Url, name: str, queries: list[str]) -> list[_Entry[Url]]:
        """What the links to one name give. Each query may give another file, or a web page."""
        links = [url.with_query(query) for query in queries]
        if name.endswith("/"):  # The rest of a folder's query only sorts its page.
            return [_Entry(name, url.with_query("&".join(links[0].parts.credentials)), None)]
        if is_ignored(name, any_format=self.any_format):
            return [_Entry(name, url, None)]
        counts = Counter(map(str, links))
        entries = []
        for link, is_page in zip(links, url.run_reads(_is_web_page, links), strict=True):
            if not is_page:
                distinction = digest(link.parts.query) if counts[str(link)] > 1 else url.distinction
                entries.append(_Entry(name, replace(link, distinction=distinction), None))
        if not entries and has_data_suffix(name):
            return [_Entry(name, url, None)]  # Its links show pages about it.
        return entries

    def _note_links_elsewhere(self, links: list[str], folder: Url, entries: Entries) -> None:
        cause = f"the page of {folder} links to it from another folder. Name it as a source"
        for link in map(Address.parse, links):
            name = unquote(link.path).rpartition("/")[2]
            if has_data_suffix(name) and name not in entries:
                self.left_out.append(LeftOut(unquote(link.public()), cause))

    def _match(self, folder: Url, patterns: list[str]) -> Iterator[SearchHit]:
        """Match one pattern for each level below `folder`. "**" is any number of levels."""
        pattern, *deeper = patterns
        is_recursive = pattern == "**"
        if is_recursive:
            self._enter(folder)
            yield from self._match(folder, deeper or ["*"])
        entries = self._list(folder)
        if not deeper and not is_recursive:
            self._note_skipped(folder, {entry.name for entry in entries}, pattern)
        for name, location, status in entries:
            if is_hidden(name) or not fnmatch.fnmatchcase(name.rstrip("/"), pattern):
                continue
            is_folder = name.endswith("/")
            if deeper and (is_folder or _is_unmarked_folder(location)):
                yield from self._match(location, patterns if is_recursive else deeper)
            elif not deeper and not is_recursive:
                yield from self._visit(location, is_folder, status)


def _unlistable(folder: Location, error: OSError) -> WxError:
    return WxError(
        f"the folder {folder} cannot be listed ({error.strerror}). Fix that, or narrow `source` "
        "to leave it out"
    )


def _check_is_no_broken_link(path: Path) -> None:
    """Such a link may stand for a folder on a disk that is not mounted, unless it names a file."""
    names_a_file = has_data_suffix(path.name) or is_ignored(path.name)
    if not names_a_file and os.path.islink(path) and not os.path.exists(path):  # noqa: PTH110, PTH114
        raise WxError(f"{path} is a broken link. Mount the disk that it leads to, or remove it")


def _is_web_page(url: Url) -> bool:
    try:
        url.status()
    except IsADirectoryError:
        return True
    return False


def _is_unmarked_folder(url: Url) -> bool:
    """Whether this is a folder to which an index page links without a last "/"."""
    return url.is_web and "." not in url.name and not url.parts.choices and _is_web_page(url)


def _is_zarr_on_web(url: Url) -> bool:
    """Ask a web server for Zarr's own files.

    It need not list its folders, and index pages leave out names that start with a dot.
    """
    return url.is_web and _zarr_mark(url) is not None


def _zarr_mark(folder: Url) -> str | None:
    """The name of one of Zarr's own files that can be read in a folder."""
    return next((mark for mark in _ZARR_MARKS if (folder / mark).is_file()), None)
