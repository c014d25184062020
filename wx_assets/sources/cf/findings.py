"""Gathering what a NetCDF file or a Zarr store holds, and deciding what of it is worth a word."""

from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.fixed_axes import OtherChoiceError
from wx_assets.sources.cf.horizontal import find_grid
from wx_assets.sources.cf.point_grids import MESH_DIMS, describes_points
from wx_assets.sources.cf.projections import MissingPyprojError
from wx_assets.sources.model.coordinates import (
    FileGrid,
    GridKind,
    left_out_for_their_grid,
    misfit_advice,
)
from wx_assets.sources.model.protocol import Contents, Piece
from wx_catalog.errors import SettingNeededError, WxError, listing

_ONLY_A_GRID = "left out, as it holds a grid and no fields. `grid` on a source can name it"


class FileFindings:
    """The pieces of one file, and what became of its other variables."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._errors: dict[str, WxError] = {}
        self._notes: set[str] = set()
        self._kinds: dict[str, GridKind] = {}  # Of the grid of each field.
        self._timed: set[str] = set()  # The fields that have a time axis.
        self._without_grid: dict[str, Variable] = {}
        self._has_mesh = False

    def add_variable(self, name: str, variable: Variable) -> FileGrid | None:
        """Note a variable, and return its grid if it is a field."""
        grid = find_grid(variable)
        if grid is None:
            self._without_grid[name] = variable
            return None
        if grid.kind >= GridKind.CELLS and describes_points(variable, grid):
            self._has_mesh = True
            return None
        self._kinds[name] = grid.kind
        if variable.axis("time"):
            self._timed.add(name)
        return grid

    def add_error(self, name: str, error: WxError) -> None:
        """Note why a field gives no piece."""
        if isinstance(error, OtherChoiceError):
            self._notes.add(str(error))
        else:
            self._errors[name] = error

    def contents(self, format_name: str) -> Contents:
        """The description of the file."""
        errors, notes = self._errors, sorted(self._notes)
        # Variables that are not on a map are only worth a word if the file has nothing else.
        if not (self.pieces or errors or notes):
            has_times = any(each.axis("time") for each in self._without_grid.values())
            if self._has_mesh and not has_times:
                return Contents(pieces=[], notes=[_ONLY_A_GRID], format=format_name)
            errors = {name: _no_grid(variable) for name, variable in self._without_grid.items()}
        is_mesh = any(piece.points is not None for piece in self.pieces)
        return Contents(
            pieces=self.pieces,
            refused={name: str(error) for name, error in errors.items()},
            need_a_setting=[
                name for name in errors if isinstance(errors[name], SettingNeededError)
            ],
            notes=notes,
            format=format_name,
            without_grid=[
                name
                for name, variable in self._without_grid.items()
                if _looks_like_a_map(variable) or (is_mesh and _looks_like_a_mesh(variable))
            ],
            only_if_named=self._only_if_named(),
            lacks_extra=any(isinstance(error, MissingPyprojError) for error in errors.values()),
        )

    def _only_if_named(self) -> dict[str, str]:
        """The fields beside those of the main grid, and the refused static ones on points."""
        timed = self._timed | {piece.name for piece in self.pieces if piece.times is not None}
        kinds = set(self._kinds.values())
        if timed and GridKind.LAT_LON not in kinds:
            kinds = {self._kinds[name] for name in timed}
        causes = left_out_for_their_grid(self._kinds, min(kinds, default=GridKind.LAT_LON))
        for name, error in self._errors.items():
            if timed and name not in timed and self._kinds[name] >= GridKind.CELLS:
                causes[name] = str(error)
        return causes


def _looks_like_a_map(variable: Variable) -> bool:
    """Whether a variable has two axes that may be rows and columns, as a staggered wind has."""
    map_axes = [
        axis
        for axis, size in variable.array.sizes.items()
        if size > 2 and variable.group.axis_type(axis) in (None, "lat", "lon")  # Bounds have 2.
    ]
    return len(map_axes) >= 2 and not variable.array.is_text


def _looks_like_a_mesh(variable: Variable) -> bool:
    """Whether a variable has times, and an axis that is named as a mesh's cells or edges are."""
    return bool(variable.axis("time")) and any(map(MESH_DIMS.search, variable.array.dims))


def _no_grid(variable: Variable) -> WxError:
    has_place = variable.coordinates("lat") and variable.coordinates("lon")
    if has_place and variable.array.dims == (variable.axis("time"),):
        return WxError(
            "it is a series at a single place. Join the stations in one file, with the "
            "dimensions (time, station)"
        )
    grid_file = variable.group.options.grid_file
    if grid_file is not None:
        sizes = listing(f"{axis} ({size:,})" for axis, size in variable.array.sizes.items())
        return SettingNeededError(f"its axes are {sizes}. {misfit_advice(grid_file)}")
    return SettingNeededError(
        f"its axes {listing(variable.array.dims)} have no latitudes and longitudes. "
        "Set `axes`, `lat` and `lon` on its source, or `grid` to a file that has them, "
        "or for yearly HDF5 `h5_path`"
    )
