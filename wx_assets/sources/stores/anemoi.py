"""Reading a store of anemoi-datasets as CF arrays.

anemoi keeps all values in one array (time, variable, ensemble, cell), with the grid flattened into
cells. If those are the rows of a grid, one after another, it is read as that grid. Any other is a
list of points, which is read as a single row.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array

_ANEMOI_ARRAYS = {"data", "dates", "latitudes", "longitudes"}
_DIMS = ("time", "channel", "member", "y", "x")


class FlattenedGrid(NamedTuple):
    """The shape of the grid whose rows make up the cells. Fingerprints hash it, as a pair."""

    height: int
    width: int

    def unflatten(self, flat: Array) -> Array:
        """View (time, variable, ensemble, cell) as (time, channel, member, y, x)."""

        def read(index: tuple[slice, ...]) -> NDArray[Any]:
            *leading, rows, columns = index
            top, bottom, _ = rows.indices(self.height)
            cells = flat.read((*leading, slice(top * self.width, bottom * self.width)))
            whole_rows = cells.reshape(*cells.shape[:3], -1, self.width)
            return whole_rows[..., columns]

        shape = (*flat.shape[:3], self.height, self.width)
        chunks = (*flat.chunks[:3], self.height, self.width) if flat.chunks else None
        attrs = {key: value for key, value in flat.attrs.items() if key != "_FillValue"}
        # Only NaN is missing in anemoi, whatever Zarr's fill value is.
        return Array(_DIMS, shape, flat.dtype, attrs, read, chunks)

    def flatten_indices(self, indices: list[Any]) -> list[Any]:
        """Turn the indices along each axis of the view into those of the stored array.

        They cover whole rows, as a read does.
        """
        *leading, rows, _ = indices
        cells = rows[:, None] * self.width + np.arange(self.width)
        return [*leading, cells.ravel()]


def anemoi_arrays(
    attrs: Mapping[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Array], FlattenedGrid | None]:
    """An anemoi store's arrays with CF names and axes, and its grid.

    The arrays of any other store are returned as they are, with None.
    """
    if not _ANEMOI_ARRAYS.issubset(arrays):
        return arrays, None
    lat = arrays["latitudes"].values
    lon = arrays["longitudes"].values
    rows = _find_rows(lat, lon, attrs.get("field_shape"))
    grid = rows or FlattenedGrid(1, len(lat))
    dims, shape = (("y", "x"), rows) if rows else (("x",), lat.shape)
    positions = attrs.get("name_to_index", {})
    names = attrs.get("variables") or sorted(positions, key=positions.get)
    converted = {
        "data": grid.unflatten(arrays["data"]),
        "time": replace(arrays["dates"], dims=("time",)),
        "lat": _in_memory(dims, lat.reshape(shape)),
        "lon": _in_memory(dims, lon.reshape(shape)),
    }
    if names:
        converted["channel"] = _in_memory(("channel",), np.array(names))
    return converted, grid


def constant_channels(attrs: Mapping[str, Any], channels: list[str]) -> list[int]:
    """The indices of the channels that an anemoi store says never change.

    There are none if it says so of all, as it does when it has a single date.
    """
    names = set(attrs.get("constant_fields") or ())
    for name, metadata in (attrs.get("variables_metadata") or {}).items():
        if metadata.get("constant_in_time"):
            names.add(name)
    constant = [index for index, name in enumerate(channels) if name in names]
    return constant if len(constant) < len(channels) else []


def missing_dates(attrs: Mapping[str, Any]) -> NDArray[np.int64]:
    """The dates that an anemoi store lists as missing, in seconds since 1970."""
    return np.array(attrs.get("missing_dates") or [], "datetime64[s]").astype(np.int64)


def _find_rows(
    lat: NDArray[Any], lon: NDArray[Any], shape: list[int] | None
) -> FlattenedGrid | None:
    """Take the shape that the store declares, or else infer it from the cells' coordinates."""
    if shape and len(shape) == 2:
        declared = FlattenedGrid(*shape)
        if declared.height * declared.width == len(lat):
            return declared
    return _regular_grid(slow=lat, fast=lon) or _regular_grid(slow=lon, fast=lat)


def _regular_grid(slow: NDArray[Any], fast: NDArray[Any]) -> FlattenedGrid | None:
    """The grid on which `slow` is constant along each row and `fast` along each column, if any."""
    first_change = int((slow != slow[0]).argmax())
    width = first_change or len(slow)
    if width <= 1 or len(slow) % width:
        return None
    slow = slow.reshape(-1, width)
    fast = fast.reshape(-1, width)
    is_regular = (slow == slow[:, :1]).all() and (fast == fast[:1]).all()
    return FlattenedGrid(len(slow), width) if is_regular else None


def _in_memory(dims: tuple[str, ...], values: NDArray[Any]) -> Array:
    return Array(dims, values.shape, values.dtype, {}, values.__getitem__)
