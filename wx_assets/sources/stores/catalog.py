"""Another wx dataset as a source. Changes show in its stored hashes, so no value is read again."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.config.sources import ReadOptions, SourceConfig
from wx_assets.sources.model.coordinates import points_of
from wx_assets.sources.model.found import FoundFile
from wx_assets.sources.model.periods import PieceWithSums
from wx_assets.sources.model.protocol import NO_MEMBERS, AlongGrid, Box, Contents, Piece
from wx_assets.sources.model.vectors import winds_by_name
from wx_assets.sources.stores.blocks import (
    BLOCK_STEPS,
    StoreDescription,
    select_steps,
    winds_to_turn,
)
from wx_catalog.artifacts.dataset import DatasetArtifacts
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import SettingNeededError, WxError, listing
from wx_catalog.grids.grid import CurvilinearGrid
from wx_catalog.hashing import array_digest, digest
from wx_catalog.storage.address import public_address
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import FileStatus
from wx_catalog.storage.url import Url

_FORMAT = "wx dataset"
_STATIC = "static"  # Names the piece, and the block, of the fields that have no time axis.
_NO_RECORD = (
    "its provenance record cannot be read, so `step` may sample a channel that is a sum. "
    "Name any such channel under `accumulate`"
)


class _DatasetAddress(NamedTuple):
    """All that another process needs to open the same version of a dataset."""

    catalog: str
    name: str
    version: str
    anonymous: bool

    def __repr__(self) -> str:
        return f"{public_address(self.catalog)} {self.name} {self.version}"


@dataclass(frozen=True, eq=False)
class CatalogBlock(StoreDescription):
    """Some time steps of all channels of a wx dataset, or else its static fields."""

    dataset: _DatasetAddress
    values_digest: str
    size: int  # In bytes, as float32.

    @cached_property
    def status(self) -> FileStatus:
        """A status whose stamp changes with the description and with the values."""
        stamp = digest([self._stamp_of_description(), self.values_digest], 32)
        return FileStatus(self.size, stamp)

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon) with verified values from the dataset's store."""
        store = _open_dataset(self.dataset).store
        if piece == _STATIC:
            fields = np.stack(list(store.static().values()))
            out[0] = fields[box.channels, box.rows, box.columns]
            return
        frames = range(box.steps.stop)[box.steps]
        for frame, target in zip(frames, out, strict=True):
            target[...] = store.read([frame], box.channels)[0, :, box.rows, box.columns]


def is_catalog(location: Location) -> bool:
    """Whether this is a catalog with a built dataset, or one such dataset's folder."""
    return _is_dataset(location) or bool(_dataset_names(location))


def catalog_blocks(
    location: Location,
    label: str,
    source: SourceConfig,
    options: ReadOptions,
    selection: Selection | None,
) -> Iterator[FoundFile]:
    """Cut the dataset that a source names into blocks, and add one for any static fields."""
    dataset = _choose_dataset(location, source)
    artifacts = _open_dataset(dataset)
    store = artifacts.store
    home = location if _is_dataset(location) else location / "datasets" / dataset.name
    record = _provenance_record(home, artifacts.folder, dataset.version)

    def block(name: str, piece: Piece, values_digest: str, field_count: int) -> FoundFile:
        contents = Contents(pieces=[piece], notes=options.unused(set(), _FORMAT), format=_FORMAT)
        contents = contents.with_unmatched({"member": NO_MEMBERS})  # It holds no ensemble.
        if record is None:
            contents = contents.noting([_NO_RECORD])
        size = 4 * field_count * store.grid.areas.size
        turned = winds_to_turn([piece], selection)
        content = CatalogBlock(contents, dataset, values_digest, size, turned=turned)
        return FoundFile(f"{label}/{dataset.name}#{name}", options, content)

    spacing, unit = store.times.step
    has_fixed_step = spacing > 0 and unit == "seconds"
    all_steps = PieceWithSums(
        sum_channels=_sum_channels(record, store.channels) if record and has_fixed_step else [],
        sum_seconds=spacing,
        name="fields",
        channels=list(store.channels),
        units=list(artifacts.units),
        times=store.times.seconds,
        calendar=store.times.calendar,
        chunks=(1, *store.layout.chunk_shape),
        lat=store.grid.lat,
        lon=store.grid.lon,
        points=points_of(store.grid),
        channels_along_grid=_winds_along_grid(record, store),
    )
    for first in range(0, len(store.times), BLOCK_STEPS):
        steps = np.arange(first, min(first + BLOCK_STEPS, len(store.times)))
        values_digest = f"{array_digest(store.hashes[steps])} {store.layout.encoder.is_lossy}"
        field_count = len(steps) * len(store.channels)
        yield block(str(first), select_steps(all_steps, steps), values_digest, field_count)

    static = store.artifact.identity["static"]
    names = static["names"]
    if names:
        piece = Piece(
            name=_STATIC,
            channels=names,
            units=[""] * len(names),
            times=None,
            lat=store.grid.lat,
            lon=store.grid.lon,
            points=all_steps.points,
        )
        yield block(_STATIC, piece, static["values"], len(names))


