"""Finding the options of a source that have no effect on a NetCDF file or a Zarr store.

That is no fault of one file, as another may be what they are for. See `Contents.unmatched`.
"""

from collections.abc import Collection
from contextlib import suppress

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.coordinate_types import Variable
from wx_assets.sources.cf.horizontal import find_in_grid_file
from wx_assets.sources.cf.valid_times import find_forecast_period, implied_forecast_period
from wx_assets.sources.model.coordinates import misfit_advice
from wx_assets.sources.model.protocol import NO_MEMBERS, Unmatched
from wx_catalog.errors import WxError, suggestion


def unmatched_options(variables: Collection[Variable], options: ReadOptions) -> Unmatched:
    """The options, and entries of `select` and `axes`, that concern none of these variables."""
    unmatched = _unmatched_axes(variables, options)
    if options.member is not None and not any(map(_has_members, variables)):
        unmatched["member"] = NO_MEMBERS
    if options.grid_file is not None and not any(map(find_in_grid_file, variables)):
        unmatched["grid"] = f"No variable fits it. {misfit_advice(options.grid_file)}."
    if options.lead_hours is not None and not any(map(_has_lead_times, variables)):
        unmatched["lead_hours"] = (
            "No variable has lead times. Name their axis in `axes: {lead: ...}`, or remove it."
        )
    if options.channel_names and not any(variable.axis("channel") for variable in variables):
        unmatched["channel_names"] = (
            "No variable has an axis of channels. Set `axes: {channel: ...}`, or use `rename`."
        )
    if options.start is not None and not any(variable.axis("time") for variable in variables):
        unmatched["start"] = "No variable has a time axis. Name it in `axes: {time: ...}`."
    if options.step_hours is not None and options.start is None:
        unmatched["step_hours"] = "Set `start` beside it, or `step` on the dataset to thin times."
    if options.time_units is not None and not any(map(_counts_time_in_units, variables)):
        unmatched["time_units"] = (
            "No times are numbers to convert, or `start` comes first. Remove it."
        )
    return unmatched


def _unmatched_axes(variables: Collection[Variable], options: ReadOptions) -> Unmatched:
    if not options.select and not options.axes:
        return {}
    dims: set[str] = set()
    arrays: set[str] = set()
    member_axes = set()
    for variable in variables:
        dims.update(variable.array.dims)
        arrays.update(variable.group.arrays)
        member_axes.add(variable.axis("member"))
    unmatched = {}
    for axis in options.select or ():
        if axis not in dims:
            cause = f"No variable has that axis. {suggestion(axis, sorted(dims))}"
            unmatched[f"select.{axis}"] = cause
        elif axis in member_axes and options.member is not None:
            unmatched[f"select.{axis}"] = "`member` chooses from that axis. Keep one of the two."
    configured = options.axes.non_defaults() if options.axes else {}
    for coordinate_type, name in configured.items():
        if name not in dims and name not in arrays:
            cause = f"No axis or coordinate is named {name!r}. {suggestion(name, sorted(dims))}"
            unmatched[f"axes.{coordinate_type}"] = cause
    return unmatched


def _has_members(variable: Variable) -> bool:
    is_one_member = any(not each.dims for each in variable.coordinates("member").values())
    return is_one_member or variable.axis("member") is not None


def _has_lead_times(variable: Variable) -> bool:
    with suppress(WxError):  # Lead times that cannot be read have the variable refused.
        return (find_forecast_period(variable) or implied_forecast_period(variable)) is not None
    return True


def _counts_time_in_units(variable: Variable) -> bool:
    if variable.group.options.start is not None and variable.axis("time"):
        return False
    return any(each.dtype.kind in "fiu" for each in variable.coordinates("time").values())
