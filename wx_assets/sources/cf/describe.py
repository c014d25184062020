"""Describing a NetCDF file or a Zarr store: each gridded variable becomes a `Piece`."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.cf.findings import FileFindings
from wx_assets.sources.cf.fixed_axes import find_fixed_axes
from wx_assets.sources.cf.forecast_steps import along_members, forecast_steps
from wx_assets.sources.cf.levels import channels_and_levels
from wx_assets.sources.cf.point_grids import check_times_are_shared
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.cf.time_steps import describe_time_steps, find_expver_axis
from wx_assets.sources.cf.unmatched import unmatched_options
from wx_assets.sources.cf.valid_range import RANGE_ATTRIBUTES
from wx_assets.sources.cf.valid_times import TimeCoordinate, find_valid_times
from wx_assets.sources.cf.vectors import find_along_grid, find_unmarked_winds
from wx_assets.sources.model.coordinates import FileGrid, HorizontalCoordinates
from wx_assets.sources.model.found import ChangedError, UnreadableError
from wx_assets.sources.model.protocol import Contents, Piece, Unmatched
from wx_catalog.errors import SettingNeededError, WxError, listing

Groups = Mapping[str, Mapping[str, Array]]  # The arrays of each group by its path. The root is "".

# The read options that have an effect here.
OPTIONS = {
    "axes",
    "channel_names",
    "fill_value",
    "grid",
    "group",
    "lat",
    "lead_hours",
    "lon",
    "member",
    "select",
    "start",
    "step_hours",
    "time_stamp",
    "time_units",
    "valid_range",
}
_MESH_LEVELS = re.compile(r"n(Vert|Soil|Iso)Levels\w*|nz1?")  # Of MPAS and FESOM.


def describe(
    groups: Groups,
    options: ReadOptions,
    kind: str,
    *,
    probe: bool,
    attrs: Mapping[str, Any] | None = None,
    finish: Callable[[Piece], Piece] = lambda piece: piece,
) -> Contents:
    """Describe the variables in a file's groups. `kind` is the name of its format.

    A variable that wx cannot take is listed with the reason, as the dataset may not want it. With
    `probe`, values are read to tell which time steps are preliminary, or only padding. `finish`
    adds to each piece what only the format knows, or raises to refuse it. `attrs` are the
    file's global attributes.
    """
    variables = _data_variables(groups, options, attrs or {})
    if not variables and "lat" in Group(groups[""], options, {}).types.values():
        raise SettingNeededError(
            "holds no variables, only coordinates. Set `grid` on its source to it, or move it out."
        )
    if not variables:
        raise WxError("holds no variables. Check `group`, or move it out of the source.")
    name_counts = Counter(variable.name for variable in variables.values())
    findings = FileFindings()
    for path, variable in variables.items():
        name = path if name_counts[variable.name] > 1 else variable.name
        grid = findings.add_variable(name, variable)
        if grid is None:
            continue
        try:
            findings.pieces.append(finish(_piece(name, path, variable, grid, probe=probe)))
        except (ChangedError, UnreadableError):  # Of the grid file, and no fact about this one.
            raise
        except WxError as error:
            findings.add_error(name, error)
    unmatched = unmatched_options(variables.values(), options)
    unmatched |= unmatched_valid_range([variable.array for variable in variables.values()], options)
    return findings.contents(kind).with_unmatched(unmatched)


def unmatched_valid_range(arrays: list[Array], options: ReadOptions) -> Unmatched:
    """The option `valid_range`, if it is set but no array has a range."""
    has_range = any(key in array.attrs for array in arrays for key in RANGE_ATTRIBUTES)
    if options.valid_range is None or has_range:
        return {}
    return {"valid_range": "No variable has a valid range. Remove it."}


def _data_variables(
    groups: Groups, options: ReadOptions, attrs: Mapping[str, Any]
) -> dict[str, Variable]:
    """The data variables by their paths: of the group that the option `group` names, or of all."""
    group_paths = list(groups)
    if options.group is not None:
        chosen = options.group.strip("/")
        if chosen not in groups:
            raise SettingNeededError(
                f"has no group {chosen!r}. Set `group` to one of {listing(map(repr, groups))}."
            )
        group_paths = [chosen]
    variables = {}
    for group_path in group_paths:
        group = Group(_visible_arrays(groups, group_path), options, attrs)
        for name in groups[group_path]:
            if group.is_data(name):
                path = f"{group_path}/{name}".lstrip("/")
                variables[path] = Variable(name, group)
    return variables


def _visible_arrays(groups: Groups, group_path: str) -> dict[str, Array]:
    """A group's arrays, and those of the groups above it. The nearest of one name counts."""
    arrays: dict[str, Array] = {}
    for path in sorted(groups):
        if path == "" or f"{group_path}/".startswith(f"{path}/"):
            arrays.update(groups[path])
    return arrays


