"""An anemoi-datasets store as CF arrays, where its flattened grid has rows and columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.plane import UNSTRUCTURED
from wx_catalog.errors import WxError

_DIMS = ("time", "channel", "member", "y", "x")


class Folding(NamedTuple):
    height: int
    width: int

    def unfold(self, flat: Array) -> Array:
        """(time, variable, ensemble, cell) with rows and columns for its cells."""

        def read(index: tuple[slice, ...]) -> NDArray[Any]:
            *others, rows, columns = index
            top, bottom, _ = rows.indices(self.height)
            cells = flat.read((*others, slice(top * self.width, bottom * self.width)))
            return cells.reshape(*cells.shape[:3], -1, self.width)[..., columns]

        chunks = flat.chunks and (*flat.chunks[:3], *self)
        attrs = {key: value for key, value in flat.attrs.items() if key != "_FillValue"}
        shape = (*flat.shape[:3], *self)
        return replace(flat, dims=_DIMS, shape=shape, attrs=attrs, read=read, chunks=chunks)

    def fold(self, index: list[Any]) -> list[Any]:
        *others, rows, _ = index
        return [*others, (rows[:, None] * self.width + np.arange(self.width)).ravel()]


def anemoi_arrays(
    attrs: Mapping[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Array], Folding | None]:
    """The arrays of any other store stay as they are."""
    if not {"data", "dates", "latitudes", "longitudes"} <= arrays.keys():
        return arrays, None
    lat, lon = arrays["latitudes"].values, arrays["longitudes"].values
    folding = _folding(lat, lon, attrs.get("field_shape"))
    numbers = attrs.get("name_to_index", {})
    names = attrs.get("variables") or sorted(numbers, key=numbers.get)
    found = {
        "data": folding.unfold(arrays["data"]),
        "time": replace(arrays["dates"], dims=("time",)),
        "lat": _held(("y", "x"), lat.reshape(folding)),
        "lon": _held(("y", "x"), lon.reshape(folding)),
    }
    return found | ({"channel": _held(("channel",), np.array(names))} if names else {}), folding


def _folding(lat: NDArray[Any], lon: NDArray[Any], shape: list[int] | None) -> Folding:
    if shape and len(shape) == 2 and shape[0] * shape[1] == len(lat):
        return Folding(*shape)
    for slow, fast in ((lat, lon), (lon, lat)):
        width = int((slow != slow[0]).argmax()) or len(slow)
        if width > 1 and len(slow) % width == 0:
            slow, fast = slow.reshape(-1, width), fast.reshape(-1, width)
            if (slow == slow[:, :1]).all() and (fast == fast[:1]).all():
                return Folding(*slow.shape)
    raise WxError(UNSTRUCTURED)


def _held(dims: tuple[str, ...], values: NDArray[Any]) -> Array:
    return Array(dims, values.shape, values.dtype, {}, values.__getitem__)
