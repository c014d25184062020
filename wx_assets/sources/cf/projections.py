"""Turning the x and y of a map into latitudes and longitudes, by a CF `grid_mapping`.

A rotated pole is undone here. Every other projection is left to pyproj, in the extra `projections`.
Degrees stay on the projection's own datum, so PROJ needs no data from the network.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.packing import attribute_text
from wx_assets.sources.model.orientation import Floats
from wx_catalog.errors import WxError, missing_extra
from wx_catalog.grids.sphere import lat_lon_of, unit_vectors

_METRES = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("km", "kilometer", "kilometers", "kilometre", "kilometres"), 1000.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("us_survey_foot", "us_survey_feet", "us survey foot"), 1200 / 3937),
}
_WKT_KEYS = ("crs_wkt", "spatial_ref")
_OTHER_DEFINITIONS = ("proj4", "proj4_params", "proj4_string", "proj4text", "epsg_code")
_LARGEST_OFFSET = 1e8  # Metres. No projection has its false origin further away.
_LARGEST_RADIUS_IN_KM = 1e4
_DEGREE = np.radians(1)


class MissingPyprojError(WxError):
    """A variable is refused only for as long as the extra `projections` is not installed."""


def grid_mapping(variable: Variable) -> Array | None:
    """The array whose attributes define a variable's projection.

    CF's long form, such as "osgb: x y wgs: lat lon", gives the first. xarray may leave the name
    among the `coordinates` alone.
    """
    array = variable.array
    names = [*array.text("grid_mapping").split(), *array.text("coordinates").split()]
    for name in names:
        mapping = variable.group.arrays.get(name.removesuffix(":"))
        keys = ("grid_mapping_name", "grid_north_pole_latitude", *_WKT_KEYS, *_OTHER_DEFINITIONS)
        if mapping is not None and any(key in mapping.attrs for key in keys):
            return mapping
    return None


def from_map(mapping: Array, y: Floats, x: Floats, units: str) -> tuple[Floats, Floats]:
    """Latitudes and longitudes for a `y` and an `x` that broadcast against each other."""
    if mapping.attrs.keys() >= {"grid_north_pole_latitude", "grid_north_pole_longitude"}:
        return _from_rotated_pole(mapping.attrs, y, x)
    attrs = _in_metres(_plain(mapping.attrs), units.lower())
    crs = _reference_system(json.dumps(attrs, sort_keys=True))
    scale = _scale_to(crs, attrs, units)
    y, x = np.broadcast_arrays(y * scale, x * scale)
    lat, lon = _unproject(crs, y, x)
    if not (np.isfinite(lon).all() and (np.abs(lat) <= 90).all()):
        raise WxError(
            "its `grid_mapping` puts some of its points off the Earth. Check the units of x and y, "
            "or cut the file to a part that is on it"
        )
    return lat, lon


def _from_rotated_pole(attrs: Mapping[str, Any], lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """True degrees for rotated ones, which broadcast against each other."""
    pole_lat = _number(attrs, "grid_north_pole_latitude")
    pole_lon = _number(attrs, "grid_north_pole_longitude")
    # The rotated grid's meridian on which the true pole lies.
    pole_meridian = _number(attrs, "north_pole_grid_longitude")
    # The rotated frame's axes in the true frame: z is its pole, and x is on that meridian.
    z_axis, x_axis = unit_vectors(np.array([pole_lat, pole_lat + 90]), np.array(pole_lon))
    rotation = np.stack([x_axis, np.cross(z_axis, x_axis), z_axis])
    return lat_lon_of(unit_vectors(lat, lon - pole_meridian) @ rotation)


def _number(attrs: Mapping[str, Any], name: str) -> float:
    return float(np.ravel(attrs.get(name, 0))[0])


def _plain(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as Python's own numbers, lists and text."""
    plain = {}
    for key, value in attrs.items():
        array = np.squeeze(value)
        plain[key] = array.tolist() if array.dtype.kind in "fiu" else attribute_text(value)
    return plain


def _in_metres(attrs: dict[str, Any], units: str) -> dict[str, Any]:
    """CF gives the false origin in the units of x and y, where pyproj takes it for metres."""
    metres = {}
    for key in attrs.keys() & {"false_easting", "false_northing"}:
        offset = _number(attrs, key) * _METRES.get(units, 1)
        if abs(offset) < _LARGEST_OFFSET:  # Else the file has it in metres after all.
            metres[key] = offset
    if 0 < _number(attrs, "earth_radius") < _LARGEST_RADIUS_IN_KM:  # As netCDF-Java once wrote.
        metres["earth_radius"] = 1000 * _number(attrs, "earth_radius")
    return attrs | metres


@lru_cache(8)
def _reference_system(definition: str) -> Any:
    """pyproj's horizontal CRS for attributes in JSON. Making one is slow, and files share it."""
    try:
        import pyproj
    except ImportError as error:
        advice = missing_extra("its grid is projected, which", "projections")
        raise MissingPyprojError(str(advice).removesuffix(".")) from error
    attrs = json.loads(definition)
    others = [attrs[key] for key in _OTHER_DEFINITIONS if key in attrs]
    try:
        if others and attrs.keys().isdisjoint(("grid_mapping_name", *_WKT_KEYS)):
            crs = pyproj.CRS(others[0])
        else:
            crs = pyproj.CRS.from_cf(attrs)
    except (pyproj.exceptions.CRSError, KeyError, ValueError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.200}"
        raise WxError(
            f"its `grid_mapping` defines no projection ({cause}). Correct it, or set `grid` on its "
            "source to a file with latitudes and longitudes"
        ) from error
    horizontal: Any = crs.sub_crs_list[0] if crs.is_compound else crs
    if horizontal.is_bound:
        horizontal = horizontal.source_crs
    if not (horizontal.is_projected or horizontal.is_geographic):
        raise WxError("its `grid_mapping` does not say where on the Earth it lies. Correct it")
    return horizontal


def _scale_to(crs: Any, attrs: Mapping[str, Any], units: str) -> float:
    """The factor from the file's units of x and y to those of its reference system."""
    own_unit = float(crs.axis_info[0].unit_conversion_factor)  # In metres or in radians.
    has_own_units = not attrs.keys().isdisjoint((*_WKT_KEYS, *_OTHER_DEFINITIONS))
    if not units and (has_own_units or crs.is_geographic):
        return 1.0
    if crs.is_geographic:
        if units.lower().startswith("deg"):
            return float(_DEGREE / own_unit)
    elif units.lower() in _METRES:
        return _METRES[units.lower()] / own_unit
    elif units.lower().startswith("rad") and "perspective_point_height" in attrs:
        return _number(attrs, "perspective_point_height") / own_unit  # A satellite's scan angles.
    wanted = "'degrees'" if crs.is_geographic else "'m' or 'km'"
    raise WxError(
        f"its x and y have the units {units!r}, where its `grid_mapping` needs {wanted}. "
        "Correct them"
    )


def _unproject(crs: Any, y: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Degrees north, and east of Greenwich, whichever units and meridian the datum has."""
    import pyproj

    geographic = crs.source_crs or crs
    lon, lat = pyproj.Transformer.from_crs(crs, geographic, always_xy=True).transform(x, y)
    to_degrees = geographic.axis_info[0].unit_conversion_factor / _DEGREE
    meridian = geographic.prime_meridian
    meridian_lon = meridian.longitude * meridian.unit_conversion_factor / _DEGREE
    return lat * to_degrees, lon * to_degrees + meridian_lon
