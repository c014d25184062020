"""Finding axes by the CF conventions, then by their usual names, and decoding time."""

from collections.abc import Mapping
from typing import Any

import cftime
import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.times import GREGORIAN, UNITS
from wx_training.errors import WxError

_CALENDARS = {
    "standard": GREGORIAN,
    "gregorian": GREGORIAN,
    "365_day": "noleap",
    "366_day": "all_leap",
}
_PRESSURE_UNITS = {"hpa", "pa", "millibar", "millibars", "mbar", "mb"}
_USUAL_NAMES = {
    "time": {"time", "valid_time"},
    "lat": {"lat", "latitude"},
    "lon": {"lon", "longitude"},
    "level": {"level", "lev", "plev", "pressure_level", "isobaricinhpa", "height", "depth"},
}


def axis_role(name: str, attrs: Mapping[Any, Any]) -> str | None:
    """One of time, lat, lon and level, or None for any other axis."""
    units = str(attrs.get("units", "")).lower().replace("degrees", "degree")
    standard_name = attrs.get("standard_name")
    if " since " in units:
        return "time"
    if units in ("degree_north", "degree_n", "degreen") or standard_name == "latitude":
        return "lat"
    if units in ("degree_east", "degree_e", "degreee") or standard_name == "longitude":
        return "lon"
    if units in _PRESSURE_UNITS or attrs.get("axis") == "Z" or "positive" in attrs:
        return "level"
    if standard_name in ("grid_latitude", "grid_longitude"):
        return None
    return next((role for role, names in _USUAL_NAMES.items() if name.lower() in names), None)


def decode_time(name: str, values: NDArray[Any], attrs: Mapping[Any, Any]) -> tuple[list[int], str]:
    """Whole seconds since 1970, and the calendar's one name."""
    units, calendar = str(attrs.get("units", "")), str(attrs.get("calendar", "standard")).lower()
    if " since " not in units:
        raise WxError(f"its axis {name!r} has no units such as 'hours since 1900-01-01'")
    if not np.isfinite(values).all():
        raise WxError(f"its axis {name!r} has missing times")
    if units.startswith("nanoseconds"):  # xarray writes these; cftime stops at microseconds.
        values, units = values // 1000, units.replace("nano", "micro", 1)
    try:
        dates = cftime.num2date(values, units, calendar)
        seconds = cftime.date2num(dates, UNITS, calendar) if len(values) else []
    except (ValueError, OverflowError) as error:
        raise WxError(f"its axis {name!r} cannot be decoded from {units!r} ({error})") from error
    return np.rint(seconds).astype(np.int64).tolist(), _CALENDARS.get(calendar, calendar)
