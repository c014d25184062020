"""Applying weights that are those of a row times those of a column, as between boxes.

A field is summed down its columns for each target row, and then along that one line. This reads it
once and in order, which is faster than a sparse matrix. The rules of `kernels.py` hold here too.
"""

from typing import NamedTuple

import numpy as np

from wx_catalog.grids.polygons import expand
from wx_catalog.grids.sphere import Floats
from wx_catalog.regridding.kernels import Places, SparseRows, Values, row_sums

_LANES = 4  # Target points that are summed side by side, so that no addition waits for the last.


class TargetRows(NamedTuple):
    """The points of a target grid row by row."""

    starts: Places  # Where each row starts in `points`.
    points: Places  # Indices into the flattened grid.
    patterns: Places  # For each row, the first of its points' rows in the weights of longitude.


class PaddedWeights(NamedTuple):
    """The weights of longitude, with as many for each point of a row, in groups of `_LANES` points.

    Entries that only fill up point one past the last column.
    """

    starts: Places  # For each target row, its first entry.
    lengths: Places  # For each target row, how many entries a group of points has.
    columns: Places  # (entry, lane)
    weights: Floats  # (entry, lane)
    shares: Floats  # The sum of the weights of each row of the unpadded matrix.

    @classmethod
    def of(cls, by_lon: SparseRows, rows: TargetRows, width: int) -> "PaddedWeights":
        """Lay out the weights for a source that has `width` columns."""
        patterns, first_rows, pattern_of_row = np.unique(
            rows.patterns, return_index=True, return_inverse=True
        )
        point_counts = np.diff(rows.starts).astype(np.intp)[first_rows]
        entry_counts = np.diff(by_lon.starts).astype(np.intp)
        lengths = np.maximum.reduceat(entry_counts, patterns)
        sizes = lengths * -(-point_counts // _LANES)
        starts = np.cumsum(sizes) - sizes

        pattern_of_point, place_in_row = expand(point_counts)
        point, entry = expand(entry_counts)
        pattern = pattern_of_point[point]
        group, lane = np.divmod(place_in_row[point], _LANES)
        entries = starts[pattern] + group * lengths[pattern] + entry
        columns = np.full((sizes.sum(), _LANES), width, np.uint32)
        weights = np.zeros(columns.shape)
        columns[entries, lane] = by_lon.indices
        weights[entries, lane] = by_lon.weights
        return cls(
            starts[pattern_of_row].astype(np.uint32),
            lengths[pattern_of_row].astype(np.uint32),
            columns,
            weights,
            row_sums(by_lon.starts, by_lon.weights),
        )


def separable_means(
    field: Values,
    by_lat: SparseRows,
    by_lon: PaddedWeights,
    rows: TargetRows,
    least: float,
    out: Values,
) -> None:
    """Give `out`, in the order of `rows.points`, the weighted means of `field` (row, column).

    Nothing looks for NaN beforehand. A target row that meets one is summed again without it, while
    its part of the field is still in the processor's cache.
    """
    lat_starts, lat_indices, lat_weights = by_lat
    columns, weights = by_lon.columns.ravel(), by_lon.weights.ravel()
    width = field.shape[1]
    sums = np.full(width + 1, -0.0)
    valid = np.full(width + 1, -0.0)
    longest = np.int64(0)
    for row in range(len(rows.patterns)):
        longest = max(longest, np.int64(rows.starts[row + 1] - rows.starts[row]))
    totals = np.empty(longest + _LANES)
    shares = np.empty(longest + _LANES)

    def sum_down(first: np.int64, stop: np.int64) -> None:
        for column in range(width):
            sums[column] = -0.0
        fused = stop - (stop - first) % 3
        for entry in range(first, fused, 3):
            a, b, c = lat_weights[entry], lat_weights[entry + 1], lat_weights[entry + 2]
            x, y = field[lat_indices[entry]], field[lat_indices[entry + 1]]
            z = field[lat_indices[entry + 2]]
            for column in range(width):
                total = sums[column] + np.float64(a) * x[column]
                sums[column] = total + np.float64(b) * y[column] + np.float64(c) * z[column]
        for entry in range(fused, stop):
            a, x = lat_weights[entry], field[lat_indices[entry]]
            for column in range(width):
                sums[column] += np.float64(a) * x[column]

    def sum_valid_down(first: np.int64, stop: np.int64) -> None:
        for column in range(width):
            sums[column] = -0.0
            valid[column] = 0.0
        for entry in range(first, stop):
            weight, line = np.float64(lat_weights[entry]), field[lat_indices[entry]]
            for column in range(width):
                is_missing = np.isnan(line[column])
                sums[column] += -0.0 if is_missing else weight * line[column]
                valid[column] += 0.0 if is_missing else weight

    def sum_along(line: Floats, row: int, count: int, results: Floats) -> None:
        # Indices are unsigned, as Numba would check each of the others for a minus sign.
        one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
        at = four * by_lon.starts[row]
        length = four * by_lon.lengths[row]
        place = np.uint64(0)
        while place < np.uint64(count):
            a = b = c = d = -0.0
            stop = at + length
            while at < stop:
                a += weights[at] * line[columns[at]]
                b += weights[at + one] * line[columns[at + one]]
                c += weights[at + two] * line[columns[at + two]]
                d += weights[at + three] * line[columns[at + three]]
                at += four
            results[place], results[place + one] = a, b
            results[place + two], results[place + three] = c, d
            place += four

    for row in range(len(rows.patterns)):
        first, stop = np.int64(lat_starts[row]), np.int64(lat_starts[row + 1])
        means = out[rows.starts[row] : rows.starts[row + 1]]
        lon_shares = by_lon.shares[rows.patterns[row] :]
        lat_share = 0.0
        for entry in range(first, stop):
            lat_share += lat_weights[entry]
        sum_down(first, stop)
        sum_along(sums, row, len(means), totals)
        not_finite = 0
        for place in range(len(means)):
            share = lat_share * lon_shares[place]
            mean = totals[place] / share
            means[place] = mean if share >= least else np.nan
            not_finite += not abs(totals[place]) < np.inf
        if not_finite == 0:
            continue

        for place in range(len(means)):
            means[place] = means[place] if abs(totals[place]) < np.inf else np.inf
        sum_valid_down(first, stop)
        sum_along(sums, row, len(means), totals)
        sum_along(valid, row, len(means), shares)
        for place in range(len(means)):
            if not abs(totals[place]) < np.inf:
                means[place] = -np.inf if totals[place] < 0 else np.inf
            elif means[place] == np.inf:  # It was marked above.
                means[place] = totals[place] / shares[place] if shares[place] >= least else np.nan
