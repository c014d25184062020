"""The points of a file's grid that a dataset takes: oriented, cut to `region`, and coarsened."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection
from wx_assets.sources.model.orientation import Floats, Orientation
from wx_assets.sources.model.protocol import Piece, chunk_runs
from wx_catalog.errors import WxError
from wx_catalog.grids.coarsening import block_means
from wx_catalog.grids.grid import Grid, Indices, PointGrid
from wx_catalog.grids.region import Region
from wx_catalog.grids.subset import GridSubset
from wx_catalog.hashing import array_digest

Fields = NDArray[np.float32]  # (time, channel, row, column)

_ONE_CHUNK = (1 << 40, 1 << 40)  # A file without chunks is read as if one chunk held all of it.


@dataclass(frozen=True, eq=False)
class SpatialSubset:
    """A dataset's grid, and how to get its values from the rows and columns of a file."""

    grid: Grid
    rows: Indices  # Of the file: `factor` of them for each of the grid's.
    columns: Indices
    factor: int  # The setting `coarsen`.
    weights: Floats  # The cell areas before coarsening.
    notes: tuple[str, ...] = ()  # What was left out, for the user to see.

    @classmethod
    def of(cls, piece: Piece, selection: Selection) -> "SpatialSubset":
        """Apply a dataset's `region` and `coarsen` to the grid of a piece."""
        oriented = Orientation.of_piece(piece)
        if selection.region and not selection.regrid:  # With it, `region` cuts the target.
            oriented = cut_to_region(oriented, selection.region)
        if selection.coarsen > 1:
            return cls._coarsened(oriented, selection.coarsen)
        return cls(oriented.grid, oriented.rows, oriented.columns, 1, oriented.grid.weights)

    @classmethod
    def _coarsened(cls, fine: Orientation, factor: int) -> "SpatialSubset":
        """Rows and columns that fill no whole block are left out, unless that opens the globe."""
        if isinstance(fine.grid, PointGrid):
            raise WxError(
                f"`coarsen` averages rows and columns, which its grid {fine.grid} lacks. "
                "Use `regrid` in its place"
            )
        all_rows, all_columns = fine.grid.shape
        height = all_rows - all_rows % factor
        width = all_columns - all_columns % factor
        if height == 0 or width == 0 or (fine.grid.is_periodic and width < all_columns):
            raise WxError(f"its grid {fine.grid} cannot be coarsened by {factor}. Change `coarsen`")
        notes: tuple[str, ...] = ()
        if (height, width) != fine.grid.shape:
            note = (
                f"`coarsen: {factor}` leaves out the last {all_rows - height} rows and "
                f"{all_columns - width} columns of {all_rows}x{all_columns}"
            )
            notes = (note,)
        grid = fine.grid.subset(slice(height), slice(width)).coarsened(factor)
        return cls(grid, fine.rows[:height], fine.columns[:width], factor, fine.grid.weights, notes)

    def part(self, rows: Indices, columns: Indices) -> "SpatialSubset":
        """Only these of its rows and columns. It must not be coarsened."""
        if (len(rows), len(columns)) == self.grid.shape:
            return self
        grid = self.grid.subset(rows, columns)
        return replace(self, grid=grid, rows=self.rows[rows], columns=self.columns[columns])

    @cached_property
    def key(self) -> str:
        """A hash of which points are taken from the file and how they are averaged."""
        return array_digest(self.rows, self.columns, np.array(self.factor))

    def read(
        self,
        read: Callable[[slice, slice, Fields], None],
        out: Fields,
        chunk: tuple[int, ...] | None,
        rows: slice,
        columns: slice,
    ) -> None:
        """Fill `out` with these rows and columns of the dataset's grid.

        `read(rows, columns, out)` fetches a rectangle of the file. `chunk` is the height and the
        width of the file's chunks, and no chunk is asked for twice.
        """
        along_y, along_x = self._axis_reads(chunk, rows, columns)
        if self.factor == 1 and along_y.is_exact and along_x.is_exact:
            _read_rectangles(read, along_y, along_x, out)
            return

        buffer = np.empty((*out.shape[:2], len(along_y.fetched), len(along_x.fetched)), np.float32)
        _read_rectangles(read, along_y, along_x, buffer)
        fine = buffer.take(along_y.positions, axis=2).take(along_x.positions, axis=3)
        if self.factor == 1:
            out[...] = fine
            return
        fine_rows, fine_columns = self._before_coarsening(rows, columns)
        weights = self.weights[fine_rows]
        if weights.shape[1] > 1:  # Else each row has one weight.
            weights = weights[:, fine_columns]
        out[...] = block_means(fine, weights, self.factor)

    def rectangles(
        self, chunk: tuple[int, ...] | None, rows: slice, columns: slice
    ) -> list[tuple[slice, slice]]:
        """The rows and the columns of the file that `read` asks for, with the same arguments."""
        along_y, along_x = self._axis_reads(chunk, rows, columns)
        return [(y, x) for (y, _), (x, _) in product(along_y.spans, along_x.spans)]

    def _axis_reads(
        self, chunk: tuple[int, ...] | None, rows: slice, columns: slice
    ) -> tuple["_AxisReads", "_AxisReads"]:
        fine_rows, fine_columns = self._before_coarsening(rows, columns)
        chunk_height, chunk_width = chunk or _ONE_CHUNK
        along_y = _AxisReads.of(self.rows[fine_rows], chunk_height)
        return along_y, _AxisReads.of(self.columns[fine_columns], chunk_width)

    def _before_coarsening(self, rows: slice, columns: slice) -> tuple[slice, slice]:
        height, width = self.grid.shape
        top, bottom, _ = rows.indices(height)
        left, right, _ = columns.indices(width)
        factor = self.factor
        return slice(top * factor, bottom * factor), slice(left * factor, right * factor)


