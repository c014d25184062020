"""Normalizing xarray's arrays and datasets by their labels, where plain arrays go by position."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wx_catalog.artifacts.normalizer import Normalizer
from wx_catalog.channels import ChannelChoice, channel_indices, channels_named, variable_and_level
from wx_catalog.errors import WxError, listing, suggestion

Direction = Callable[[Normalizer, Any], Any]  # `Normalizer.forward` or `Normalizer.backward`.

# What WeatherBench, Copernicus, cfgrib and CMIP call the coordinate of a variable's levels.
_LEVEL_COORDINATES = (
    "level",
    "pressure_level",
    "model_level",
    "isobaricInhPa",
    "hybrid",
    "plev",
    "lev",
)


class _ChannelAxis(NamedTuple):
    dim: Hashable | None  # None if the whole array is one channel.
    names: list[str]


def is_labelled(values: Any) -> bool:
    """Whether this is xarray's DataArray or Dataset. It does not import xarray to find out."""
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(values, xarray.DataArray | xarray.Dataset)


def along_last_axis(direction: Direction, normalizer: Normalizer, values: Any) -> Any:
    """Convert an array whose channels are on its last axis."""
    return direction(replace(normalizer, field_axes=0), values)


def convert_labelled(
    values: Any,
    direction: Direction,
    normalizer: Normalizer,
    known: Sequence[str],
    chosen: ChannelChoice,
) -> Any:
    """Convert a DataArray, or each variable of a Dataset, and keep its coordinates.

    `normalizer` is that of all `known` channels. `chosen` names the channels of an array that has
    no labels, and must agree with those of one that has.
    """
    import xarray as xr

    chosen_names = None
    if chosen is not None:
        chosen_names = [known[index] for index in channel_indices(known, chosen)]
    if isinstance(values, xr.DataArray):
        variable = chosen if isinstance(chosen, str) else values.name
        axis = (
            _labelled_axis(values, known)
            or _level_axis(values, str(variable), known)
            or _unlabelled_axis(values, known, chosen, normalizer.field_axes)
        )
        if isinstance(chosen, str) and set(axis.names) < set(chosen_names or ()):
            chosen_names = axis.names  # Some of the variable's levels.
        if chosen_names is not None and set(axis.names).isdisjoint(known):
            axis = axis._replace(names=chosen_names)  # The labels are the user's own.
        _check_agree(axis.names, chosen_names)
        return _convert(values, axis, direction, normalizer, known)

    converted = {}
    labels = []
    for name, variable in values.data_vars.items():
        axis = (
            _labelled_axis(variable, known)
            or _level_axis(variable, str(name), known)
            or _ChannelAxis(None, [str(name)])
        )
        converted[name] = _convert(variable, axis, direction, normalizer, known)
        labels.extend(axis.names)
    _check_agree(labels, chosen_names)
    return values.assign(converted)


def check_channel_order(values: Any, expected: Sequence[str], field_axes: int = 2) -> None:
    """Refuse a DataArray whose labels are not `expected`, along the axis before a field's."""
    axis = _labelled_axis(values, expected) if is_labelled(values) else None
    if axis is not None and axis != (values.dims[-1 - field_axes], list(expected)):
        place = "third" if field_axes == 2 else "second"
        raise WxError(
            f"The array has the channels {listing(axis.names)} and the axes {values.dims}, but "
            f"must have {listing(expected)} on the {place} axis from the end. Reorder it with "
            "`sel` and `transpose`."
        )


def _labelled_axis(array: Any, known: Sequence[str]) -> _ChannelAxis | None:
    """The coordinate of text that is called `channel`, or else one that holds a channel's name."""
    for name in sorted(array.coords, key=lambda name: name != "channel"):
        coordinate = array.coords[name]
        if coordinate.ndim > 1 or coordinate.dtype.kind not in "OSUT":
            continue
        if name == "units":  # Kelvin is no channel, even beside one that is called K.
            continue
        labels = np.atleast_1d(coordinate.values).tolist()
        names = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
        if name == "channel" or not set(names).isdisjoint(known):
            return _ChannelAxis(coordinate.dims[0] if coordinate.ndim else None, names)
    return None


def _level_axis(array: Any, variable: str, known: Sequence[str]) -> _ChannelAxis | None:
    """The channels of a variable, such as `z_500` of `z`, from the array's coordinate of levels."""
    by_level = {variable_and_level(name)[1]: name for name in channels_named(known, variable)}
    names = [name for name in _LEVEL_COORDINATES if name in array.coords]
    if variable in known or not (by_level and names):
        return None
    coordinate = array.coords[names[0]]
    levels = np.atleast_1d(coordinate.values).tolist()
    channels = [by_level.get(level, f"{variable}_{level}") for level in levels]
    return _ChannelAxis(coordinate.dims[0] if coordinate.ndim else None, channels)


def _unlabelled_axis(
    array: Any, known: Sequence[str], chosen: ChannelChoice, field_axes: int
) -> _ChannelAxis:
    """Find the channels from `chosen`, from the names of the axes, or from the array's own name."""
    names = [known[index] for index in channel_indices(known, chosen)]
    if isinstance(chosen, str) and len(names) == 1:
        return _ChannelAxis(None, names)
    if "channel" in array.dims:
        return _ChannelAxis("channel", names)
    # An axis with times or levels is not that of the channels, though it may be as long.
    dim = array.dims[-1 - field_axes] if array.ndim > field_axes else None
    may_be_channels = dim not in (None, "time") and array[dim].dtype.kind not in "Mmf"
    if chosen is None and array.name in known:
        is_stacked = may_be_channels and dim not in array.coords and array.sizes[dim] == len(known)
        if not is_stacked:
            return _ChannelAxis(None, [array.name])
    if may_be_channels:
        return _ChannelAxis(dim, names)
    if len(names) == 1:
        return _ChannelAxis(None, names)
    raise WxError(
        f"The array has the axes {array.dims}, and no label says which channels it holds. Give it "
        'a coordinate `channel`, or pass `channels="NAME"` if it is all of one.'
    )


def _check_agree(labels: list[str], chosen: list[str] | None) -> None:
    if chosen is not None and set(labels) != set(chosen):
        raise WxError(
            f"The array is labelled with the channels {listing(labels)}, but `channels` names "
            f"{listing(chosen)}. Leave `channels` out, and select from the array instead."
        )


def _convert(
    array: Any,
    axis: _ChannelAxis,
    direction: Direction,
    normalizer: Normalizer,
    known: Sequence[str],
) -> Any:
    for name in axis.names:
        if name not in known:
            raise WxError(
                f"The label {name!r} is no channel of the dataset. Rename or drop it. "
                f"{suggestion(name, known)}"
            )
    length = 1 if axis.dim is None else array.sizes[axis.dim]
    if length != len(axis.names):
        raise WxError(
            f"Expected {len(axis.names)} channels, but the array has {length}, on the axes "
            f"{array.dims}. Pass `channels=[...]` to say which channels it holds."
        )
    selected = normalizer.select([known.index(name) for name in axis.names])
    if axis.dim is None:
        values = along_last_axis(direction, selected, array.data[..., None])
        result = array.copy(data=values[..., 0])
    else:
        channels_last = array.transpose(..., axis.dim)
        values = along_last_axis(direction, selected, channels_last.data)
        result = channels_last.copy(data=values).transpose(*array.dims)
    # The units and the packing of the file that it came from no longer hold.
    result.attrs.pop("units", None)
    result.encoding = {}
    return result
