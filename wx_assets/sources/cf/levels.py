"""Naming a variable's channels: one for each vertical level, such as `z_500`, or for each label."""

import re

import numpy as np

from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import PRESSURE_UNITS, Variable
from wx_assets.sources.model.limits import MAX_CHANNELS, check_count
from wx_assets.sources.model.protocol import level_names
from wx_catalog.errors import SettingNeededError


def channels_and_levels(
    name: str, variable: Variable, axis: str | None
) -> tuple[list[str], list[float] | None]:
    """The names of a variable's channels along `axis`, and their levels if they have any.

    `name` is what the variable's piece is called. Without an axis there is one channel.
    """
    if axis is None:
        scalar_level = _scalar_level(variable)
        return level_names(name, scalar_level), scalar_level
    count = variable.array.sizes[axis]
    check_count("channels", (count,), MAX_CHANNELS)
    coordinate = variable.group.dimension_coordinate(axis)
    if variable.group.axis_type(axis) == "channel":
        return _channel_labels(variable, coordinate, count), None

    levels: list[float] = list(range(count))
    if coordinate is not None and not coordinate.is_text:
        levels = _level_values(coordinate)
    is_in_metres = coordinate is not None and coordinate.text("units") == "m"
    is_height = is_in_metres or axis.lower().startswith("height")
    if is_height and levels in ([2], [10]):  # As CDO and NCEP write t2m and u10.
        return [name], None
    return level_names(name, levels), levels


def _channel_labels(variable: Variable, coordinate: Array | None, count: int) -> list[str]:
    """The names along an axis of variables: the option `channel_names`, or else the file's."""
    labels = variable.group.options.channel_names
    if not labels and coordinate is not None:
        labels = coordinate.values.tolist()
    if not labels or len(labels) != count:
        raise SettingNeededError(
            f"its {count} channels need a name each. Set `channel_names` on its source"
        )
    return [str(label) for label in labels]


def _scalar_level(variable: Variable) -> list[float] | None:
    """The level of a file with one pressure or model level, which has it as a scalar coordinate."""
    grib_level_type = variable.array.text("GRIB_typeOfLevel")
    if grib_level_type and not grib_level_type.startswith(("isobaric", "hybrid")):
        return None
    named_coordinates = variable.array.text("coordinates").split()
    for name, coordinate in variable.coordinates("level").items():
        if name not in named_coordinates or coordinate.dims or coordinate.is_text:
            continue
        is_pressure = coordinate.text("units").lower() in PRESSURE_UNITS
        if not is_pressure and not re.search("lev|hybrid", name):
            continue
        # Cutting a dataset to one level leaves that level on its other variables too: on static
        # fields, and on those whose names already say where they are, such as t2m, u10 or z500.
        levels = _level_values(coordinate)
        name_has_level = re.search(rf"\d+m|[uv]10|{levels[0]:g}", variable.name)
        if name_has_level or not variable.coordinates("time"):
            return None
        return levels
    return None


def _level_values(coordinate: Array) -> list[float]:
    """The levels to six digits, with pressure in hPa."""
    factor = PRESSURE_UNITS.get(coordinate.text("units").lower(), 1)
    return [float(f"{level * factor:g}") for level in np.ravel(coordinate.values).tolist()]
