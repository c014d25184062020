"""One fixed version of a dataset: its store, splits and statistics."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.climatology import Climatology
from wx_catalog.artifacts.folder import DatasetFolder, Place
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.artifacts.pins import pinned_version
from wx_catalog.artifacts.remote_folder import RemoteDatasetFolder
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.channels import ChannelChoice, channel_indices
from wx_catalog.errors import WxError
from wx_catalog.storage.url import is_url
from wx_catalog.times import TimeAxis

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class DatasetArtifacts:
    """The artifacts that one dataset version pins."""

    def __init__(self, folder: DatasetFolder, version: str) -> None:
        pinned = folder.artifact("dataset", version).identity
        self.units: tuple[str, ...] = tuple(pinned["units"])
        self.store = Store(folder.artifact("zarr_store", pinned["zarr_store"]))
        self.index = EventIndex(
            folder.artifact("event_index", pinned["event_index"]), self.store.times
        )
        self.stats = Statistics(
            folder.artifact("normalization_stats", pinned["normalization_stats"])
        )
        self.folder = folder

    @cached_property
    def climatology(self) -> Climatology:
        return Climatology.of(self.folder, self.store, self.index, self.stats)


class Dataset:
    """Made by `open_dataset`. Later builds never change what it reads."""

    def __init__(self, folder: DatasetFolder, version: str) -> None:
        self._parts = parts = DatasetArtifacts(folder, version)
        self.name: str = folder.name
        self.version: str = version
        self.channels: tuple[str, ...] = parts.store.channels
        self.units: tuple[str, ...] = parts.units
        self.splits: tuple[str, ...] = parts.index.splits
        self.lat: NDArray[np.float64] = parts.store.grid.lat.copy()
        self.lon: NDArray[np.float64] = parts.store.grid.lon.copy()
        path = parts.store.path
        self.store_path: Path | str = path if isinstance(path, Path) else path.address

    def __repr__(self) -> str:
        steps, channels, height, width = self._parts.store.shape
        return (
            f"<wx dataset {self.name} {self.version}: "
            f"{steps} steps, {channels} channels, {height}x{width}>"
        )

    @cached_property
    def stats(self) -> "xr.Dataset":
        """Statistics of the training split, in physical units."""
        return self._parts.stats.to_xarray(self._parts.store)

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row for each episode (a calendar month) and named event, in each of its splits."""
        return self._parts.index.to_pandas()

    @cached_property
    def area_weights(self) -> NDArray[np.float32]:
        """Each point's area, (lat, lon), scaled to mean 1."""
        return self._parts.store.grid.areas.astype(np.float32, order="C")

    @cached_property
    def static(self) -> dict[str, NDArray[np.float32]]:
        """The source's fields that have no time axis, each (lat, lon), in physical units."""
        return self._parts.store.static()

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        """(channel, lat, lon): True where a point is missing at any step that is not blank."""
        return self._parts.store.missing()

    def to_xarray(self) -> "xr.DataArray":
        """All values, read lazily, as (time, channel, lat, lon) in physical units."""
        from wx_catalog.artifacts.lazy import lazy_array

        return lazy_array(self._parts.store, self.units)

    def climatology(self, times: Any) -> NDArray[np.float32]:
        """The training split's usual state at these times, as (time, channel, lat, lon).

        The first call for a version reads that split once, and keeps the result in the catalog.
        """
        axis = self._parts.store.times
        seconds = np.array([axis.parse(time) for time in np.atleast_1d(times)], np.int64)
        return self._parts.climatology.at(TimeAxis(seconds, axis.calendar))

    def vocabulary(self, channel: str | int) -> "pd.DataFrame":
        """A categorical channel's values in the training split, each with its count and class."""
        (at,) = channel_indices(self.channels, [channel])
        if not self._parts.stats.is_categorical[at]:
            raise WxError(
                f"{self.channels[at]!r} is not categorical. Set it so under `stats.normalize`."
            )
        return self._parts.stats.vocabulary(at)

    def normalize(self, x: Any, channels: ChannelChoice = None) -> Any:
        """Physical units to what a stream yields. Works under `jit`.

        The channel axis is -3. With one channel's name in place of a list, any shape will do.
        """
        return self._convert(Normalizer.forward, x, channels)

    def denormalize(self, x: Any, channels: ChannelChoice = None) -> Any:
        """The inverse of `normalize`."""
        return self._convert(Normalizer.backward, x, channels)

    def _convert(
        self, how: Callable[[Normalizer, Any], Any], x: Any, channels: ChannelChoice
    ) -> Any:
        indices = channel_indices(self.channels, channels)
        normalizer = self._parts.stats.normalizer.select(indices)
        if isinstance(channels, str):
            x = x if hasattr(x, "reshape") else np.asarray(x)
            return how(normalizer, x[..., None, None, None])[..., 0, 0, 0]
        if x.ndim < 3 or x.shape[-3] != len(indices):
            raise WxError(
                f"Expected [..., {len(indices)}, lat, lon], but the array has shape "
                f"{tuple(x.shape)}. Pass `channels=[...]` to say which channels it holds."
            )
        return how(normalizer, x)


def artifacts_of(dataset: Dataset) -> DatasetArtifacts:
    """For wx's own modules, so that the artifacts stay out of `Dataset`'s public names."""
    if not isinstance(dataset, Dataset):
        raise WxError(f"Expected the result of `open_dataset`, not a {type(dataset).__name__}.")
    return dataset._parts


def open_folder(catalog: Place, name: str, output: Place | None = None) -> DatasetFolder:
    if is_url(catalog):
        return RemoteDatasetFolder.of(str(catalog), name, output)
    return DatasetFolder.at(catalog, name, output)


def open_dataset(
    catalog: str | os.PathLike[str],
    name: str,
    version: str | None = None,
    *,
    run: str | None = None,
    output: str | os.PathLike[str] | None = None,
) -> Dataset:
    """Open the latest good version, or the one that has the tag or starts with `version`.

    With `run`, the first call pins that version to the name, and later calls reopen it. The pin
    goes under `output` if that is given, as a read-only catalog needs. `catalog` may be a URL.
    """
    folder = open_folder(catalog, name, output)
    if run is None:
        return Dataset(folder, folder.resolve(version))
    return Dataset(folder, pinned_version(folder, run, version))
