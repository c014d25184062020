"""Where the points of a GRIB field lie, by its grid definition and its scanning mode.

ecCodes ignores some of the scanning flags on most types of grid, so the points are computed here.
Where ecCodes agrees its numbers are kept, as they are the ones that other tools show.
"""

from typing import Literal, NamedTuple

import numpy as np

from wx_assets.sources.formats.grib_decoding import (
    MAX_GAUSSIAN_NUMBER,
    GribMessage,
    gaussian_latitudes,
)
from wx_assets.sources.formats.grib_points import UNSTRUCTURED, grid_in_file, stated_points
from wx_assets.sources.formats.grib_projections import (
    AzimuthalEqualArea,
    ConformalCone,
    Earth,
    MapProjection,
    Mercator,
    unrotated,
)
from wx_assets.sources.model.coordinates import GridFile, GridKind
from wx_assets.sources.model.found import ChangedError, UnreadableError
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats, as_axes
from wx_assets.sources.model.protocol import Points
from wx_catalog.errors import WxError

_ANGULAR_GRIDS = ("regular_ll", "rotated_ll", "regular_gg", "rotated_gg")
_PROJECTED_GRIDS = ("lambert", "polar_stereographic", "mercator", "lambert_azimuthal_equal_area")
_STAGGERING_FLAGS = 0b1111
_SOUTH_POLE_FLAG = 0b1000_0000
_BIPOLAR_FLAG = 0b0100_0000
_ROUNDING = 1.5e-3  # Degrees. GRIB 1 gives angles in thousandths.
_MAX_REMEMBERED_POINTS = 1 << 23  # O1280 has 6.6 million.
_REGRID = "Regrid it, as with `cdo remapbil`"
_CORRECTION = "its points lie where its grid definition and scanning mode put them"


class GribGrid(NamedTuple):
    """The coordinates of a grid: each one axis, or both (y, x) or (point,)."""

    lat: Floats
    lon: Floats
    is_transposed: bool  # Whether the values come as (lon, lat).
    corrections: list[str]  # How an earlier release of wx misread it, for `Piece.corrections`.
    x_axis: Literal[0, 1] = 1  # This and the next are as in `AlongGrid`.
    x_rises: bool = True
    points: Points | None = None
    kind_in_grid_file: GridKind | None = None  # None unless the source's `grid` gives it.

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of a field."""
        return len(self.lat) if self.points is None else 1, self.lon.shape[-1]


_last_grid: dict[str, GribGrid] = {}  # By hash. The files of an archive nearly always share it.


def grid_hash(message: GribMessage) -> str:
    """What messages on one grid have in common. GRIB 1 may give only a catalogue number."""
    return message.text("md5GridSection") or message.text("gridDefinition")


def read_grid(message: GribMessage, grid_file: GridFile | None) -> GribGrid | WxError:
    """The message's grid, or the reason to refuse its variables."""
    key = grid_hash(message)
    remembered = _last_grid.get(key)
    if remembered is not None:
        return remembered
    point_count = message.get("numberOfPoints", 0)
    check_count("grid points", (point_count,), MAX_COORDINATES)
    try:
        if message.text("gridType") == UNSTRUCTURED:
            return _unstructured_grid(message, grid_file)
        grid = _grid(message)
    except (ChangedError, UnreadableError):  # Of the grid file, and no fact about this message.
        raise
    except WxError as error:
        return error
    if point_count <= _MAX_REMEMBERED_POINTS and message.has("md5GridSection"):
        _last_grid.clear()
        _last_grid[key] = grid
    return grid


def _unstructured_grid(message: GribMessage, grid_file: GridFile | None) -> GribGrid:
    in_file = grid_in_file(message, grid_file)
    _, _, lat, lon, points = in_file.read()
    return GribGrid(
        lat, lon, is_transposed=False, corrections=[], points=points, kind_in_grid_file=in_file.kind
    )


def _grid(message: GribMessage) -> GribGrid:
    if not message.has_rows_and_columns:
        lat, lon = stated_points(message)
        return GribGrid(lat, lon, is_transposed=False, corrections=[], points=Points())
    with np.errstate(all="ignore"):
        lat, lon = _points(message)
    if not (np.abs(lat) < 90 + _ROUNDING).all() or not np.isfinite(lon).all():
        raise WxError("its grid definition puts points off the Earth. Fetch it again")
    are_columns_first = bool(message.get("jPointsAreConsecutive"))
    if are_columns_first:
        lat, lon = lat.T, lon.T
    stated = message.eccodes_coordinates()
    if stated and _are_same_points(lat, lon, *stated):
        grid = GribGrid(*as_axes(*stated), corrections=[])
    else:
        lat, lon = np.broadcast_arrays(lat, lon % 360)
        grid = GribGrid(*as_axes(lat, lon), corrections=[_CORRECTION])
    return grid._replace(
        x_axis=1 if are_columns_first == grid.is_transposed else 0,
        x_rises=not message.get("iScansNegatively"),
    )


