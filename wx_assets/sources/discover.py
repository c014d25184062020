"""From the `source:` setting to the list of files that a build fingerprints and reads.

A source may be a file, a folder, a pattern, a Zarr store or another wx catalog. A store is cut
into blocks of time steps, each of which counts as a file.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.sources.file import File
from wx_assets.sources.formats.custom import CustomReader
from wx_assets.sources.formats.sidecar import with_sidecar
from wx_assets.sources.model.found import FoundFile, naming_file
from wx_assets.sources.search import SearchHit, start_search
from wx_assets.sources.stores.catalog import catalog_blocks, is_catalog
from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location, locate
from wx_catalog.storage.url import Url, is_url

_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")


def find_files(
    sources: Sequence[SourceConfig], selection: Selection | None, root: Path, excluded: set[Path]
) -> list[FoundFile]:
    """Find the files of all sources, each once, in the order of their labels.

    Relative paths start from `root`. `excluded` are the folders that wx writes to, which may lie
    inside a source. Without a `selection`, a store is only described, and cannot be read.
    """
    chosen: dict[str, FoundFile] = {}
    source_sizes: dict[str, int] = {}  # By label: how many files the chosen one's source has.
    for source in sources:
        files = list(_files_of(source, selection, root, excluded))
        if not files:
            raise _nothing_found(source, root)
        for file in files:  # Of two sources that hold a file, the narrower gives its options.
            label = file.label
            if label not in chosen or len(files) < source_sizes[label]:
                chosen[label] = file
                source_sizes[label] = len(files)
            elif len(files) == source_sizes[label] and file.options != chosen[label].options:
                raise WxError(f"{label}: is in two sources with different options. Keep one.")
    return [chosen[label] for label in sorted(chosen)]


def _files_of(
    source: SourceConfig, selection: Selection | None, root: Path, excluded: set[Path]
) -> Iterator[FoundFile]:
    options = source.options(selection.member if selection else None)
    start = locate(source.path, root=root, anonymous=source.anonymous)
    root_prefix = f"{root}/"

    def label_of(location: Location) -> str:
        return str(location).removeprefix(root_prefix)

    @cache
    def hdf5_options(folder: Location) -> ReadOptions:
        return with_sidecar(options, folder)

    with naming_file(label_of(start)):
        if source.dataset or source.version or is_catalog(start):
            yield from catalog_blocks(start, label_of(start), source, options)
            return
        search = start_search(start, source, root, excluded)
        hits = _with_statuses(list(search.hits()), start)
    reader = CustomReader.find(source.reader, root) if source.reader else None
    for location, status, is_zarr in hits:
        label = label_of(location)
        if is_zarr:
            from wx_assets.sources.stores.zarr_blocks import zarr_blocks

            with naming_file(label):
                yield from zarr_blocks(location, label, options, selection)
        elif status is None:
            raise search.vanished(label)
        elif location.name.lower().endswith(_HDF5_SUFFIXES):
            yield FoundFile(label, hdf5_options(location.parent), File(location, status, reader))
        else:
            yield FoundFile(label, options, File(location, status, reader))


def _with_statuses(hits: list[SearchHit], start: Location) -> list[SearchHit]:
    """Ask for each status that no listing gave. It stays None for a file that is gone."""

    def with_status(hit: SearchHit) -> SearchHit:
        if hit.status or hit.is_zarr:
            return hit
        return SearchHit(hit.location, hit.location.status())

    return start.run_reads(with_status, hits)


def _nothing_found(source: SourceConfig, root: Path) -> WxError:
    name = Url(source.path) if is_url(source.path) else root / source.path
    return WxError(
        f"{name}: no data files are there. Check `source` in wx.yaml, and that the disk "
        "is mounted or the address is right."
    )