def _provenance_record(
    home: Location, folder: DatasetFolder, version: str
) -> dict[str, Any] | None:
    """The record of a version of the dataset in `home`, or None if it is lost or out of reach."""
    try:
        latest = folder.latest()  # It names its record, even where a server gives no listing.
        is_latest = latest is not None and latest["version"] == version
        name = latest["record"] if latest and is_latest else folder.newest_record(version)
        if name is None:
            return None
        return dict(json.loads((home / folder.records.name / f"{name}.json").read_bytes()))
    except ConnectionError:
        raise
    except (OSError, ValueError, WxError):
        return None


def _sum_channels(record: dict[str, Any], all_channels: tuple[str, ...]) -> list[str]:
    """The channels that are sums over the dataset's step, by its provenance record."""
    if "accumulated" in record:
        return list(record["accumulated"])

    # An older record has only the settings, which name channels or their variables.
    entries = record["settings"].get("accumulate", {})
    channels = []
    for channel in all_channels:
        variable = re.sub(r"_-?[\d.]+$", "", channel)
        if entries.get(channel, entries.get(variable, "sample")) != "sample":
            channels.append(channel)
    return channels


def _winds_along_grid(record: dict[str, Any] | None, store: Store) -> dict[str, AlongGrid]:
    """The channels that are components along the grid. An older record does not say."""
    if record and "along_grid" in record:
        return {name: AlongGrid(**along) for name, along in record["along_grid"].items()}
    return winds_by_name(store.channels) if isinstance(store.grid, CurvilinearGrid) else {}


def _choose_dataset(location: Location, source: SourceConfig) -> _DatasetAddress:
    if _is_dataset(location):
        if isinstance(location, Url):  # Its signature is for the whole catalog.
            location = replace(location, folder_query=location.parts.query)
        catalog = str(location.parent.parent.address)
        names = [location.name]
    else:
        catalog = str(location.address)
        names = [source.dataset] if source.dataset else _dataset_names(location)
    if len(names) != 1:
        raise SettingNeededError(
            f"holds the datasets {listing(names)}. Set `dataset` on its source"
        )
    (name,) = names
    folder = open_folder(catalog, name, anonymous=source.anonymous)
    return _DatasetAddress(catalog, name, folder.resolve(source.version), source.anonymous)


def _is_dataset(folder: Location) -> bool:
    return folder.parent.name == "datasets" and (folder / "latest.json").is_file()


def _dataset_names(catalog: Location) -> list[str]:
    """The built datasets in a folder, of which there are none unless it is a catalog."""
    if isinstance(catalog, Url):
        parts = catalog.parts
        if parts.choices or any(mark in parts.path for mark in "*?["):
            return []  # A pattern is no folder, nor is what a query chooses.
    datasets = catalog / "datasets"
    try:
        entries = datasets.entries()
    except ConnectionError:
        raise
    except OSError:
        return []
    return sorted(name.removesuffix("/") for name in entries if _is_dataset(datasets / name))


@lru_cache(4)
def _open_dataset(dataset: _DatasetAddress) -> DatasetArtifacts:
    folder = open_folder(dataset.catalog, dataset.name, anonymous=dataset.anonymous)
    return DatasetArtifacts(folder, dataset.version)
