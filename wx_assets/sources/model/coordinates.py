"""Where a variable's values lie, by its own file or by the separate one that `grid` names."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol

from wx_assets.sources.model.orientation import Floats, as_axes
from wx_assets.sources.model.protocol import Points
from wx_catalog.grids.grid import Grid, PointGrid


class HorizontalCoordinates(NamedTuple):
    """The names of a variable's axes of rows and of columns, with true degrees along them."""

    y: str | None  # None for a list of points, which lie along `x`.
    x: str
    lat: Floats  # `lat` and `lon` are each one axis, or are both (y, x) or (point,).
    lon: Floats
    points: Points | None = None

    @classmethod
    def of_map(cls, dims: tuple[str, ...], lat: Floats, lon: Floats) -> "HorizontalCoordinates":
        """From coordinates that are given for every point of two dimensions."""
        lat, lon, is_transposed = as_axes(lat, lon)
        y, x = reversed(dims) if is_transposed else dims
        return cls(y, x, lat, lon)


class GridKind(IntEnum):
    """What a variable lies on. Of a file with several kinds, a dataset takes the lowest unasked."""

    LAT_LON = 0  # Rows and columns with latitudes and longitudes, which may be rotated.
    PROJECTED = 1  # Rows and columns with only the x and y of a map.
    CELLS = 2  # Or stations.
    VERTICES = 3
    EDGES = 4

    @property
    def description(self) -> str:
        """For messages, after "on"."""
        names = ("rows and columns", "a projected grid", "a list of points", "vertices", "edges")
        return names[self]


class FileGrid(NamedTuple):
    """A grid that a file's header shows. Its coordinates are read only if they are needed."""

    kind: GridKind
    sizes: dict[str, int]  # Of its dimensions, in the file's order.
    read: Callable[[], HorizontalCoordinates]  # Raises WxError if they are of no use.
    arrays: tuple[str, ...] = ()  # The names of those that describe a list of points.
    is_geographic: bool = False  # Whether a list of points has no x and y but east and north.


class GridFile(Protocol):
    """The file that a source's option `grid` names."""

    @property
    def label(self) -> str:
        """Its path, as the user would write it."""

    def grids(self) -> list[FileGrid]:
        """The grids that it describes, such as the cells, vertices and edges of a mesh."""

    def check_uuid(self, uuid: str) -> None:
        """Refuse data that names another of ICON's grids than this."""


def misfit_advice(grid_file: GridFile) -> str:
    """What to tell the user of a variable that fits no grid of the file."""
    shapes = ["x".join(f"{size:,}" for size in grid.sizes.values()) for grid in grid_file.grids()]
    sizes = " or ".join(dict.fromkeys(shapes))
    return f"The grid in {grid_file.label} has {sizes} points. Set `grid` to the data's own"


def left_out_for_their_grid(kinds: Mapping[str, GridKind], main: GridKind) -> dict[str, str]:
    """For `Contents.only_if_named`: the variables that lie on a later kind of grid than `main`."""
    return {
        name: f"it lies on {kind.description}, and other variables on {main.description}. "
        "To take it, name it under `channels` or `static`"
        for name, kind in kinds.items()
        if kind > main
    }


def points_of(grid: Grid) -> Points | None:
    """The `points` of a piece that lies on one of wx's own grids."""
    if not isinstance(grid, PointGrid):
        return None
    arrays = grid.to_arrays()
    return Points(
        areas=arrays["areas"], corners=arrays.get("corners"), are_stations=grid.are_stations
    )
