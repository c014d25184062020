"""Where the points of a GRIB field lie if they form no rows and columns.

ecCodes places those of reduced grids and of HEALPix. ICON's are in a separate grid file.
"""

import numpy as np

from wx_assets.sources.formats.grib_decoding import MAX_GAUSSIAN_NUMBER, GribMessage
from wx_assets.sources.model.coordinates import FileGrid, GridFile, misfit_advice
from wx_assets.sources.model.orientation import Floats
from wx_catalog.errors import SettingNeededError, WxError

UNSTRUCTURED = "unstructured_grid"

_REDUCED_GRIDS = ("reduced_gg", "reduced_rotated_gg", "reduced_ll")
_SPECTRAL_GRIDS = ("sh", "rotated_sh", "stretched_sh", "stretched_rotated_sh")
_NORTHWARD_FLAG = 0b0100_0000
_ROUNDING = 2e-3  # Degrees. GRIB 1 gives angles in thousandths.


def stated_points(message: GribMessage) -> tuple[Floats, Floats]:
    """The latitude and longitude of each value, in the message's order."""
    grid_type = message.text("gridType")
    if grid_type in _SPECTRAL_GRIDS or grid_type.endswith("_bf"):
        raise WxError(
            f"it is a spectral field ({grid_type}), with no grid points. "
            "Transform it first, as with `cdo sp2gp`"
        )
    if grid_type not in (*_REDUCED_GRIDS, "healpix"):
        raise WxError(
            f"wx cannot place the points of its type of grid ({grid_type}). "
            "Regrid it, as with `cdo remapbil`"
        )
    _check_definition(message, grid_type)
    coordinates = message.eccodes_coordinates()
    if coordinates is None:
        raise _contradiction()
    lat, lon = (degrees.ravel() for degrees in coordinates)
    if len(lat) != message.get("numberOfPoints") or not (np.abs(lat) < 90 + _ROUNDING).all():
        raise _contradiction()
    if grid_type in ("reduced_gg", "reduced_ll"):
        _check_rows(message, lat)
    return lat, lon


def grid_in_file(message: GribMessage, grid_file: GridFile | None) -> FileGrid:
    """The cells, edges or vertices of a grid file on which an unstructured field lies."""
    count = message.get("numberOfPoints", 0)
    if grid_file is None:
        number = message.get("numberOfGridUsed", 0)
        raise SettingNeededError(
            f"the places of its {count:,} points are in a separate file, that of grid number "
            f"{number}. Set `grid` on its source to that NetCDF file"
        )
    for grid in grid_file.grids():
        if list(grid.sizes.values()) == [count]:
            grid_file.check_uuid(message.text("uuidOfHGrid"))
            return grid
    raise SettingNeededError(f"it has {count:,} points. {misfit_advice(grid_file)}")


def _check_definition(message: GribMessage, grid_type: str) -> None:
    """Refuse what ecCodes would ignore, or take on trust."""
    mode = message.get("scanningMode", 0)
    if mode & ~_NORTHWARD_FLAG or (mode and grid_type != "reduced_ll"):
        raise WxError(
            f"its scanning mode is {mode}, and wx reads a {grid_type} grid only from the "
            "north-west. Ask its producer for mode 0"
        )
    count = message.get("numberOfPoints", 0)
    if grid_type == "healpix":
        is_sound = count > 0 and 12 * message.get("Nside", 0) ** 2 == count
    else:
        row_lengths = message.integers("pl")
        is_sound = len(row_lengths) == message.get("Nj") and 0 < count <= sum(row_lengths)
    if grid_type.endswith("_gg"):
        number = message.get("N", 0)
        is_sound &= message.get("Nj") <= 2 * number <= 2 * MAX_GAUSSIAN_NUMBER
    if not is_sound:
        raise _contradiction()


def _check_rows(message: GribMessage, lat: Floats) -> None:
    """The points must run from the first latitude to the last. Rows at the ends may be empty."""
    first = message.number("latitudeOfFirstGridPointInDegrees")
    last = message.number("latitudeOfLastGridPointInDegrees")
    direction = 1 if message.get("jScansPositively") else -1
    margin = _ROUNDING + abs(last - first) / max(message.get("Nj") - 1, 1) / 2
    in_order = direction * np.array([first, lat[0], lat[-1], last])
    if (np.diff(in_order) < -margin).any():
        raise _contradiction()


def _contradiction() -> WxError:
    return WxError("its grid definition does not fit its number of points. Fetch it again")
