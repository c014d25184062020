"""Another wx dataset as a source. Its own hashes stand in for fingerprints."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.sources.model.found import FoundFile
from wx_assets.sources.model.places import Place, entries_of
from wx_assets.sources.model.protocol import Box, Contents, Piece
from wx_assets.sources.stores.blocks import BLOCK_STEPS, Description, contents_digest, cut
from wx_catalog.artifacts.dataset import DatasetArtifacts, open_folder
from wx_catalog.errors import SettingNeededError, listing
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.client import FileStatus
from wx_catalog.storage.url import Url

_FORMAT = "wx dataset"


@dataclass(frozen=True, eq=False)
class CatalogBlock(Description):
    where: tuple[str, str, str]  # The catalog, the dataset and its version.
    values: str  # A digest of them.
    size: int

    @cached_property
    def status(self) -> FileStatus:
        return FileStatus(self.size, digest([contents_digest(self.contents), self.values], 32))

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        store = _parts(*self.where).store
        if piece == "static":
            out[0] = np.stack([*store.static().values()])[box.channels, box.rows, box.columns]
            return
        for frame, into in zip(range(box.steps.stop)[box.steps], out, strict=True):
            into[...] = store.read([frame], box.channels)[0, :, box.rows, box.columns]


def is_catalog(place: Place) -> bool:
    """Or one dataset's folder in a catalog."""
    return _is_dataset(place) or bool(_datasets(place))


def catalog_blocks(
    place: Place, label: str, source: SourceConfig, options: ReadOptions
) -> Iterator[FoundFile]:
    names = [source.dataset] if source.dataset else _datasets(place)
    if _is_dataset(place):
        place, names = place.parent.parent, [place.name]
    if len(names) != 1:
        raise SettingNeededError(
            f"holds the datasets {listing(names)}. Set `dataset` on its source"
        )
    catalog = place.address if isinstance(place, Url) else str(place)
    where = catalog, names[0], open_folder(catalog, names[0]).resolve(source.version)
    parts = _parts(*where)
    store, label = parts.store, f"{label}/{names[0]}"
    grid: dict[str, Any] = {"lat": store.grid.lat, "lon": store.grid.lon}
    whole = Piece(
        name="fields",
        channels=list(store.channels),
        units=list(parts.units),
        times=store.times.seconds,
        calendar=store.times.calendar,
        chunks=(1, *store.layout.chunk_shape),
        **grid,
    )

    def block(name: str, piece: Piece, values: str, fields: int) -> FoundFile:
        contents = Contents(pieces=[piece], notes=options.unused(set(), _FORMAT), format=_FORMAT)
        size = 4 * fields * store.grid.areas.size
        return FoundFile(f"{label}#{name}", options, CatalogBlock(contents, where, values, size))

    for first in range(0, len(store.times), BLOCK_STEPS):
        steps = np.arange(first, min(first + BLOCK_STEPS, len(store.times)))
        values = f"{array_digest(store.hashes[steps])} {store.layout.is_packed}"
        yield block(str(first), cut(whole, steps), values, len(steps) * len(store.channels))
    if static := (known := store.artifact.identity["static"])["names"]:
        piece = Piece(name="static", channels=static, units=[""] * len(static), times=None, **grid)
        yield block("static", piece, known["values"], len(static))


def _is_dataset(place: Place) -> bool:
    return place.parent.name == "datasets" and (place / "latest.json").is_file()


def _datasets(place: Place) -> list[str]:
    if isinstance(place, Url) and any(mark in place.address for mark in "*?["):
        return []
    try:
        names = entries_of(place / "datasets")
    except ConnectionError:
        raise
    except OSError:
        return []
    return sorted(name[:-1] for name in names if _is_dataset(place / "datasets" / name))


@lru_cache(4)
def _parts(catalog: str, name: str, version: str) -> DatasetArtifacts:
    return DatasetArtifacts(open_folder(catalog, name), version)
