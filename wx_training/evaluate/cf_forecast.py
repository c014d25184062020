"""Laying out forecasts by the CF conventions: a variable for each quantity, with a level axis."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.channels import TRUE_RIM, variable_and_level
from wx_catalog.times import UNITS, TimeAxis
from wx_training.model.description import ModelDescription

# A channel's name does not say what its level is. ERA5's pressure levels are taken for pressures.
_PRESSURES = {1, 2, 3, 5, 7, 10, 20, 30, 50, 70, *range(100, 1001, 25)}
_HIGHEST_MODEL_LEVEL = 137
_PRESSURE = {"standard_name": "air_pressure", "units": "hPa", "positive": "down", "axis": "Z"}
_COORDINATES = (
    *("time", "prediction_timedelta", "forecast_reference_time", "forecast_period", "member"),
    *("level", "other_level", "lat", "lon", "x", "y", "point", TRUE_RIM),
)


class _LevelAxis(NamedTuple):
    name: str
    levels: list[float]
    attrs: dict[str, str]


def from_one_start(
    model: ModelDescription, values: NDArray[np.float32], start: int, valid: TimeAxis
) -> xr.Dataset:
    """Lay out `values` (member, time, channel, lat, lon) along their valid times."""
    time_attrs = {"units": UNITS, "calendar": valid.calendar}
    start_attrs = {"standard_name": "forecast_reference_time", **time_attrs}
    lead_attrs = {"standard_name": "forecast_period", "units": "hours"}
    coords = {
        "time": ("time", valid.seconds, {"standard_name": "time", **time_attrs}),
        "forecast_reference_time": ((), start, start_attrs),
        "forecast_period": ("time", (valid.seconds - start) / 3600, lead_attrs),
    }
    return _as_dataset(model, values, ("member", "time"), coords)


def from_many_starts(
    model: ModelDescription, values: NDArray[np.float32], starts: TimeAxis
) -> xr.Dataset:
    """Lay out `values` (start, member, lead, channel, lat, lon) as WeatherBench 2 does."""
    start_attrs = {"standard_name": "forecast_reference_time", "units": UNITS}
    lead_attrs = {"standard_name": "forecast_period", "units": "hours"}
    hours = model.step.length * np.arange(1, values.shape[2] + 1) / 3600
    coords = {
        "time": ("time", starts.seconds, start_attrs | {"calendar": starts.calendar}),
        "prediction_timedelta": ("prediction_timedelta", hours, lead_attrs),
    }
    return _as_dataset(model, values, ("time", "member", "prediction_timedelta"), coords)


def _as_dataset(
    model: ModelDescription,
    values: NDArray[np.float32],
    outer_dims: tuple[str, ...],
    coords: dict[str, Any],
) -> xr.Dataset:
    grid = model.grid
    units = dict(zip(model.channels, model.units, strict=True))
    fields = dict(zip(model.predicted, np.moveaxis(values, -3, 0), strict=True))
    on_levels = _variables_on_levels(model.predicted, units)
    axes = _level_axes(on_levels)
    members = np.arange(values.shape[outer_dims.index("member")])
    coords = (
        coords | grid.coords | {"member": ("member", members, {"standard_name": "realization"})}
    )

    variables: dict[str, Any] = {}
    for channel in model.predicted:
        variable, _ = variable_and_level(channel)
        dims, attrs = outer_dims, {"units": units[channel]} if units[channel] else {}
        if channel not in on_levels.get(variable, {}).values():
            variable, field = channel, fields[channel]
        elif channel == next(iter(on_levels[variable].values())):
            axis = axes[variable]
            coords[axis.name] = (axis.name, axis.levels, axis.attrs)
            blank = np.full_like(fields[channel], np.nan)
            layers = [fields.get(on_levels[variable].get(at, ""), blank) for at in axis.levels]
            dims, field = (*dims, axis.name), np.stack(layers, axis=-3)
        else:
            continue
        name = name_in_file(variable, variables)
        variables[name] = (
            (*dims, *grid.dims),
            grid.as_fields(field),
            attrs | {"long_name": variable},
        )
    if not model.interior.all():
        meaning = {"long_name": "1 where the model was given the true values", "units": "1"}
        variables[TRUE_RIM] = grid.dims, grid.as_fields(~model.interior).astype(np.int8), meaning
    attrs = {
        "Conventions": "CF-1.10",
        "source": f"wx forecast by weights {model.params_hash}",
        "training_dataset_version": model.dataset_version,
    }
    forecast = xr.Dataset(variables, coords, attrs)
    return forecast if model.members > 1 else forecast.isel(member=0, drop=True)


def name_in_file(variable: str, taken: Collection[str] = ()) -> str:
    """Return a variable's name as NetCDF can hold it, which takes a slash for a group."""
    name = variable.replace("/", "_")
    while name in _COORDINATES or name in taken:
        name += "_"
    return name


def _variables_on_levels(channels: list[str], units: dict[str, str]) -> dict[str, dict[float, str]]:
    """The channels by variable and level, where reading those gives the same names and units."""
    by_variable: dict[str, dict[float, str]] = defaultdict(dict)
    for channel in channels:
        variable, level = variable_and_level(channel)
        if level is not None and channel == f"{variable}_{level:g}" and variable not in channels:
            by_variable[variable][level] = channel
    return {
        variable: by_level
        for variable, by_level in by_variable.items()
        if len({units[channel] for channel in by_level.values()}) == 1
    }


def _level_axes(on_levels: dict[str, dict[float, str]]) -> dict[str, _LevelAxis]:
    """Each variable's axis. Those on pressures share one, and so do all the others."""
    on_pressures = {
        variable
        for variable, levels in on_levels.items()
        if _PRESSURES.issuperset(levels) and max(levels) > _HIGHEST_MODEL_LEVEL
    }
    others = on_levels.keys() - on_pressures
    axes: dict[str, _LevelAxis] = {}
    for variables, name, attrs in (
        (on_pressures, "level", _PRESSURE),
        (others, "other_level" if on_pressures else "level", {"axis": "Z"}),
    ):
        levels = sorted({level for variable in variables for level in on_levels[variable]})
        axes |= dict.fromkeys(variables, _LevelAxis(name, levels, attrs))
    return axes
