"""The part of a grid that a stream yields, an event rule looks at, or a dataset keeps."""

from dataclasses import dataclass

from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid, Indices, PointGrid
from wx_catalog.grids.region import Region


@dataclass(frozen=True, eq=False)
class GridSubset:
    """Neighbouring rows and columns of a grid, and the smaller grid that they form.

    The columns may wrap around the seam of a global grid. Those of a point grid are any points.
    """

    rows: Indices
    columns: Indices
    grid: Grid

    @classmethod
    def of(
        cls, grid: Grid, region: Region | None, patch_size: tuple[int, int] | None
    ) -> "GridSubset":
        """The points in `region`, less the last rows and columns that fill no whole patch."""
        rows, columns, regional_grid = grid.within(region or Region())
        if len(rows) == 0 or len(columns) == 0:
            raise WxError(f"The region {region} holds no point of the grid {grid}. Widen it.")
        if patch_size and isinstance(grid, PointGrid):
            raise WxError(
                f"`patch_size` cuts rows and columns, which the grid {grid} lacks. Leave it out."
            )
        patch_height, patch_width = patch_size or (1, 1)
        height = len(rows) // patch_height * patch_height
        width = len(columns) // patch_width * patch_width
        if height == 0 or width == 0:
            raise WxError(
                f"`patch_size` is {patch_height}x{patch_width}, more than the "
                f"{len(rows)}x{len(columns)} points to crop. Lower it."
            )
        return cls(
            rows[:height], columns[:width], regional_grid.subset(slice(height), slice(width))
        )
