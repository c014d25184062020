"""The points of a file's grid that a dataset takes: turned, cut to its region, and coarsened."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.sources.model.orientation import Floats, Orientation
from wx_assets.sources.model.protocol import chunk_runs
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid, degrees_of, unit_vectors
from wx_catalog.grids.subset import GridSubset
from wx_catalog.hashing import array_digest

Fields = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SpatialSubset:
    grid: Grid
    rows: NDArray[np.intp]  # Of the file: `factor` of them for each of the grid's.
    columns: NDArray[np.intp]
    factor: int
    weights: Floats  # Of the points before coarsening.
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, lat: Floats, lon: Floats, selection: Selection) -> "SpatialSubset":
        turned = Orientation.of(lat, lon)
        grid, rows, columns = turned.grid, turned.rows, turned.columns
        if selection.region:
            try:
                crop = GridSubset.of(grid, selection.region, None)
            except WxError as error:
                raise WxError(f"`region` does not fit it. {str(error).rstrip('.')}") from None
            cut = Orientation.of(crop.grid.lat, crop.grid.lon)
            grid, rows, columns = (
                cut.grid,
                rows[crop.rows[cut.rows]],
                columns[crop.columns[cut.columns]],
            )
        if (factor := selection.coarsen) == 1:
            return cls(grid, rows, columns, 1, grid.weights)
        height, width = (size - size % factor for size in grid.shape)
        if not (height and width) or (grid.is_periodic and width < len(columns)):
            raise WxError(f"its grid {grid} cannot be coarsened by {factor}. Change `coarsen`")
        note = (
            f"`coarsen: {factor}` leaves out the last {len(rows) - height} rows and "
            f"{len(columns) - width} columns of {len(rows)}x{len(columns)}"
        )
        coarse = _coarser(grid.part(slice(height), slice(width)), factor)
        notes = (note,) * ((height, width) != grid.shape)
        return cls(coarse, rows[:height], columns[:width], factor, grid.weights, notes)

    @cached_property
    def key(self) -> str:
        return array_digest(self.rows, self.columns, np.array(self.factor))

    def read(
        self,
        read: Callable[[slice, slice, Fields], None],
        out: Fields,
        chunk: tuple[int, ...] | None,
        rows: slice,
        columns: slice,
    ) -> None:
        """Fill `out` with these rows and columns of the grid. `read` gives blocks of the file,
        and is asked for no `chunk` twice."""
        down, across = map(self._finer, (rows, columns), self.grid.shape)
        wanted = self.rows[down], self.columns[across]
        (ys, from_y), (xs, from_x) = map(_blocks, wanted, chunk or (1 << 40, 1 << 40))
        is_plain = self.factor == 1 and all(map(np.array_equal, wanted, (from_y, from_x)))
        held = out if is_plain else np.empty((*out.shape[:2], len(from_y), len(from_x)), np.float32)
        for (y, into_y), (x, into_x) in product(ys, xs):
            read(y, x, held[..., into_y, into_x])
        if not is_plain:
            fine = held.take(from_y.searchsorted(wanted[0]), 2).take(
                from_x.searchsorted(wanted[1]), 3
            )
            weights = self.weights[down, across if self.weights.shape[1] > 1 else slice(None)]
            out[...] = _block_means(fine, weights, self.factor) if self.factor > 1 else fine

    def _finer(self, span: slice, size: int) -> slice:
        start, stop, _ = span.indices(size)
        return slice(start * self.factor, stop * self.factor)


def _blocks(indices: NDArray[np.intp], together: int) -> tuple[list[Any], NDArray[np.intp]]:
    """Slices that cover the indices, each with its place among them all; and what they hold."""
    spans = [span for span, _, _ in chunk_runs(indices, together)]
    ends = np.cumsum([0, *(span.stop - span.start for span in spans)]).tolist()
    return [*zip(spans, starmap(slice, pairwise(ends)), strict=True)], np.r_[tuple(spans)]


def _block_means(fields: NDArray[Any], weights: Floats, factor: int) -> Floats:
    """Over the points that are present. The order of adding never depends on the array's shape."""
    weights = np.broadcast_to(weights, fields.shape[-2:])
    total, weight = np.zeros((2, *fields[..., ::factor, ::factor].shape))
    for y, x in product(range(factor), repeat=2):
        values, share = fields[..., y::factor, x::factor], weights[y::factor, x::factor]
        present = ~np.isnan(values)
        total += np.where(present, values, 0) * share
        weight += present * share
    with np.errstate(invalid="ignore"):
        return total / weight


def _coarser(grid: Grid, factor: int) -> Grid:
    if not grid.is_curvilinear:
        return Grid(*(axis.reshape(-1, factor).mean(1).round(6) for axis in (grid.lat, grid.lon)))
    points = np.moveaxis(unit_vectors(grid.lat, grid.lon), -1, 0)
    middles = np.moveaxis(_block_means(points, np.ones(1), factor), 0, -1)
    return Grid(*(each.round(6) for each in degrees_of(middles)))
