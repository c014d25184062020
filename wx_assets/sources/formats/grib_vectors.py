"""Finding the GRIB fields that are a vector's components along a grid, and not east and north."""

from wx_assets.sources.formats.grib_decoding import GribMessage
from wx_assets.sources.model.vectors import GEOGRAPHIC_GRIB_GRIDS, IN_GRIB_NAME, Component

_RELATIVE_TO_GRID_FLAG = 0b1000
_FIRST_LOCAL_TABLE = 128
# The x components in WMO's tables: of wind, shear, momentum flux, gusts, storm motion, currents,
# ice drift and Stokes drift. Each y component has the next number.
_GRIB1_X_COMPONENTS = {(33,), (45,), (49,), (95,), (124,)}
_GRIB2_X_COMPONENTS = {
    *((0, 2, 2), (0, 2, 15), (0, 2, 17), (0, 2, 23), (0, 2, 27)),
    *((10, 1, 2), (10, 2, 4), (10, 0, 21)),
}


def read_component(message: GribMessage) -> Component | None:
    """The axis of its grid along which a field points. None for scalars, and for east or north."""
    is_relative = message.get("resolutionAndComponentFlags", 0) & _RELATIVE_TO_GRID_FLAG
    if not is_relative or message.text("gridType") in GEOGRAPHIC_GRIB_GRIDS:
        return None
    match = IN_GRIB_NAME.search(message.text("name"))
    if match:
        return "x" if match[1].lower() == "u" else "y"
    x_components: set[tuple[int, ...]] = set()
    keys = ["indicatorOfParameter"]
    if message.edition == 2:
        x_components.update(_GRIB2_X_COMPONENTS)
        keys = ["discipline", "parameterCategory", "parameterNumber"]
    elif message.get("table2Version", 0) < _FIRST_LOCAL_TABLE:
        x_components.update(_GRIB1_X_COMPONENTS)
    *family, number = (message.get(key, 0) for key in keys)
    if (*family, number) in x_components:
        return "x"
    return "y" if (*family, number - 1) in x_components else None
