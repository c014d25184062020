"""The fields of a stream that do not change with time, cut to the grid of its batches."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.channels import channel_indices
from wx_catalog.errors import WxError
from wx_catalog.grids.subset import GridSubset
from wx_training.stream.sampling.settings import BatchSettings


class FixedFields:
    """The part of `Stream` that gives NumPy arrays on its grid, after `region` and `patch_size`.

    With `crop` they cover the whole grid that the crops are drawn from: see `cut`.
    """

    def __init__(self, ds: Dataset, settings: BatchSettings, subset: GridSubset) -> None:
        self._ds = ds
        self._settings = settings
        self._subset = subset

    @cached_property
    def area_weights(self) -> NDArray[np.float32]:
        """Each point's area, (lat, lon), scaled to mean 1 over the stream's grid."""
        grid = artifacts_of(self._ds).store.grid
        areas = self._on_own_grid(grid.as_fields(grid.areas))
        return (areas / areas.mean()).astype(np.float32)

    @cached_property
    def static(self) -> dict[str, NDArray[np.float32]]:
        """The fields without a time axis, such as orography, each (lat, lon) in physical units."""
        return {name: self._on_own_grid(field) for name, field in self._ds.static.items()}

    @cached_property
    def normalized_static(self) -> dict[str, NDArray[np.float32]]:
        """`static`, normalized by the statistics of the whole grid. Missing is `fill_nan`."""
        fill = np.float32(self._settings.fill_nan)
        fields = {}
        for name, field in self._ds.normalized_static.items():
            fields[name] = self._on_own_grid(np.where(np.isnan(field), fill, field))
        return fields

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        """Whether a point is ever missing, (channel, lat, lon), for the channels of the inputs."""
        return self._missing_in(self._settings.channels)

    @cached_property
    def target_missing(self) -> NDArray[np.bool_]:
        """`missing` for the channels of the targets, to leave those points out of a loss."""
        return self._missing_in(self._settings.target_channels)

    def cut(self, fields: Any, origins: Any) -> Any:
        """Cut each window's `crop` out of fields on the stream's grid. Works under `jit`.

            weights = stream.cut(stream.area_weights, batch.origins)  # [batch, rows, columns]

        Args:
            fields: A NumPy or JAX array [..., lat, lon], such as `area_weights` or `missing`.
            origins: `batch.origins`.

        Returns:
            [batch, ..., rows, columns]. It is JAX's array if either argument is.
        """
        if self._settings.crop is None:
            raise WxError("This stream has no `crop`, so its fields fit its batches as they are.")
        grid_rows, grid_columns = self._subset.grid.shape
        if tuple(fields.shape[-2:]) != (grid_rows, grid_columns):
            raise WxError(
                f"Expected [..., {grid_rows}, {grid_columns}] like `stream.area_weights`, but the "
                f"array has shape {tuple(fields.shape)}."
            )
        numpy = (origins if isinstance(fields, np.ndarray) else fields).__array_namespace__()
        height, width = self._settings.crop
        rows = origins[:, :1] + np.arange(height, dtype=np.int32)[None]
        columns = (origins[:, 1:] + np.arange(width, dtype=np.int32)[None]) % grid_columns
        patches = numpy.asarray(fields)[..., rows[:, :, None], columns[:, None, :]]
        return numpy.moveaxis(patches, -3, 0)

    def _missing_in(self, channels: list[str]) -> NDArray[np.bool_]:
        return self._on_own_grid(self._ds.missing[channel_indices(self._ds.channels, channels)])

    def _on_own_grid(self, fields: NDArray[Any]) -> NDArray[Any]:
        """Cut fields that end in the axes of the dataset's grid."""
        subset = self._subset
        if len(subset.grid.dims) == 1:
            return fields.take(subset.columns, axis=-1)
        return fields.take(subset.rows, axis=-2).take(subset.columns, axis=-1)
