"""From the `source:` setting to the list of files that a build fingerprints and reads.

A source may be a file, a folder, a pattern, a Zarr store or another wx catalog. A store is cut
into blocks of time steps, each of which counts as a file.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.sources.file import File
from wx_assets.sources.formats.custom import CustomReader
from wx_assets.sources.formats.sidecar import with_sidecar
from wx_assets.sources.left_out import LeftOut, left_out_notes, pattern_pitfall
from wx_assets.sources.model.found import FoundFile, naming_file
from wx_assets.sources.search import SearchHit, start_search
from wx_assets.sources.stores.catalog import catalog_blocks, is_catalog
from wx_assets.sources.stores.zipped_zarr import zarr_inside
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.address import Address, public_address
from wx_catalog.storage.location import Location, locate
from wx_catalog.storage.url import Url, is_url

if TYPE_CHECKING:
    from wx_assets.sources.grid_file import NetCDFGridFile

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
# What tells apart addresses that look the same. A query comes last, as it changes with its token.
_DISTINCTIONS: tuple[Callable[[Address], list[str]], ...] = (
    lambda address: [address.user],
    lambda address: [address.user, *address.credentials],
)


def find_files(
    sources: Sequence[SourceConfig], selection: Selection | None, root: Path, excluded: set[Path]
) -> list[FoundFile]:
    """Find the files of all sources, each once, in the order of their labels.

    Relative paths start from `root`. `excluded` are the folders that wx writes to, which may lie
    inside a source. Without a `selection`, a store is only described, and cannot be read.
    """
    finder = _Finder(selection, root, excluded)
    found = [finder.files_of(source) for source in sources]
    for distinction_of in _DISTINCTIONS:
        for number in _sources_alike(sources, found, distinction_of):
            distinction = digest(distinction_of(Address.parse(sources[number].path)))
            found[number] = finder.files_of(sources[number], distinction)
    first, *others = _each_once(found)
    return [replace(first, search_notes=finder.notes([first, *others])), *others]


def _sources_alike(
    sources: Sequence[SourceConfig],
    found: list[list[FoundFile]],
    distinction_of: Callable[[Address], list[str]],
) -> set[int]:
    """The sources that give one label with different credentials, which may be different files."""
    holders: dict[str, dict[int, tuple[str, ...]]] = defaultdict(dict)  # By label, and by source.
    for number, source in enumerate(sources):
        if is_url(source.path):
            distinction = tuple(distinction_of(Address.parse(source.path)))
            for file in found[number]:
                holders[file.label][number] = distinction
    alike: set[int] = set()
    for by_source in holders.values():
        if len(set(by_source.values())) > 1:
            alike.update(by_source)
    return alike


def _each_once(found: list[list[FoundFile]]) -> list[FoundFile]:
    chosen: dict[str, FoundFile] = {}
    source_sizes: dict[str, int] = {}  # By label: how many files the chosen one's source has.
    for files in found:
        for file in files:  # Of two sources that hold a file, the narrower gives its options.
            label = file.label
            if label not in chosen or len(files) < source_sizes[label]:
                chosen[label] = file
                source_sizes[label] = len(files)
            elif len(files) == source_sizes[label] and file.options != chosen[label].options:
                raise WxError(f"{label}: is in two sources with different options. Keep one.")
    return [chosen[label] for label in sorted(chosen)]


def _is_only_the_grid(hit: SearchHit, start: Location, grid_file: "NetCDFGridFile") -> bool:
    """Whether a search met the grid file among the data files, and it is none of them."""
    grid, found = grid_file.content.location, hit.location
    if found.name != grid.name or found == start:
        return False
    if found.local_path and grid.local_path:
        is_same = found.local_path.resolve() == grid.local_path.resolve()
    else:
        is_same = str(found) == str(grid)
    return is_same and not grid_file.has_times


@dataclass
class _Finder:
    """Finds the files of one source after another, and gathers what the searches leave out."""

    selection: Selection | None
    root: Path
    excluded: set[Path]
    left_out: list[LeftOut] = field(default_factory=list)
    pitfalls: list[str] = field(default_factory=list)  # Warnings about patterns.

    def files_of(self, source: SourceConfig, distinction: str = "") -> list[FoundFile]:
        """The files of a source, which must have some. `distinction` is as in `Url`."""
        start = self._locate(source.path, source, "source")
        if isinstance(start, Url):
            start = replace(start, distinction=distinction)
        files = list(self._files_at(start, source))
        if not files:
            raise self._nothing_found(start, source)
        return files

    def notes(self, files: list[FoundFile]) -> tuple[str, ...]:
        """The warnings for a dataset of these files. One source may take what another left out."""
        labels = {file.label for file in files}
        left_out = [LeftOut(self._label(name), cause) for name, cause in self.left_out]
        missed = [each for each in left_out if each.name not in labels]
        return (*dict.fromkeys(self.pitfalls), *left_out_notes(missed))

    def _locate(self, path: str, source: SourceConfig, setting: str) -> Location:
        if "://" in path and not is_url(path):
            address = public_address(path)
            raise WxError(f"{address!r}: is no URL that wx reads. Correct `{setting}`.")
        return locate(path, root=self.root, anonymous=source.anonymous)

    def _options_of(self, source: SourceConfig) -> ReadOptions:
        options = source.options(self.selection.member if self.selection else None)
        if source.grid is None:
            return options
        from wx_assets.sources.grid_file import NetCDFGridFile  # It imports the readers.

        location = self._locate(source.grid, source, "grid")
        return options.with_grid_file(NetCDFGridFile.find(location, self._label(location)))

    def _label(self, location: Location | str) -> str:
        return str(location).removeprefix(self._root_prefix)

    @cached_property
    def _root_prefix(self) -> str:
        return f"{self.root}/"

    def _files_at(self, start: Location, source: SourceConfig) -> Iterator[FoundFile]:
        options = self._options_of(source)

        @cache
        def hdf5_options(folder: Location) -> ReadOptions:
            return with_sidecar(options, folder)

        start_label = self._label(start)
        with naming_file(start_label):
            if source.dataset or source.version or is_catalog(start):
                yield from catalog_blocks(start, start_label, source, options, self.selection)
                return
            search = start_search(start, source, self.root, self.excluded)
            hits = list(search.hits())
        self.left_out += search.left_out
        if options.grid_file is not None:
            hits = [hit for hit in hits if not _is_only_the_grid(hit, start, options.grid_file)]
        pitfall = pattern_pitfall(public_address(source.path)) if search.is_pattern else None
        if pitfall:
            self.pitfalls.append(f"{start_label}: {pitfall}.")

        reader = CustomReader.find(source.reader, self.root) if source.reader else None
        examine = partial(self._examined, opens_zips=reader is None)
        for location, status, is_zarr in start.run_reads(examine, hits):
            label = self._label(location)
            if is_zarr:
                from wx_assets.sources.stores.zarr_blocks import zarr_blocks

                with naming_file(label):
                    yield from zarr_blocks(location, label, options, self.selection)
            elif status is None:
                raise search.vanished(label)
            elif location.name.lower().endswith(_HDF5_SUFFIXES):
                content = File(location, status, reader)
                yield FoundFile(label, hdf5_options(location.parent), content)
            else:
                yield FoundFile(label, options, File(location, status, reader))

    def _examined(self, hit: SearchHit, *, opens_zips: bool) -> SearchHit:
        """A file with its status, which is None if it is gone, or else the Zarr store in a zip."""
        if hit.is_zarr:
            return hit
        location = hit.location
        with naming_file(self._label(location)):
            if opens_zips and location.name.lower().endswith(".zip"):
                store = zarr_inside(location)
                if store is not None:
                    return SearchHit(store, is_zarr=True)
            return SearchHit(location, hit.status or location.status())

    def _nothing_found(self, start: Location, source: SourceConfig) -> WxError:
        name = start if is_url(source.path) else self.root / source.path
        error = (
            f"{name}: no data files are there. Check `source` in wx.yaml, and that the disk "
            "is mounted or the address is right."
        )
        return WxError("\n".join([error, *self.notes([])]))
