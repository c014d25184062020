"""The grid of a dataset: the one that its sources share, or with `regrid` the target."""

from dataclasses import dataclass, field, replace

import numpy as np

from wx_assets.config.selection import Selection
from wx_assets.pipeline.inventory.source_slice import SourceSlice
from wx_assets.sources.model.orientation import Orientation, same_grid
from wx_assets.sources.model.spatial_subset import cut_to_region
from wx_catalog.errors import SettingNeededError, WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.region import Region
from wx_catalog.regridding import covered_part, weights_key


@dataclass
class KnownGrids:
    """The distinct grids of a build, by digest. Two that differ only by rounding are one."""

    by_digest: dict[str, Grid] = field(default_factory=dict)
    _digests: dict[Grid, str] = field(default_factory=dict)
    _weights_keys: dict[tuple[str, str], str] = field(default_factory=dict)

    def digest_of(self, grid: Grid) -> str:
        """The digest of the first known grid that has the same points."""
        if grid not in self._digests:
            alike = (known for known in self.by_digest.values() if same_grid(known, grid))
            first = next(alike, grid)
            self.by_digest[first.digest] = first
            self._digests[grid] = first.digest
        return self._digests[grid]

    def weights_key(self, digest: str, target: Grid, method: str) -> str:
        """The key of the weights from a known grid, which is hashed once for each method."""
        if (digest, method) not in self._weights_keys:
            self._weights_keys[digest, method] = weights_key(self.by_digest[digest], target, method)
        return self._weights_keys[digest, method]


def shared_grid(source_slices: list[SourceSlice]) -> Grid:
    """The grid that all of these are on. Raises if they are not."""
    first = source_slices[0]
    for source_slice in source_slices:
        grid = source_slice.subset.grid
        if not same_grid(grid, first.subset.grid):
            raise SettingNeededError(
                f"{source_slice.file.label}: the grid of {source_slice.piece.name!r} is {grid}, "
                f"but {first.file.label} has {first.piece.name!r} on {first.subset.grid}. To put "
                "them on one grid, set `regrid` in wx.yaml, as in `regrid: 1.5` or "
                "`regrid: {file: FILE}`. Or remove one of them, or set `region` to the points "
                "they share, or `channels` or `period` to what lies on one grid."
            )
    return first.subset.grid


def covered_target(
    target: Grid, source_slices: list[SourceSlice], selection: Selection
) -> tuple[Grid, list[str]]:
    """The part of the target that lies in `region` and that every source covers, with notes.

    If a source is on that very grid, its own is returned, so that its values are merely copied.
    """
    if selection.region:
        try:
            target = _in_region(target, selection.region)
        except WxError as error:
            raise WxError(f"The target of `regrid` in wx.yaml: {error}.") from None
    known = KnownGrids()
    first_on_grid: dict[str, SourceSlice] = {}
    for source_slice in source_slices:
        first_on_grid.setdefault(known.digest_of(source_slice.subset.grid), source_slice)

    notes = []
    for source_slice in first_on_grid.values():
        covered = _covered_by(source_slice, target)
        if covered.shape != target.shape and len(first_on_grid) > 1:
            notes.append(
                f"{source_slice.file.label}: {source_slice.piece.name!r} covers only a part of the "
                f"target grid, so the whole dataset is cut to {covered}."
            )
        target = covered
    on_target = (grid for grid in known.by_digest.values() if same_grid(grid, target))
    return next(on_target, target), notes


def _in_region(target: Grid, region: Region) -> Grid:
    """It has the longitudes that `region` gives a source, and its cells of the whole target."""
    rows, columns = (np.arange(size) for size in target.shape)
    regional = cut_to_region(Orientation(target, rows, columns), region)
    return replace(target.subset(regional.rows, regional.columns), lon=regional.grid.lon)


def _covered_by(source_slice: SourceSlice, target: Grid) -> Grid:
    grid = source_slice.subset.grid
    if same_grid(grid, target):
        return target
    try:
        covered = covered_part(grid, target).grid
    except WxError as error:
        raise WxError(f"{source_slice.file.label}: {error}") from None
    return target if covered.shape == target.shape else covered