def _piece(name: str, path: str, variable: Variable, grid: FileGrid, *, probe: bool) -> Piece:
    array = variable.array
    horizontal = grid.read()
    if horizontal.points is not None:
        check_times_are_shared(variable, horizontal.x)
    valid_times = find_valid_times(variable, horizontal)
    as_forecasts = variable.group.options.as_forecasts
    if as_forecasts and valid_times is not None:
        valid_times = along_members(variable, valid_times)
    if array.dtype.kind not in "fiub":
        raise WxError(f"its values are {array.dtype}, not numbers")
    slicing = _assign_axes(path, variable, horizontal, valid_times)
    channels, levels = channels_and_levels(name, variable, slicing.channel)
    time_fields: dict[str, Any] = {"times": None}
    if valid_times is not None:
        time_fields = describe_time_steps(variable, valid_times, slicing, probe=probe)
        if as_forecasts:
            steps = time_fields["steps"]
            time_fields["forecasts"] = forecast_steps(variable, valid_times, slicing, steps)
    decoder = array.decoder(variable.group.options.fill_value)
    corrections = [*decoder.corrections(), *time_fields.pop("corrections", ())]
    own_variables = channels if levels is None and channels != [name] else []
    return Piece(
        name=name,
        channels=channels,
        units=[array.text("units")] * len(channels),
        lat=horizontal.lat,
        lon=horizontal.lon,
        points=horizontal.points,
        along_grid=find_along_grid(variable, grid, horizontal),
        channels_along_grid=find_unmarked_winds(variable, horizontal, own_variables),
        address=slicing.address(),
        levels=levels,
        chunks=slicing.chunks(array),
        compressed=array.compressed,
        decodes_unlocked=array.decodes_unlocked,
        precision=decoder.packing.precision,
        corrections=corrections,
        **time_fields,
    )


def _channel_axis(variable: Variable, horizontal: HorizontalCoordinates) -> str | None:
    """The axis of variables or of levels. Stations' names make theirs look like the former."""
    if horizontal.points is None:
        return variable.axis("channel") or variable.axis("level")
    dims = [dim for dim in variable.array.dims if dim != horizontal.x]
    for axis_type in ("channel", "level"):
        for dim in dims:
            if variable.group.axis_type(dim) == axis_type:
                return dim
    return next(filter(_MESH_LEVELS.fullmatch, dims), None)


def _assign_axes(
    path: str,
    variable: Variable,
    horizontal: HorizontalCoordinates,
    valid_times: TimeCoordinate | None,
) -> Slicing:
    """Settle what each axis is for. One that an option chooses from gives no times or channels."""
    channel_axis = _channel_axis(variable, horizontal)
    time_dims = valid_times.dims if valid_times else ()
    time_axes = [dim for dim in variable.array.dims if dim in time_dims]
    expver_axis = find_expver_axis(variable)
    explained = {horizontal.y, horizontal.x, channel_axis, *time_axes, *expver_axis}
    fixed = find_fixed_axes(variable, explained, map_axes=(horizontal.y, horizontal.x))
    return Slicing(
        path=path,
        y=horizontal.y,
        x=horizontal.x,
        time=[axis for axis in time_axes if axis not in fixed],
        channel=None if channel_axis in fixed else channel_axis,
        fixed=fixed,
        versions=expver_axis,
    )