def _are_same_points(lat: Floats, lon: Floats, other_lat: Floats, other_lon: Floats) -> bool:
    if not np.abs(lat - other_lat).max() < _ROUNDING:
        return False
    difference = lon - other_lon
    difference -= 360 * np.rint(difference / 360)
    return bool((np.abs(difference) * np.cos(np.radians(lat))).max() < _ROUNDING)


def _points(message: GribMessage) -> tuple[Floats, Floats]:
    """Degrees that broadcast to (j, i), where both count from the message's first point."""
    grid_type = message.text("gridType")
    if message.edition == 2 and message.get("scanningMode", 0) & _STAGGERING_FLAGS:
        raise WxError(f"its scanning mode staggers its rows or columns. {_REGRID}")
    if grid_type in _ANGULAR_GRIDS:
        return _angular_points(message, grid_type)
    if grid_type in _PROJECTED_GRIDS:
        return _projected_points(message, grid_type)
    if grid_type == "space_view":
        return _space_view_points(message)
    raise WxError(f"wx cannot place the points of its type of grid ({grid_type}). {_REGRID}")


def _directions(message: GribMessage) -> tuple[int, int]:
    """For i and for j: 1 if it runs east or north, or else -1."""
    i_direction = -1 if message.get("iScansNegatively") else 1
    j_direction = 1 if message.get("jScansPositively") else -1
    return i_direction, j_direction


def _angular_points(message: GribMessage, grid_type: str) -> tuple[Floats, Floats]:
    rows = _gaussian_rows(message) if grid_type.endswith("_gg") else _even_rows(message)
    lat, lon = rows[:, None], _even_columns(message)[None, :]
    if not grid_type.startswith("rotated"):
        return lat, lon
    if message.get("angleOfRotationInDegrees", 0, float):
        raise WxError(f"its grid is turned about its rotated pole, which wx cannot undo. {_REGRID}")
    pole_lat = np.radians(message.number("latitudeOfSouthernPoleInDegrees"))
    lat, lon = np.degrees(unrotated(np.radians(lat), np.radians(lon), pole_lat))
    return lat, lon + message.number("longitudeOfSouthernPoleInDegrees")


def _even_rows(message: GribMessage) -> Floats:
    first = message.number("latitudeOfFirstGridPointInDegrees")
    last = message.number("latitudeOfLastGridPointInDegrees")
    _, direction = _directions(message)
    _check_span(message, "j", (last - first) * direction)
    return np.linspace(first, last, message.get("Nj"))


def _even_columns(message: GribMessage) -> Floats:
    first = message.number("longitudeOfFirstGridPointInDegrees")
    last = message.number("longitudeOfLastGridPointInDegrees")
    direction, _ = _directions(message)
    span = (last - first) * direction
    if span <= 0:
        span = span % 360 or 360
    _check_span(message, "i", span)
    return np.linspace(first, first + direction * span, message.get("Ni"))


def _check_span(message: GribMessage, axis: str, span: float) -> None:
    """Refuse an axis whose increment, in its scanning direction, does not lead to its last point.

    Increments are rounded, so the two ends say best where the points between them lie.
    """
    intervals = message.get(f"N{axis}") - 1
    if not intervals:
        return
    spacing = span / intervals
    increment = spacing
    if message.get(f"{axis}DirectionIncrementGiven") and message.integers(
        f"{axis}DirectionIncrement"
    ):
        increment = message.number(f"{axis}DirectionIncrementInDegrees") or spacing
    if spacing <= 0 or abs(spacing - increment) > _ROUNDING + 0.02 * increment:
        raise _contradiction()


def _gaussian_rows(message: GribMessage) -> Floats:
    number = message.get("N", 0)
    if not 0 < number <= MAX_GAUSSIAN_NUMBER:
        raise WxError(f"its Gaussian number {number} is not 1 to {MAX_GAUSSIAN_NUMBER}. {_REGRID}")
    _, direction = _directions(message)
    latitudes = gaussian_latitudes(number)[::-direction]
    first = np.abs(latitudes - message.number("latitudeOfFirstGridPointInDegrees")).argmin()
    last = np.abs(latitudes - message.number("latitudeOfLastGridPointInDegrees")).argmin()
    if last - first + 1 != message.get("Nj"):
        raise _contradiction()
    return latitudes[first : last + 1]


