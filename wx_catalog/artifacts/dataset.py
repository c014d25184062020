"""`Dataset`: one fixed version of a dataset, as a user sees it.

A version names three artifacts: the store of values, the event index with the splits, and the
statistics. wx's own modules reach them through `artifacts_of`.
"""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.climatology import Climatology
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.labelled import Direction, along_last_axis, convert_labelled, is_labelled
from wx_catalog.artifacts.manifest import KEEP_VERSION
from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.artifacts.overview import Overview
from wx_catalog.artifacts.plotting import field_to_plot
from wx_catalog.artifacts.provenance import record_of
from wx_catalog.artifacts.remote_folder import RemoteDatasetFolder
from wx_catalog.artifacts.static import normalize_static, static_statistics
from wx_catalog.artifacts.statistics import Statistics
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.zarr_view import zarr_view
from wx_catalog.channels import ChannelChoice, channel_indices, single_channel_index
from wx_catalog.errors import WxError
from wx_catalog.storage.address import public_address
from wx_catalog.times import TimeAxis

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class DatasetArtifacts:
    """The artifacts that make up one version of a dataset, opened for reading."""

    def __init__(self, folder: DatasetFolder, version: str) -> None:
        _check_not_removed(folder, version)
        identity = folder.artifact("dataset", version).identity
        self.folder = folder
        self.units: tuple[str, ...] = tuple(identity["units"])
        self.store = Store(folder.artifact("zarr_store", identity["zarr_store"]))
        self.index = EventIndex(
            folder.artifact("event_index", identity["event_index"]), self.store.times
        )
        self.stats = Statistics(
            folder.artifact("normalization_stats", identity["normalization_stats"])
        )

    @cached_property
    def climatology(self) -> Climatology:
        """The climatology of the training split, which is fitted if the catalog lacks it."""
        return Climatology.of(self.folder, self.store, self.index, self.stats)


