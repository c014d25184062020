"""The weights from one grid to another, ready to be applied to fields or stored."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from wx_catalog.grids.grid import Grid
from wx_catalog.grids.sphere import Floats, Indices
from wx_catalog.regridding import kernels
from wx_catalog.regridding.kernels import SparseRows, Values, machine_code, row_sums
from wx_catalog.regridding.separable import PaddedWeights, TargetRows, separable_means

_ROUNDING = 1e-6  # What float32 weights may lack of the share that they stand for.


@dataclass(frozen=True, eq=False)
class Regridding:
    """How fields get from a source grid to a target grid. Get one from `make_regridding`.

    It needs only the ascending `source_rows` and `source_columns`. Threads may share it.
    """

    source_rows: Indices
    source_columns: Indices
    target_shape: tuple[int, int]
    operation: str  # "mean", "commonest" or "copy".
    # A row for each target point, over the flattened part of the source. But if the weights are
    # separable, these are over its columns, and `by_lat` has a row for each target row.
    matrix: SparseRows
    by_lat: SparseRows | None = None
    target_rows: TargetRows | None = None

    @classmethod
    def of_matrix(
        cls, source: Grid, target: Grid, matrix: SparseRows, operation: str
    ) -> "Regridding":
        """The regridding by weights over all of the flattened source."""
        height, width = source.shape
        rows, columns = np.divmod(matrix.indices, np.uint32(width))
        source_rows, row_places = _needed(rows, height, "rows")
        shape = "points" if source.dims == ("point",) else "columns"
        source_columns, column_places = _needed(columns, width, shape)
        indices = row_places * np.uint32(len(source_columns)) + column_places
        matrix = matrix._replace(indices=indices)
        return cls(source_rows, source_columns, target.shape, operation, matrix)

    @classmethod
    def separable(
        cls, source: Grid, target: Grid, by_lat: SparseRows, by_lon: SparseRows, rows: TargetRows
    ) -> "Regridding":
        """The regridding by weights over all rows and over all columns of the source."""
        source_rows, row_places = _needed(by_lat.indices, source.shape[0], "rows")
        source_columns, column_places = _needed(by_lon.indices, source.shape[1], "columns")
        by_lat = by_lat._replace(indices=row_places)
        by_lon = by_lon._replace(indices=column_places)
        return cls(source_rows, source_columns, target.shape, "mean", by_lon, by_lat, rows)

    def apply(self, fields: Values, out: Values, min_valid: float = 0.5) -> None:
        """Regrid `fields` (time, channel, source row, source column) into `out`.

        That is (time, channel, *target shape), and each of its fields must be contiguous. A target
        point is NaN where less than `min_valid` of it has values. Both arrays are float32.
        """
        source_shape = (len(self.source_rows), len(self.source_columns))
        if fields.shape[2:] != source_shape or out.shape != (*fields.shape[:2], *self.target_shape):
            raise ValueError(
                f"Weights from {source_shape} to {self.target_shape} cannot take "
                f"{fields.shape} to {out.shape}"
            )
        if fields.dtype != np.float32 or out.dtype != np.float32:
            raise ValueError(f"Regridding is for float32, not {fields.dtype} to {out.dtype}")
        regrid = self._field_function(max(min_valid - _ROUNDING, 1e-300))
        for index in np.ndindex(fields.shape[:2]):
            field = np.ascontiguousarray(fields[index])
            field.flags.writeable = False  # Numba would compile once more for one that is not.
            regrid(field, np.reshape(out[index], -1, copy=False))

    def _field_function(self, least: float) -> Callable[[Values, Values], None]:
        if self.operation == "copy":
            return self._copy
        if self.target_rows is not None:
            return partial(self._separable_means, self.target_rows, least)
        is_mean = self.operation == "mean"
        combine = machine_code(kernels.weighted_means if is_mean else kernels.commonest_values)
        return lambda field, out: combine(field.ravel(), self.matrix, least, out)

    def _separable_means(self, rows: TargetRows, least: float, field: Values, out: Values) -> None:
        weights, is_in_order = self._separable_layout
        by_row = out if is_in_order else np.empty_like(out)
        machine_code(separable_means)(field, self.by_lat, weights, rows, least, by_row)
        if not is_in_order:
            out[rows.points] = by_row

    def _copy(self, field: Values, out: Values) -> None:
        sources, outside = self._picks
        field.take(sources, out=out, mode="clip")
        out[outside] = np.nan

    @cached_property
    def _picks(self) -> tuple[Indices, Indices]:
        """The one source of each target, and the targets that have none."""
        has_source = np.diff(self.matrix.starts) > 0
        sources = np.zeros(len(has_source), np.intp)
        sources[has_source] = self.matrix.indices
        return sources, np.flatnonzero(~has_source)

    @cached_property
    def _separable_layout(self) -> tuple[PaddedWeights, bool]:
        """The weights of longitude, and whether the target's points come row after row."""
        rows = cast(TargetRows, self.target_rows)
        is_in_order = np.array_equal(rows.points, np.arange(len(rows.points)))
        return PaddedWeights.of(self.matrix, rows, len(self.source_columns)), is_in_order

    def to_bytes(self) -> bytes:
        """What `from_bytes` makes this again from: arrays in NumPy's .npz format."""
        arrays: dict[str, Any] = {
            "source_rows": self.source_rows,
            "source_columns": self.source_columns,
            "target_shape": self.target_shape,
            "operation": self.operation,
        }
        for name in ("matrix", "by_lat", "target_rows"):
            for place, array in enumerate(getattr(self, name) or ()):
                arrays[f"{name}_{place}"] = array
        file = io.BytesIO()
        np.savez(file, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Regridding":
        """The regridding whose `to_bytes` gave these. Each array's checksum is verified."""
        with np.load(io.BytesIO(data), allow_pickle=False) as file:
            arrays = dict(file)

        def parts(name: str) -> list[NDArray[Any]]:
            return [arrays[f"{name}_{place}"] for place in range(3)]

        is_separable = "by_lat_0" in arrays
        height, width = arrays["target_shape"].tolist()
        return cls(
            arrays["source_rows"],
            arrays["source_columns"],
            (height, width),
            str(arrays["operation"]),
            SparseRows(*parts("matrix")),
            SparseRows(*parts("by_lat")) if is_separable else None,
            TargetRows(*parts("target_rows")) if is_separable else None,
        )


def sparse_rows(
    count: int, targets: Indices, sources: Indices, shares: Floats, whole: float = 0.9999
) -> SparseRows:
    """A matrix of `count` rows from its entries, in any order. Entries in one place are added.

    The shares of a target that add up to more than `whole` are scaled to add up to 1.
    """
    from scipy.sparse import csr_array  # Slow to import.

    kept = shares > 1e-30
    shape = (count, int(sources.max(initial=0)) + 1)
    matrix = csr_array((shares[kept], (targets[kept], sources[kept])), shape=shape)
    matrix.sum_duplicates()
    sums = row_sums(matrix.indptr, matrix.data)
    weights = matrix.data / np.repeat(np.where(sums > whole, sums, 1), np.diff(matrix.indptr))
    return SparseRows(
        matrix.indptr.astype(np.uint32),
        matrix.indices.astype(np.uint32),
        weights.astype(np.float32),
    )


def _needed(used: NDArray[Any], size: int, kind: str) -> tuple[Indices, kernels.Places]:
    """The "rows", "columns" or "points" to read, and where each of `used` is among them.

    Short gaps are read too, as one long read is faster than many short ones.
    """
    is_used = np.zeros(size, bool)
    is_used[used] = True
    needed = np.flatnonzero(is_used)
    span = np.arange(needed[0], needed[-1] + 1)
    gaps = np.diff(needed)
    if kind == "columns" and len(gaps) and gaps.max() > max(size / 8, 2 * np.median(gaps)):
        before = gaps.argmax()  # The two sides of a region that lies across the seam.
        needed = span[(span <= needed[before]) | (span >= needed[before + 1])]
    elif kind != "points" or 2 * len(needed) > len(span):
        needed = span
    places = np.zeros(size, np.uint32)
    places[needed] = np.arange(len(needed))
    return needed, places[used]