def _contradiction() -> WxError:
    return WxError(
        "its scanning mode and increments do not lead from its first grid point to its last. "
        "Correct the one that is wrong, as with `grib_set`"
    )


def _projected_points(message: GribMessage, grid_type: str) -> tuple[Floats, Floats]:
    projection, meridian = _projection(message, grid_type)
    first_lat = message.number("latitudeOfFirstGridPointInDegrees")
    first_lon = (message.number("longitudeOfFirstGridPointInDegrees") - meridian + 180) % 360 - 180
    first = projection.to_map(np.radians(first_lat), np.radians(first_lon))
    i_direction, j_direction = _directions(message)
    x = i_direction * message.number("DxInMetres") * np.arange(message.get("Ni"))
    y = j_direction * message.number("DyInMetres") * np.arange(message.get("Nj"))
    # A position on the map is the complex number x + iy.
    lat, lon = np.degrees(projection.to_earth(first + x + 1j * y[:, None]))
    if grid_type == "mercator":
        _check_last_row(message, lat[:, 0])
    return lat, lon + meridian


def _check_last_row(message: GribMessage, rows: Floats) -> None:
    """Refuse a Mercator grid that ends elsewhere than it says, as one that is turned does."""
    last = message.number("latitudeOfLastGridPointInDegrees")
    if abs(rows[-1] - last) > _ROUNDING + 0.05 * abs(rows[-1] - rows[0]):
        raise _contradiction()


def _projection(message: GribMessage, grid_type: str) -> tuple[MapProjection, float]:
    """The projection, and its central meridian in degrees."""
    earth = _earth(message)
    if grid_type == "mercator":
        return Mercator(earth, np.radians(message.number("LaDInDegrees"))), 0.0
    if grid_type == "lambert_azimuthal_equal_area":
        centre_lat = np.radians(message.number("standardParallelInDegrees"))
        return AzimuthalEqualArea(earth, centre_lat), message.number("centralLongitudeInDegrees")
    flags = message.get("projectionCentreFlag", 0)
    if flags & _BIPOLAR_FLAG:
        raise WxError(f"its projection is bipolar, which wx cannot undo. {_REGRID}")
    if grid_type == "lambert":
        parallels = np.radians([message.number(f"Latin{n}InDegrees") for n in (1, 2)])
        return ConformalCone.through(earth, *parallels), message.number("LoVInDegrees")
    true_lat = message.number("LaDInDegrees")
    hemisphere = -1 if flags & _SOUTH_POLE_FLAG else 1
    if true_lat < 0 < hemisphere:
        raise WxError(
            "its projection is of the North Pole, but true to scale in the south. "
            "Correct `projectionCentreFlag` or `LaD`, as with `grib_set`"
        )
    true_lat = hemisphere * min(abs(true_lat), 89.9999)  # The formulas need a circle, not a point.
    projection = ConformalCone(earth, np.radians(true_lat), hemisphere)
    return projection, message.number("orientationOfTheGridInDegrees")


def _earth(message: GribMessage) -> Earth:
    if message.get("earthIsOblate"):
        major = message.get("earthMajorAxisInMetres", 0, float)
        minor = message.get("earthMinorAxisInMetres", 0, float)
    else:
        major = minor = message.get("radius", 0, float)
    if not 6.2e6 < minor <= major < 6.5e6:
        raise WxError(
            "its grid definition gives no size of the Earth, or a wrong one. "
            "Correct `shapeOfTheEarth`, as with `grib_set`"
        )
    return Earth(major, np.sqrt(1 - (minor / major) ** 2))


def _space_view_points(message: GribMessage) -> tuple[Floats, Floats]:
    """A satellite's view. ecCodes finds its points, but lists them in one order for every mode."""
    coordinates = message.eccodes_coordinates()
    if coordinates:
        lat, lon = (degrees.reshape(message.get("Nj"), -1) for degrees in coordinates)
        eastward = (np.diff(lon, axis=1) + 180) % 360 - 180
        northward = np.diff(lat, axis=0)
        if (eastward > 0).all() and (northward < 0).all():  # Points off the Earth are all at 0, 0.
            i_direction, j_direction = _directions(message)
            return lat[::-j_direction, ::i_direction], lon[::-j_direction, ::i_direction]
    raise WxError(f"its view from space has points that wx cannot place on the Earth. {_REGRID}")