class Dataset:
    """One version of a dataset: its values, splits and statistics. Get one from `open_dataset`.

    Later builds never change what it reads. Pass it to `Stream` for batches, or look at the values
    with `to_xarray` and `plot`. On a point grid, every array has the one axis `point` in place of
    `lat, lon`.

    Attributes:
        name: The dataset's name in wx.yaml.
        version: The hash that names this version.
        channels: The names along the channel axis of every array.
        units: Each channel's physical units.
        splits: The names of the splits, such as "train" and "val".
        lat: Degrees north, (lat,), or (lat, lon) on a curvilinear grid.
        lon: Degrees east, (lon,), or (lat, lon) on a curvilinear grid.
    """

    def __init__(self, folder: DatasetFolder, version: str) -> None:
        self._artifacts = DatasetArtifacts(folder, version)
        store = self._artifacts.store
        self.name: str = folder.name
        self.version: str = version
        self.channels: tuple[str, ...] = store.channels
        self.units: tuple[str, ...] = self._artifacts.units
        self.splits: tuple[str, ...] = self._artifacts.index.splits
        self.lat: NDArray[np.float64] = store.grid.lat.copy()
        self.lon: NDArray[np.float64] = store.grid.lon.copy()

    @property
    def store_path(self) -> Path | str:
        """The path or URL of the Zarr store, for other tools. It has no password.

        A store of over 1,024 shards gets that folder when it is first asked for.
        """
        store = self._artifacts.store
        if store.is_linked:
            return store.location.local_path or public_address(str(store.location.address))
        if store.artifact.origin is not None:
            raise WxError(
                f"{store.artifact.origin}: has no folder of plain Zarr, as the catalog was copied "
                "there as it is. Put it there with `wx push`, or fetch it with `wx pull`."
            )
        return zarr_view(self._artifacts.folder, store.artifact)

    def __repr__(self) -> str:
        return self._overview().as_text()

    def _repr_html_(self) -> str:
        recipes = {}
        with suppress(WxError, OSError):  # Training needs no record, so a copy may lack it.
            recipes = record_of(self._artifacts.folder, self.version).get("recipes", {})
        return self._overview().as_html(recipes)

    def _overview(self) -> Overview:
        parts = self._artifacts
        title = f"wx dataset {self.name} {self.version}"
        return Overview(title, parts.store, parts.index, parts.stats, self.units)

    @cached_property
    def times(self) -> NDArray[Any]:
        """The time of every step, in UTC: datetime64, or cftime dates in a model's calendar."""
        return self._artifacts.store.times.dates()

    @cached_property
    def stats(self) -> "xr.Dataset":
        """Statistics of the training split, in physical units.

        `mean`, `std`, `min`, `max` and `count` are (channel,). `diff_mean` and `diff_std`, of the
        changes in time, are (stride, channel). `quantiles` is (quantile, channel), and `time_mean`
        is (channel, lat, lon).
        """
        return self._artifacts.stats.to_xarray(self._artifacts.store)

    @cached_property
    def events(self) -> "pd.DataFrame":
        """A row for each episode (a calendar month) and named event, in each of its splits.

        The columns are `id`, `kind`, `start`, `end` (which is included), `steps` and `split`.
        """
        return self._artifacts.index.to_pandas()

    @cached_property
    def area_weights(self) -> NDArray[np.float32]:
        """Each point's area, (lat, lon), scaled to mean 1."""
        grid = self._artifacts.store.grid
        return grid.as_fields(grid.areas).astype(np.float32, order="C")

    @cached_property
    def static(self) -> dict[str, NDArray[np.float32]]:
        """The fields without a time axis, such as orography, each (lat, lon) in physical units."""
        store = self._artifacts.store
        return {name: store.grid.as_fields(field) for name, field in store.static().items()}

    @cached_property
    def static_stats(self) -> "xr.Dataset":
        """The static fields' `mean` and `std`, by area, and `min` and `max`: (static_field,)."""
        return static_statistics(self.static, self._artifacts.store.grid)

    @cached_property
    def normalized_static(self) -> dict[str, NDArray[np.float32]]:
        """`static` with mean 0 and deviation 1 by area. A constant field is 0. NaN stays NaN."""
        grid = self._artifacts.store.grid
        return {name: normalize_static(field, grid) for name, field in self.static.items()}

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        """Whether each point is missing at any step that is not blank, as (channel, lat, lon)."""
        store = self._artifacts.store
        return store.grid.as_fields(store.missing())

    def neighbours(self, k: int) -> NDArray[np.intp]:
        """The `k` nearest other points of each point, nearest first, as indices (point, k).

        They are the edges for a graph model. On a grid with rows and columns, the points are
        counted as in `field.ravel()`.
        """
        return self._artifacts.store.grid.neighbours(k)

    def to_xarray(self, split: str | None = None) -> "xr.DataArray":
        """All values, read lazily, as float32 (time, channel, lat, lon) in physical units.

        With `split`, only the times that a stream of that split may use.
        """
        from wx_catalog.artifacts.lazy import lazy_array

        whole = lazy_array(self._artifacts.store, self.units)
        return whole if split is None else whole.isel(time=self._artifacts.index.frames(split))

    def plot(
        self, name: str | int, time: Any = None, *, ax: "Axes | None" = None, **colours: Any
    ) -> "Figure":
        """Draw a map of one field in physical units, with coastlines.

        Args:
            name: A channel, or a static field.
            time: One of `times`, as ISO text or a date. By default the last.
            ax: Axes to draw on. By default those of a new figure, which pyplot does not keep.
            colours: Matplotlib's `cmap`, `vmin`, `vmax`, `norm` or `alpha`.
        """
        from wx_catalog.maps.figure import map_figure

        store = self._artifacts.store
        field = field_to_plot(store, self.units, name, time)
        return map_figure(store.grid, field.values, field.title, field.units, ax, colours)

    def climatology(self, times: Any) -> NDArray[np.float32]:
        """The training split's mean state for these times of year and day.

        The first call for a version reads that split once, and keeps the fit in the catalog.

        Args:
            times: One time, or an array of any shape such as `batch.times`. Each is ISO text, a
                datetime, a datetime64 or a cftime date, in UTC unless it names a zone. They need
                not be in the dataset.

        Returns:
            (*times.shape, channel, lat, lon) in physical units. One time counts as a list of one.
        """
        axis = self._artifacts.store.times
        seconds = np.atleast_1d(axis.parse_all(times))
        states = self._artifacts.climatology.at(TimeAxis(seconds.ravel(), axis.calendar))
        states = self._artifacts.store.grid.as_fields(states)
        return states.reshape(*seconds.shape, *states.shape[1:])

    def vocabulary(self, channel: str | int) -> "pd.DataFrame":
        """A categorical channel's values in the training split, the commonest first.

        The columns are `value`, `count`, and the `class` that the value is normalized to.
        """
        index = single_channel_index(self.channels, channel)
        if not self._artifacts.stats.is_categorical[index]:
            raise WxError(
                f"{self.channels[index]!r} is not categorical. Set it so under `stats.normalize`."
            )
        return self._artifacts.stats.vocabulary(index)

    def normalize(self, x: Any, channels: ChannelChoice = None) -> Any:
        """Convert physical units to what a stream yields. NaN stays NaN. Works under `jit`.

        Args:
            x: A NumPy or JAX array, [..., channel, lat, lon]. Or an xarray DataArray or Dataset,
                whose labels say which channels it holds, on any axis and in any order.
            channels: Names or indices of the channels that `x` holds, by default all. A variable
                stands for its levels. With one channel's name in place of a list, `x` is all of
                that channel and may have any shape.
        """
        return self._convert(Normalizer.forward, x, channels)

    def denormalize(self, x: Any, channels: ChannelChoice = None) -> Any:
        """Convert normalized values back to physical units, with the arguments of `normalize`.

        A categorical channel's class for all other values becomes NaN.
        """
        return self._convert(Normalizer.backward, x, channels)

    def _convert(self, direction: Direction, values: Any, channels: ChannelChoice) -> Any:
        grid = self._artifacts.store.grid
        whole = self._artifacts.stats.normalizer.for_fields_of(grid)
        if is_labelled(values):
            return convert_labelled(values, direction, whole, self.channels, channels)
        if not hasattr(values, "reshape"):
            values = np.asarray(values)
        indices = channel_indices(self.channels, channels)
        normalizer = whole.select(indices)
        if isinstance(channels, str) and len(indices) == 1:
            return along_last_axis(direction, normalizer, values[..., None])[..., 0]
        channel_axis = -1 - len(grid.dims)
        if values.ndim < -channel_axis or values.shape[channel_axis] != len(indices):
            axes = "point" if len(grid.dims) == 1 else "lat, lon"
            raise WxError(
                f"Expected [..., {len(indices)}, {axes}], but the array has shape "
                f"{tuple(values.shape)}. Pass `channels=[...]` to say which channels it holds."
            )
        return direction(normalizer, values)


def artifacts_of(dataset: Dataset) -> DatasetArtifacts:
    """The artifacts behind a dataset. As a function, it stays out of `Dataset`'s public names."""
    if not isinstance(dataset, Dataset):
        raise WxError(f"Expected the result of `open_dataset`, not a {type(dataset).__name__}.")
    return dataset._artifacts


def _check_not_removed(folder: DatasetFolder, version: str) -> None:
    """Refuse a version that is gone. `wx gc` sees no pin in another `output` than wx.yaml's."""
    path = folder.artifact_dir("dataset") / version
    if isinstance(folder, RemoteDatasetFolder) or path.exists():
        return
    latest = folder.latest()
    if latest and version != latest["version"] and version not in folder.tags().values():
        raise WxError(
            f"{path}: this version was removed. {KEEP_VERSION} A run's pin counts only in the "
            "catalog, or in the `output` that wx.yaml names."
        )
