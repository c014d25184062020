"""Telling what each coordinate of a file is, and finding the coordinates of a variable.

The types are "time", "lead" (the forecast period), "level", "lat", "lon", "rotated lat",
"rotated lon", "member" (of an ensemble), "expver" (ERA5's final or preliminary data) and "channel"
(an axis along which one array holds several variables).
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.packing import attribute_text

# For each unit of pressure, in lower case, the factor that gives hPa.
PRESSURE_UNITS = {"pa": 0.01, "hpa": 1.0, "millibar": 1.0, "millibars": 1.0, "mbar": 1.0, "mb": 1.0}

_TYPE_OF_STANDARD_NAME = {
    "latitude": "lat",
    "longitude": "lon",
    "grid_latitude": "rotated lat",
    "grid_longitude": "rotated lon",
    "time": "time",
    "forecast_period": "lead",
    "realization": "member",
    "air_pressure": "level",
    "model_level_number": "level",
}
_USUAL_NAMES = {
    "time": r"(valid_|x|initial_|forecast_reference_)?time(s|step|_counter|\d*)|dates?",
    "lead": r"step|prediction_timedelta|lead_?time|forecast_(period|hour|time\d+)",
    "lat": r"(x|nav_)?lat(itude)?s?(_[uvm]|_rho)?",
    "lon": r"(x|nav_)?lon(g|gitude)?s?(_[uvm]|_rho)?",
    "level": r"p?lev(el)?s?|(pressure|model)_level|isobaric\w*|hybrid|height|depth\w*|theta"
    r"|(bottom_top|soil_layers)(_stag)?",
    "member": r"number|member(_id)?|realization|ens(emble)?(_member)?",
    "expver": r"expver",
    "channel": r"channels?|variables?",
}
# The standard names, and the usual names, of the two axes of a rotated or projected grid.
_MAP_AXES = {
    "x": r"projection_x_\w+|grid_longitude|[nr]?x[c\d]?|n?i|rlon|easting|west_east\w*|xi_\w+",
    "y": r"projection_y_\w+|grid_latitude|[nr]?y[c\d]?|n?j|rlat|northing|south_north\w*|eta_\w+",
}


class Group:
    """A group of a file: the arrays that its variables can see, each with its coordinate type."""

    def __init__(
        self, arrays: Mapping[str, Array], options: ReadOptions, file_attrs: Mapping[str, Any]
    ) -> None:
        self.arrays = arrays
        self._file_attrs = file_attrs
        self.options = options
        # For each type, the name that the source's option `axes` gives.
        self.configured_axes: dict[str, str] = options.axes.non_defaults() if options.axes else {}
        self.types = {name: self._identify(name, array) for name, array in arrays.items()}
        # Decoded grids and times, which many variables share.
        self.decoded: dict[object, Any] = {}

    def attribute(self, name: str) -> str:
        """A global attribute of the file as stripped text, which is empty if the file lacks it."""
        return attribute_text(self._file_attrs.get(name, ""))

    def dimension_coordinate(self, axis: str) -> Array | None:
        """The array that labels an axis: it has the axis's name, and lies along it alone."""
        array = self.arrays.get(axis)
        if array is not None and array.axes == (axis,):
            return array
        return None

    def axis_type(self, axis: str) -> str | None:
        """The type of an axis: that of its coordinate, or without one, what its name suggests."""
        if self.dimension_coordinate(axis) is not None:
            return self.types[axis]
        return self._identify(axis, None)

    def map_axis(self, axis: str) -> str | None:
        """Whether an axis is the "x" or the "y" of a map, by its coordinate or else by its name."""
        coordinate = self.dimension_coordinate(axis)
        clues = [coordinate.text("standard_name"), coordinate.text("axis")] if coordinate else []
        for clue in (*clues, axis):
            for letter, pattern in _MAP_AXES.items():
                if re.fullmatch(pattern, clue.lower()):
                    return letter
        return None

    def is_data(self, name: str) -> bool:
        """Whether an array may be a data variable: it is no coordinate, bounds or scalar."""
        if self.types[name] in ("lat", "lon", "time") or name in self._bounds_names:
            return False
        axes = self.arrays[name].axes
        return bool(axes) and axes != (name,)

    @cached_property
    def _bounds_names(self) -> set[str]:
        return {array.text("bounds") for array in self.arrays.values()}

    def _identify(self, name: str, array: Array | None) -> str | None:
        """A coordinate's type by the source's `axes`, else by CF attributes, else by its name."""
        for coordinate_type, configured_name in self.configured_axes.items():
            if configured_name == name:
                return coordinate_type
        if array is None:
            return _type_by_name(name)
        recognized = _type_by_attributes(array) or _type_by_name(name)
        if recognized is None and array.is_text:
            return "channel"
        return recognized


@dataclass(frozen=True)
class Variable:
    """A data variable, with the group in which its coordinates are looked for."""

    name: str
    group: Group

    @property
    def array(self) -> Array:
        """The variable's own array."""
        return self.group.arrays[self.name]

    def coordinates(self, coordinate_type: str) -> dict[str, Array]:
        """The coordinates of a type that lie along this variable's axes, or are scalars.

        Those that it names, as a dimension or in its attribute `coordinates`, come first.
        """
        dims = set(self.array.dims)
        named = dims.union(self.array.text("coordinates").split())
        candidates = [name for name, kind in self.group.types.items() if kind == coordinate_type]
        candidates.sort(key=lambda name: name not in named)
        coordinates = {}
        for name in candidates:
            array = self.group.arrays[name]
            if name != self.name and dims.issuperset(array.axes):
                coordinates[name] = array
        return coordinates

    def axis(self, coordinate_type: str) -> str | None:
        """The name of this variable's first axis of a type, if it has one."""
        for dim in self.array.dims:
            if self.group.axis_type(dim) == coordinate_type:
                return dim
        return None


def _type_by_attributes(array: Array) -> str | None:
    units = array.text("units").lower().replace("degrees", "degree")
    if " since " in units or array.dtype.kind == "M":
        return "time"
    standard_name = array.text("standard_name")
    if standard_name in _TYPE_OF_STANDARD_NAME:
        return _TYPE_OF_STANDARD_NAME[standard_name]
    if re.fullmatch(r"degree[_ ]?(north|n)", units):
        return "lat"
    if re.fullmatch(r"degree[_ ]?(east|e)", units):
        return "lon"
    if units in PRESSURE_UNITS or array.text("axis") == "Z" or "positive" in array.attrs:
        return "level"
    return None


def _type_by_name(name: str) -> str | None:
    for coordinate_type, pattern in _USUAL_NAMES.items():
        if re.fullmatch(pattern, name.lower()):
            return coordinate_type
    return None
