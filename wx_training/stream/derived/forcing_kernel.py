"""The compiled loop that writes forcings into a batch, a cache line at a time.

It works in tiles of the grid, whose sines and cosines stay in the core's cache from one field to
the next. An item of work is one tile of one window. Items are numbered by tile and then by window.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from wx_catalog.runtime.compiled import compiled
from wx_training.stream.derived import forcings
from wx_training.stream.derived.forcings import ForcingTerms, Places, by_day_only, field_of
from wx_training.stream.reading import lanes, native
from wx_training.stream.reading.lanes import Lanes, LanesVariable
from wx_training.stream.reading.native import LINE, address_of, kernel_part

_LINE_VALUES = LINE // 4
_TILE_VALUES = 4096  # Where each point has its own sines and cosines.
_ROW_TILE_VALUES = 128 << 10  # Where rows and columns share theirs.


class TiledPlaces(NamedTuple):
    """`Places` for the kernel, and the tiles of the part of them that it is to fill."""

    lat: NDArray[np.float64]  # (sine and cosine, row, column). A row's own is repeated for a line.
    lon: NDArray[np.float64]  # The same, with a single row if all are alike.
    has_even_rows: bool
    top: int  # Of the part.
    left: int
    tiles: NDArray[np.int64]  # (n, 4): the first and the end of its rows, then of its columns.


def tile_places(places: Places, rows: slice, columns: slice, *, wraps: bool) -> TiledPlaces:
    """Prepare for some rows and columns. `wraps` lets a crop move them across the seam."""
    lat, lon = np.stack(places[:2]), np.stack(places[2:])
    has_even_rows = lat.shape[2] == 1 and lon.shape[1] == 1
    if has_even_rows:
        lat = lat.repeat(_LINE_VALUES, axis=2)
    if wraps:
        lon = np.tile(lon, 2)
    height, width = rows.stop - rows.start, columns.stop - columns.start
    tile_values = _ROW_TILE_VALUES if has_even_rows else _TILE_VALUES
    tile_height = max(tile_values // width, 1)
    tiles = [
        (top, min(top + tile_height, height), left, min(left + tile_values, width))
        for top in range(0, height, tile_height)
        for left in range(0, width, tile_values)
    ]
    lat, lon = np.ascontiguousarray(lat), np.ascontiguousarray(lon)
    return TiledPlaces(lat, lon, has_even_rows, rows.start, columns.start, np.array(tiles))


@compiled(uses=(forcings, lanes, native), _nrt=False)
def write_forcings(
    places: TiledPlaces,
    terms: NDArray[np.float64],
    is_sunlight: NDArray[np.bool_],
    origins: NDArray[np.int32],
    out: NDArray[np.float32],
    items: tuple[int, int],
) -> None:
    """Do some items of `out` (window, field, row, column), from `terms` (window, field, term).

    `is_sunlight` is (field,). `origins` (window, 2) moves each window's part, unless it is empty.
    """
    for item in range(*items):
        tile, window = divmod(item, len(out))
        first_row, end_row, first_column, end_column = places.tiles[tile]
        top, column = places.top, places.left + first_column
        if len(origins):
            top += origins[window, 0]
            column += origins[window, 1]
        for field in range(out.shape[1]):
            own = terms[window, field]
            own_terms = (own[0], own[1], own[2], own[3], own[4], own[5])
            for row in range(first_row, end_row):
                target = out[window, field, row, first_column:end_column]
                _write_row(places, top + row, column, own_terms, is_sunlight[field], target)
    native.fence()


@kernel_part
def _write_row(
    places: TiledPlaces,
    row: int,
    column: int,
    terms: tuple[float, ...],
    is_sunlight: bool,
    out: NDArray[np.float32],
) -> None:
    """Fill `out` from a point eastwards: whole cache lines at once, and the ends one by one."""
    lat_step = 0 if places.has_even_rows else 8
    lat = address_of(places.lat[0, row]) + lat_step * column
    lon = address_of(places.lon[0, 0 if places.has_even_rows else row]) + 8 * column
    to_cosines = places.lat.strides[0], places.lon.strides[0]
    target = address_of(out)
    lines_start = min(-target % LINE // 4, len(out))
    lines_end = len(out) - (len(out) - lines_start) % _LINE_VALUES
    for at in range(lines_start, lines_end, _LINE_VALUES):
        sines = lat + lat_step * at, lon + 8 * at
        _write_line(sines, to_cosines, terms, is_sunlight, target + 4 * at)
    for start, stop in ((0, lines_start), (lines_end, len(out))):
        for at in range(start, stop):
            sines = lat + lat_step * at, lon + 8 * at
            _write_one(sines, to_cosines, terms, is_sunlight, target + 4 * at)


def _writer(count: int) -> Any:
    """Make an intrinsic that writes `count` values.

    It takes the addresses of their sines of latitude and longitude, and how far on the cosines lie.
    """

    @intrinsic
    def write(_: Any, sines: Any, to_cosines: Any, terms: Any, is_sunlight: Any, out: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            sines, to_cosines, numbers = (cgutils.unpack_tuple(builder, a) for a in arguments[:3])
            is_sunlight, target = arguments[3:]
            loaded = []
            for sine, to_cosine in zip(sines, to_cosines, strict=True):
                for address in (sine, builder.add(sine, to_cosine)):
                    loaded.append(Lanes.load(builder, address, np.float64, count))
            places, terms = Places(*loaded), ForcingTerms(*numbers)
            field = LanesVariable(builder, np.float64, count)
            field.set(field_of(terms, places, -0.0))
            with builder.if_then(is_sunlight):
                field.set(by_day_only(field.get(), terms, places, -0.0))
            field.get().astype(np.float32).store(target, past_cache=count == _LINE_VALUES)
            return context.get_dummy_value()

        return types.none(sines, to_cosines, terms, types.boolean, types.intp), emit

    return write


_write_one = _writer(1)
_write_line = _writer(_LINE_VALUES)
