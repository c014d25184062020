"""The fields of one variable in one file of forecasts, on a dataset's grid and in its units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.regrid import RegridConfig
from wx_assets.config.schema import DatasetConfig
from wx_assets.config.selection import Selection
from wx_assets.formulas.units import Conversion
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.pipeline.recipes.methods import regrid_method
from wx_assets.sources.model.orientation import same_grid
from wx_assets.sources.model.protocol import Piece, Source
from wx_assets.sources.model.spatial_subset import SpatialSubset
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid, PointGrid
from wx_catalog.hashing import array_digest
from wx_catalog.regridding import Regridding, make_regridding


class GridFitting:
    """Finds the way from any file's grid to a dataset's, once for each grid and method."""

    def __init__(self, target: Grid, settings: DatasetConfig) -> None:
        self.target = target
        self._settings = settings.model_copy(update={"regrid": regrid_settings(target, settings)})
        self._cut = Selection(region=settings.region, coarsen=settings.coarsen)
        self._subsets: dict[str, SpatialSubset] = {}
        self._regriddings: dict[tuple[Grid, str], Regridding] = {}

    @property
    def min_valid(self) -> float:
        """The share of a cell that must have values."""
        return regrid_settings(self.target, self._settings).min_valid

    def subset(self, piece: Piece) -> SpatialSubset:
        """The dataset's own cut of the grid if that gives its points, and else all of the grid."""
        key = array_digest(piece.lat, piece.lon)
        if key not in self._subsets:
            subset = SpatialSubset.of(piece, Selection())
            try:
                cut = SpatialSubset.of(piece, self._cut)
            except WxError:
                cut = subset
            self._subsets[key] = cut if same_grid(cut.grid, self.target) else subset
        return self._subsets[key]

    def method(self, channel: str, variable: str, units: str) -> str:
        """The dataset's method for a channel."""
        return regrid_method(self._settings, channel, variable, units)

    def regridding(self, source: Grid, method: str) -> Regridding:
        """The weights from a grid that `subset` gave."""
        if (source, method) not in self._regriddings:
            self._regriddings[source, method] = make_regridding(source, self.target, method)
        return self._regriddings[source, method]


def regrid_settings(target: Grid, settings: DatasetConfig) -> RegridConfig:
    """The dataset's `regrid`, or else the defaults. Stations have no cells to average over."""
    are_stations = isinstance(target, PointGrid) and target.are_stations
    default = RegridConfig(to=1, method="bilinear" if are_stations else "conservative")
    return settings.regrid or default


@dataclass(frozen=True, eq=False)
class ForecastFields:
    """One piece of a file, without its analyses at lead 0. The arrays have an entry for each time.

    Attributes:
        starts: When each forecast starts, in seconds since 1970.
        members: Each one's member, or empty text without an ensemble.
        sums_from: For sums over time, when each begins.
        conversions: For each channel that is scored, the change to the dataset's units.
        regriddings: The same for its grid. It is empty if the file is on the dataset's.
    """

    source_slice: SourceSlice
    starts: NDArray[np.int64]
    members: NDArray[np.str_]
    sums_from: NDArray[np.int64] | None
    conversions: dict[str, Conversion]
    regriddings: dict[str, Regridding]
    min_valid: float

    def read(
        self, source: Source, times: NDArray[np.intp], channels: list[str], shape: tuple[int, int]
    ) -> NDArray[np.float32]:
        """Return (time, channel, *shape) at these ascending times, from the opened file."""
        chosen = self.source_slice.at_times(times)
        indices = [chosen.channel_index(channel) for channel in channels]
        values = np.empty((len(times), len(channels), *shape), np.float32)
        for run in chosen.batches(slice(0, len(times)), len(channels)):
            fields = chosen.read_fields(source, run, indices)
            for position, channel in enumerate(channels):
                one = slice(position, position + 1)
                self.conversions[channel].apply(fields[:, one])
                self._put_on_grid(channel, fields[:, one], values[run, one])
        return values

    def _put_on_grid(self, channel: str, fields: Any, out: NDArray[np.float32]) -> None:
        if not self.regriddings:
            out[...] = fields
            return
        regridding = self.regriddings[channel]
        needed = fields[:, :, regridding.source_rows][:, :, :, regridding.source_columns]
        regridding.apply(needed, out, self.min_valid)
