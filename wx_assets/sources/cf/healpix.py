"""HEALPix grids, which a file defines by their resolution and order, without coordinates.

CF says `refinement_level` and `indexing_scheme`. ICON and CDO write `healpix_nside` and
`healpix_order`, and xdggs has `level` on the coordinate of cell numbers.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Group
from wx_assets.sources.model.coordinates import FileGrid, GridKind, HorizontalCoordinates
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.protocol import Points
from wx_catalog.errors import WxError
from wx_catalog.grids.named import healpix_grid

_ORDERS = {"ring": "ring", "nest": "nested", "nested": "nested"}
_USUAL_DIMS = ("cell", "cells", "cell_ids", "ncells", "healpix_index")
_MAX_LEVEL = 29

_globe = lru_cache(1)(healpix_grid)  # The files of an archive share it.


def healpix_grids(group: Group) -> Iterator[FileGrid]:
    """The cells of each HEALPix grid that a group defines."""
    for name, definition in group.arrays.items():
        kinds = (definition.text("grid_mapping_name"), definition.text("grid_name"))
        if "healpix" not in kinds and "healpix_nside" not in definition.attrs:
            continue
        users = [array for array in group.arrays.values() if array.text("grid_mapping") == name]
        sizes: dict[str, int] = {}
        for array in users or group.arrays.values():
            sizes |= array.sizes
        for dim, size in sizes.items():
            numbers = _cell_numbers(group, dim)
            if numbers or dim in _USUAL_DIMS or size == 12 * _side(definition) ** 2:
                read = partial(_read, definition, dim, size, group.arrays.get(numbers))
                arrays = (numbers,) if numbers else ()
                yield FileGrid(GridKind.CELLS, {dim: size}, read, arrays, is_geographic=True)


def _cell_numbers(group: Group, dim: str) -> str:
    """The name of the coordinate that says which cells lie along a dimension, if any."""
    for name, array in group.arrays.items():
        is_marked = array.text("standard_name") == "healpix_index" or "grid_name" in array.attrs
        if array.dims == (dim,) and not array.is_text and (is_marked or name in _USUAL_DIMS):
            return name
    return ""


def _side(definition: Array) -> int:
    """The number of cells along the side of a base cell, or 0 if the file does not say."""
    side = definition.text("healpix_nside").removesuffix(".0")
    level = (definition.text("refinement_level") or definition.text("level")).removesuffix(".0")
    if side.isdecimal():
        return int(side)
    return 1 << int(level) if level.isdecimal() and int(level) <= _MAX_LEVEL else 0


def _read(definition: Array, dim: str, size: int, numbers: Array | None) -> HorizontalCoordinates:
    side = _side(definition)
    order = definition.text("indexing_scheme") or definition.text("healpix_order")
    if order.lower() not in _ORDERS:
        raise WxError(
            f"its HEALPix cells are in the order {order!r}. wx reads an `indexing_scheme` or "
            "`healpix_order` of 'ring' or 'nested'"
        )
    if not side:
        raise WxError("its HEALPix grid has no `refinement_level` or `healpix_nside`. Add one")
    count = 12 * side**2
    check_count("HEALPix cells on the globe", (count,), MAX_COORDINATES)
    if numbers is None and size != count:
        raise WxError(
            f"it has {size:,} of the {count:,} cells of HEALPix H{side}, and does not say which. "
            "Add their numbers as a coordinate with the standard name `healpix_index`"
        )
    globe = _globe(side, _ORDERS[order.lower()])
    if numbers is None:
        return HorizontalCoordinates(None, dim, globe.lat, globe.lon, Points())
    if not ((numbers.values >= 0) & (numbers.values < count)).all():
        raise WxError(f"its HEALPix cells are not numbered from 0 to {count - 1:,}. Correct them")
    cells = numbers.values.astype(np.intp)
    return HorizontalCoordinates(None, dim, globe.lat[cells], globe.lon[cells], Points())
