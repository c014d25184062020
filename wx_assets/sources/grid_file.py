"""The file that a source's option `grid` names, for data files that have no coordinates.

Its hash is part of how each data file is read, so a change to it has them all read again. Its
coordinates are read only with a data file's header, and each process keeps the last few grids.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.cf.horizontal import find_grid, lat_lon_grid
from wx_assets.sources.cf.point_grids import point_grids
from wx_assets.sources.file import File
from wx_assets.sources.formats.netcdf import NetCDF
from wx_assets.sources.model.coordinates import FileGrid, GridKind, HorizontalCoordinates
from wx_assets.sources.model.found import FoundFile, naming_file
from wx_assets.sources.model.protocol import Contents, Piece
from wx_catalog.errors import WxError
from wx_catalog.storage.location import Location
from wx_catalog.storage.status import UNUSABLE

_CLOCK_TICK = 2 * 10**9  # Nanoseconds, on the coarsest file systems.


@dataclass(frozen=True)
class NetCDFGridFile:
    """A `GridFile` in the state in which it was found. It can be sent to another process."""

    label: str
    hash: str
    content: File

    @classmethod
    def find(cls, location: Location, label: str) -> "NetCDFGridFile":
        """Hash the file at a location."""
        with naming_file(label):
            status = location.status() if location.is_file() else None
            if status is None:
                raise WxError("is no file. Set `grid` on its source to a NetCDF file")
            content = File(location, status)
            # A write within the same tick of the clock would not show in the status.
            is_settled = status.stamp != "" and time.time_ns() - status.changed > _CLOCK_TICK
            take_hash = _remembered_hash if is_settled and status != UNUSABLE else _hash
            return cls(label, take_hash(content), content)

    def grids(self) -> list[FileGrid]:
        """The grids that it describes, such as the cells, vertices and edges of a mesh."""
        return _header(self).grids

    @property
    def has_times(self) -> bool:
        """Whether it is a data file too, as the first output of a run may be."""
        return _header(self).has_times

    def check_uuid(self, uuid: str) -> None:
        """Refuse data that names another of ICON's grids than this."""
        own = _header(self).uuid
        digits = [text.replace("-", "").lower().strip("0") for text in (uuid, own)]
        if all(digits) and digits[0] != digits[1]:
            raise WxError(
                f"its grid has the UUID {uuid}, but {self.label} has {own}. "
                "Set `grid` to the data's own"
            )


def _hash(content: File) -> str:
    return content.hash(lambda _: None)


_remembered_hash = lru_cache(16)(_hash)  # For a sensor, which looks again and again.


def pieces_with_grids(file: FoundFile) -> list[Piece]:
    """The fields on a file's main grid, or if it holds only a grid, a stand-in for one."""
    with file.opened() as source:
        if not isinstance(source, NetCDF):
            return _on_main_grid(source.describe())
        with suppress(WxError):  # As for a file with nothing but coordinates.
            pieces = _on_main_grid(source.describe())
            if pieces:
                return pieces
        grid = min(_grids_in(source.root_group()), key=lambda grid: grid.kind, default=None)
        if grid is None:
            return []
        _, _, lat, lon, points = grid.read()
    return [Piece(name="", channels=[""], units=[""], times=None, lat=lat, lon=lon, points=points)]


def _on_main_grid(contents: Contents) -> list[Piece]:
    return [piece for piece in contents.pieces if piece.name not in contents.only_if_named]


class _GridHeader(NamedTuple):
    grids: list[FileGrid]  # They hold nothing of the open file.
    uuid: str
    has_times: bool


@lru_cache(4)
def _header(file: NetCDFGridFile) -> _GridHeader:
    with _root_group(file) as group:
        grids = [
            grid._replace(read=partial(_coordinates, file, number))
            for number, grid in enumerate(_grids_in(group))
        ]
        if not grids:
            raise WxError("has no latitudes and longitudes. Set `grid` to a file that has")
        return _GridHeader(grids, group.attribute("uuidOfHGrid"), _has_times(group))


@lru_cache(4)
def _coordinates(file: NetCDFGridFile, number: int) -> HorizontalCoordinates:
    with _root_group(file) as group:
        return _grids_in(group)[number].read()


@contextmanager
def _root_group(file: NetCDFGridFile) -> Iterator[Group]:
    with naming_file(file.label), file.content.opened(ReadOptions()) as source:
        if not isinstance(source, NetCDF):
            raise WxError("is no NetCDF file. Set `grid` on its source to one")
        yield source.root_group()


def _grids_in(group: Group) -> list[FileGrid]:
    """The grids of its variables, and those of coordinates that no variable has."""
    grids = list(point_grids(group))
    for name in filter(group.is_data, group.arrays):
        grid = find_grid(Variable(name, group))
        if grid is not None and grid.kind <= GridKind.PROJECTED:
            grids.append(grid)
    lats, lons = (
        [array for name, array in group.arrays.items() if group.types[name] == kind and array.dims]
        for kind in ("lat", "lon")
    )
    for lat in lats:
        for lon in lons:
            are_axes = len(lat.dims) == len(lon.dims) == 1 and lat.dims != lon.dims
            are_maps = len(lat.dims) > 1 and lat.dims == lon.dims
            if are_maps or (are_axes and not point_grids(group)):
                grids.append(lat_lon_grid(lat, lon))
    return grids


def _has_times(group: Group) -> bool:
    """Whether a field has dates, which the one step of NEMO's or WRF's grid files lacks."""
    for name in filter(group.is_data, group.arrays):
        variable = Variable(name, group)
        for times in variable.coordinates("time").values():
            if not times.axes or not all(times.shape):
                continue
            is_dated = " since " in times.text("units") or " as " in times.text("units")
            if times.is_text:
                is_dated = not str(times.values.flat[0]).startswith("0000")
            if is_dated and find_grid(variable):
                return True
    return False
