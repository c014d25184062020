"""From the `source:` setting to a list of files."""

import fnmatch
import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.sources.file import File
from wx_assets.sources.formats.custom import CustomReader
from wx_assets.sources.formats.sidecar import with_sidecar
from wx_assets.sources.model.found import ChangedError, FoundFile, naming_file
from wx_assets.sources.model.ignore import is_hidden, is_ignored
from wx_assets.sources.model.places import Place, entries_of, statuses_of
from wx_assets.sources.stores.catalog import catalog_blocks, is_catalog
from wx_catalog.errors import WxError
from wx_catalog.storage.client import Entries, FileStatus
from wx_catalog.storage.url import Url, is_url

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zmetadata", ".zarray")
_DEEPEST = 40


@dataclass(frozen=True)
class _Hit:
    place: Place
    status: FileStatus | None = None
    is_zarr: bool = False


def find_files(
    sources: Sequence[SourceConfig], selection: Selection | None, root: Path, own: set[Path]
) -> list[FoundFile]:
    """`own` are the folders that wx writes to, which may lie inside a source.

    Without a `selection`, a store is only described: none of its values can be read.
    """
    found: dict[str, tuple[int, FoundFile]] = {}
    for source in sources:
        if not (files := list(_files_of(source, selection, root, own))):
            shown = Url(source.path) if is_url(source.path) else root / source.path
            raise WxError(
                f"{shown}: no data files are there. Check `source` in wx.yaml, and that the disk "
                "is mounted or the address is right."
            )
        for file in files:  # Of two sources that hold a file, the narrower gives its options.
            count, first = found.setdefault(file.label, (len(files), file))
            if len(files) < count:
                found[file.label] = len(files), file
            elif len(files) == count and first is not file and first.options != file.options:
                raise WxError(f"{file.label}: is in two sources with different options. Keep one.")
    return [found[label][1] for label in sorted(found)]


def _files_of(
    source: SourceConfig, selection: Selection | None, root: Path, own: set[Path]
) -> Iterator[FoundFile]:
    given = source.options(selection and selection.member)
    start = (
        Url.parse(source.path, anonymous=source.anonymous)
        if is_url(source.path)
        else root / Path(source.path).expanduser()
    )

    def label(place: Place) -> str:
        return str(place).removeprefix(f"{root}/")

    with naming_file(label(start)):
        if source.dataset or source.version or is_catalog(start):
            yield from catalog_blocks(start, label(start), source, given)
            return
        search = _Search(set(own), any_format=source.reader is not None)
        hits = list(search.expand(start, source.path, root))
        unknown = [hit.place for hit in hits if not (hit.status or hit.is_zarr)]
        statuses = dict(zip(unknown, statuses_of(unknown), strict=True))
    reader = CustomReader.find(source.reader, root) if source.reader else None
    described = cache(lambda folder: with_sidecar(given, folder))
    for hit in hits:
        place = hit.place
        if hit.is_zarr:
            from wx_assets.sources.stores.zarr_blocks import zarr_blocks

            with naming_file(label(place)):
                yield from zarr_blocks(place, label(place), given, selection)
        elif status := hit.status or statuses[place]:
            is_hdf5 = place.name.lower().endswith(_HDF5_SUFFIXES)
            options: ReadOptions = described(place.parent) if is_hdf5 else given
            yield FoundFile(label(place), options, File(place, status, reader))
        elif isinstance(place, Url):
            raise WxError(f"{place}: is listed, but is not there. Narrow `source` to leave it out.")
        else:
            raise ChangedError(label(place))


@dataclass
class _Search:
    visited: set[Path]
    any_format: bool

    def expand(self, start: Place, pattern: str, root: Path) -> Iterator[_Hit]:
        if isinstance(start, Url):
            yield from self._expand_url(start)
        elif start.is_file():
            yield _Hit(start)
        elif start.is_dir():
            yield from self._walk(start)
        else:
            own, expanded = set(self.visited), str(Path(pattern).expanduser())
            for match in sorted(glob.glob(expanded, root_dir=root, recursive=True)):  # noqa: PTH207
                if own.isdisjoint((path := root / match).resolve().parents):
                    yield from self._visit(path, path.is_dir(), None)

    def _expand_url(self, url: Url) -> Iterator[_Hit]:
        scheme, _, rest = url.address.partition("://")
        host, *parts = rest.split("/")
        magic = r"^[^?]*[*\[]" if url.is_web else r"[*?\[]"
        first = next((at for at, part in enumerate(parts) if re.search(magic, part)), None)
        if first is not None:
            base = Url("/".join([f"{scheme}://{host}", *parts[:first]]), url.anonymous)
            yield from self._match(base, parts[first:])
        elif url.is_web and _is_zarr(url):  # A web server need not list its folders.
            yield _Hit(url, is_zarr=True)
        else:
            yield from [_Hit(url)] if parts and url.is_file() else self._walk(url)

    def _match(self, folder: Url, patterns: list[str]) -> Iterator[_Hit]:
        pattern, *rest = patterns
        if pattern == "**":
            yield from self._match(folder, rest or ["*"])
        for name, status in sorted(folder.entries().items()):
            is_folder = name.endswith("/")
            if is_hidden(name) or not fnmatch.fnmatchcase(name.rstrip("/"), pattern):
                continue
            if not rest and pattern != "**":
                yield from self._visit(folder / name, is_folder, status)
            elif is_folder and rest:
                yield from self._match(folder / name, patterns if pattern == "**" else rest)

    def _visit(self, place: Place, is_folder: bool, status: FileStatus | None) -> Iterator[_Hit]:
        if is_folder:
            yield from self._walk(place)
        elif not is_ignored(place.name, any_format=self.any_format):
            yield _Hit(place, status)

    def _walk(self, folder: Place) -> Iterator[_Hit]:
        """Data files under `folder`, through links, but never into a folder twice."""
        if isinstance(folder, Path):
            if (real := folder.resolve()) in self.visited:
                return
            self.visited.add(real)
        elif len(PurePosixPath(folder.address).parts) > _DEEPEST:
            raise WxError(f"its folders go on and on, as in {folder}. Name a file or a pattern")
        entries = _listed(folder)
        if entries.keys() & _ZARR_MARKS or (isinstance(folder, Url) and _hides_zarr(folder)):
            yield _Hit(folder, is_zarr=True)
        elif "datasets/" not in entries or not is_catalog(folder):
            for name, status in sorted(entries.items()):
                if not is_hidden(name):
                    yield from self._visit(folder / name, name.endswith("/"), status)


def _listed(folder: Place) -> Entries:
    try:
        return entries_of(folder)
    except OSError as error:
        raise WxError(f"the folder {folder.name} cannot be listed ({error.strerror})") from error


def _hides_zarr(folder: Url) -> bool:
    """Index pages leave out names that start with a dot."""
    return folder.is_web and _is_zarr(folder)


def _is_zarr(url: Url) -> bool:
    return "?" not in url.address and any((url / mark).is_file() for mark in _ZARR_MARKS)
