"""Telling what an axis is: by the source's settings, by CF attributes, then by usual names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array

PRESSURE_UNITS = {"pa": 0.01} | dict.fromkeys(("hpa", "millibar", "millibars", "mbar", "mb"), 1.0)
_STANDARD_NAMES = {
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
    "version": r"expver",
    "channel": r"channels?|variables?",
}


def role_of(name: str, array: Array | None, given: Mapping[str, str]) -> str | None:
    if chosen := [role for role, axis in given.items() if axis == name]:
        return chosen[0]
    if array is not None:
        units = array.text("units").lower().replace("degrees", "degree")
        if " since " in units or array.dtype.kind == "M":
            return "time"
        if role := _STANDARD_NAMES.get(array.text("standard_name")):
            return role
        if re.fullmatch(r"degree[_ ]?(north|n|east|e)", units):
            return "lat" if units.endswith(("north", "n")) else "lon"
        if units in PRESSURE_UNITS or array.text("axis") == "Z" or "positive" in array.attrs:
            return "level"
    matches = (role for role, usual in _USUAL_NAMES.items() if re.fullmatch(usual, name.lower()))
    return next(matches, "channel" if array is not None and array.is_text else None)


class Group:
    """The arrays that a variable can see, each with its role."""

    def __init__(self, arrays: Mapping[str, Array], options: ReadOptions) -> None:
        self.arrays, self.options = arrays, options
        self.given: dict[str, str] = (
            options.axes.model_dump(exclude_none=True) if options.axes else {}
        )
        self.roles = {name: role_of(name, array, self.given) for name, array in arrays.items()}
        self.memo: dict[object, object] = {}  # What its variables share, such as a grid.

    def role(self, axis: str) -> str | None:
        array = self.arrays.get(axis)
        if array is not None and array.axes == (axis,):
            return self.roles[axis]
        return role_of(axis, None, self.given)

    def is_data(self, name: str) -> bool:
        array = self.arrays[name]
        is_other = self.roles[name] in ("lat", "lon", "time") or name in self._bounds
        return not is_other and bool(array.axes) and array.axes != (name,)

    @cached_property
    def _bounds(self) -> set[str]:
        return {array.text("bounds") for array in self.arrays.values()}


@dataclass(frozen=True)
class Variable:
    name: str
    group: Group

    @property
    def array(self) -> Array:
        return self.group.arrays[self.name]

    def coordinates(self, role: str) -> dict[str, Array]:
        """The arrays in a role that lie along this variable's axes, those that it names first."""
        named, dims = [*self.array.dims, *self.array.text("coordinates").split()], self.array.dims
        found = (name for name, own in self.group.roles.items() if own == role)
        return {
            name: self.group.arrays[name]
            for name in sorted(found, key=lambda name: name not in named)
            if name != self.name and set(self.group.arrays[name].axes) <= set(dims)
        }

    def axis(self, role: str) -> str | None:
        return next((dim for dim in self.array.dims if self.group.role(dim) == role), None)

    def along(self, axis: str) -> Array | None:
        array = self.group.arrays.get(axis)
        return array if array is not None and array.axes == (axis,) else None