def cut_to_region(whole: Orientation, region: Region) -> Orientation:
    """The part of a grid that the setting `region` keeps."""
    try:
        subset = GridSubset.of(whole.grid, region, None)
    except WxError as error:
        raise WxError(f"`region` does not fit it. {str(error).rstrip('.')}") from None
    if isinstance(whole.grid, PointGrid):
        return Orientation(subset.grid, subset.rows, subset.columns)
    # Oriented again, so that it has the longitudes of a file that holds only this region.
    regional = Orientation.of(subset.grid.lat, subset.grid.lon)
    rows = whole.rows[subset.rows[regional.rows]]
    columns = whole.columns[subset.columns[regional.columns]]
    return Orientation(regional.grid, rows, columns)


class _AxisReads(NamedTuple):
    """The slices along one axis of a file that fetch some wanted indices into a buffer."""

    wanted: Indices
    fetched: Indices  # The file's index for each of the buffer's, ascending.
    spans: list[tuple[slice, slice]]  # Each slice of the file, and where it goes in the buffer.

    @classmethod
    def of(cls, wanted: Indices, chunk_length: int) -> "_AxisReads":
        spans = []
        fetched = []
        start = 0
        for run in chunk_runs(wanted, chunk_length):
            indices = np.arange(run.span.start, run.span.stop)
            spans.append((run.span, slice(start, start + len(indices))))
            fetched.append(indices)
            start += len(indices)
        return cls(wanted, np.concatenate(fetched), spans)

    @property
    def is_exact(self) -> bool:
        """Whether the buffer holds only the wanted indices, in their order."""
        return np.array_equal(self.wanted, self.fetched)

    @property
    def positions(self) -> Indices:
        """Where in the buffer each wanted index is."""
        return self.fetched.searchsorted(self.wanted)


def _read_rectangles(
    read: Callable[[slice, slice, Fields], None],
    along_y: _AxisReads,
    along_x: _AxisReads,
    buffer: Fields,
) -> None:
    for (rows, buffer_rows), (columns, buffer_columns) in product(along_y.spans, along_x.spans):
        read(rows, columns, buffer[..., buffer_rows, buffer_columns])
