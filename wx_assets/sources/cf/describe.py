"""Describing a NetCDF file or a Zarr store: each gridded variable becomes a `Piece`."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.coordinate_types import Group, Variable
from wx_assets.sources.cf.fixed_axes import OtherChoiceError, find_fixed_axes
from wx_assets.sources.cf.horizontal import HorizontalCoordinates, find_horizontal_coordinates
from wx_assets.sources.cf.levels import channels_and_levels
from wx_assets.sources.cf.slicing import Slicing
from wx_assets.sources.cf.time_steps import describe_time_steps, find_expver_axis
from wx_assets.sources.cf.unmatched import unmatched_options
from wx_assets.sources.cf.valid_range import RANGE_ATTRIBUTES
from wx_assets.sources.cf.valid_times import TimeCoordinate, find_valid_times
from wx_assets.sources.cf.vectors import find_along_grid
from wx_assets.sources.model.protocol import Contents, Piece, Unmatched
from wx_catalog.errors import SettingNeededError, WxError, listing

Groups = Mapping[str, Mapping[str, Array]]  # The arrays of each group by its path. The root is "".

# The read options that have an effect here.
OPTIONS = {
    "axes",
    "channel_names",
    "fill_value",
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


def describe(
    groups: Groups,
    options: ReadOptions,
    kind: str,
    *,
    probe: bool,
    finish: Callable[[Piece], Piece] = lambda piece: piece,
) -> Contents:
    """Describe the variables in a file's groups. `kind` is the name of its format.

    A variable that wx cannot take is listed with the reason, as the dataset may not want it. With
    `probe`, values are read to tell which time steps are preliminary, or only padding. `finish`
    adds to each piece what only the format knows, or raises to refuse it.
    """
    variables = _data_variables(groups, options)
    if not variables:
        raise WxError("holds no variables. Check `group`, or move it out of the source.")
    name_counts = Counter(variable.name for variable in variables.values())
    pieces = []
    refused = {}
    need_a_setting = []
    without_grid = {}
    maps_without_grid = []
    notes = set()
    for path, variable in variables.items():
        name = path if name_counts[variable.name] > 1 else variable.name
        try:
            horizontal = find_horizontal_coordinates(variable)
            if horizontal is None:
                without_grid[name] = _no_grid_message(variable)
                if _looks_like_a_map(variable):
                    maps_without_grid.append(name)
            else:
                pieces.append(finish(_piece(name, path, variable, horizontal, probe=probe)))
        except OtherChoiceError as error:
            notes.add(str(error))
        except SettingNeededError as error:
            refused[name] = str(error)
            need_a_setting.append(name)
        except WxError as error:
            refused[name] = str(error)
    # Variables that are not on a map are only worth a word if the file has nothing else.
    if not (pieces or refused or notes):
        refused = without_grid
        need_a_setting = list(without_grid)
    unmatched = unmatched_options(variables.values(), options)
    unmatched |= unmatched_valid_range([variable.array for variable in variables.values()], options)
    return Contents(
        pieces=pieces,
        refused=refused,
        need_a_setting=need_a_setting,
        notes=sorted(notes),
        format=kind,
        unmatched=unmatched,
        without_grid=maps_without_grid,
    )


def unmatched_valid_range(arrays: list[Array], options: ReadOptions) -> Unmatched:
    """The option `valid_range`, if it is set but no array has a range."""
    has_range = any(key in array.attrs for array in arrays for key in RANGE_ATTRIBUTES)
    if options.valid_range is None or has_range:
        return {}
    return {"valid_range": "No variable has a valid range. Remove it."}


def _data_variables(groups: Groups, options: ReadOptions) -> dict[str, Variable]:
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
        group = Group(_visible_arrays(groups, group_path), options)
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


def _looks_like_a_map(variable: Variable) -> bool:
    """Whether a variable has two axes that may be rows and columns, as a staggered wind has."""
    map_axes = [
        axis
        for axis, size in variable.array.sizes.items()
        if size > 2 and variable.group.axis_type(axis) in (None, "lat", "lon")  # Bounds have 2.
    ]
    return len(map_axes) >= 2 and not variable.array.is_text


def _no_grid_message(variable: Variable) -> str:
    return (
        f"its axes {listing(variable.array.dims)} have no latitudes and longitudes. "
        "Set `axes`, `lat` and `lon` on its source, or for yearly HDF5 `h5_path`"
    )


def _piece(
    name: str, path: str, variable: Variable, horizontal: HorizontalCoordinates, *, probe: bool
) -> Piece:
    array = variable.array
    valid_times = find_valid_times(variable, horizontal)
    if array.dtype.kind not in "fiub":
        raise WxError(f"its values are {array.dtype}, not numbers")
    slicing = _assign_axes(path, variable, horizontal, valid_times)
    channels, levels = channels_and_levels(name, variable, slicing.channel)
    time_fields: dict[str, Any] = {"times": None}
    if valid_times is not None:
        time_fields = describe_time_steps(variable, valid_times, slicing, probe=probe)
    decoder = array.decoder(variable.group.options.fill_value)
    corrections = [*decoder.corrections(), *time_fields.pop("corrections", ())]
    return Piece(
        name=name,
        channels=channels,
        units=[array.text("units")] * len(channels),
        lat=horizontal.lat,
        lon=horizontal.lon,
        along_grid=find_along_grid(variable, horizontal),
        address=slicing.address(),
        levels=levels,
        chunks=slicing.chunks(array),
        compressed=array.compressed,
        precision=decoder.packing.precision,
        corrections=corrections,
        **time_fields,
    )


def _assign_axes(
    path: str,
    variable: Variable,
    horizontal: HorizontalCoordinates,
    valid_times: TimeCoordinate | None,
) -> Slicing:
    """Settle what each axis is for. One that an option chooses from gives no times or channels."""
    channel_axis = variable.axis("channel") or variable.axis("level")
    time_dims = valid_times.dims if valid_times else ()
    time_axes = [dim for dim in variable.array.dims if dim in time_dims]
    expver_axis = find_expver_axis(variable)
    explained = {horizontal.y, horizontal.x, channel_axis, *time_axes, *expver_axis}
    fixed = find_fixed_axes(variable, explained)
    return Slicing(
        path=path,
        y=horizontal.y,
        x=horizontal.x,
        time=[axis for axis in time_axes if axis not in fixed],
        channel=None if channel_axis in fixed else channel_axis,
        fixed=fixed,
        versions=expver_axis,
    )
