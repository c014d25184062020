"""Turning users' xarray states into wx's arrays, by their labels and never by their order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_catalog.channels import TRUE_RIM
from wx_catalog.errors import WxError, listing
from wx_catalog.grids.grid import Grid
from wx_catalog.grids.rounding import SAME_DEGREES
from wx_catalog.grids.sphere import wrap_180
from wx_catalog.times import GREGORIAN, TimeAxis


class LabelledStates:
    """States in the form of `Dataset.to_xarray`, which are checked to lie on a grid.

    The axes may be in any order. In place of the axis `channel`, a Dataset has its variables.

    Args:
        states: (time, channel, lat, lon), with an axis `member` too if `has_members` allows one.
        what: What a message calls them, such as "The state".
        units: The units that each channel must be in, if the states say theirs.

    Attributes:
        channels: The names along the axis `channel`.
        times: Those along the axis `time`.
    """

    def __init__(
        self,
        states: Any,
        what: str,
        grid: Grid,
        calendar: str,
        units: Mapping[str, str],
        *,
        has_members: bool = False,
    ) -> None:
        if isinstance(states, xr.Dataset):
            stated = [variable.attrs.get("units", "") for variable in states.data_vars.values()]
            states = states.to_dataarray("channel").assign_coords(units=("channel", stated))
        if not isinstance(states, xr.DataArray):
            raise WxError(
                f"{what} is a {type(states).__name__}. Give an xarray DataArray with times and "
                "channels, like that of `ds.to_xarray()`."
            )
        for axis in ("time", "channel"):
            if axis in states.coords and states[axis].ndim == 0:
                states = states.expand_dims(axis)
        members = ["member"] if has_members and "member" in states.dims else []
        axes = (*members, "time", "channel", *grid.dims)
        if set(states.dims) != set(axes) or not {"time", "channel"} <= set(states.coords):
            raise WxError(
                f"{what} has the axes {states.dims}, but needs {axes}, with coordinates of valid "
                "`time` and of `channel` names, like `ds.to_xarray()`."
            )
        self._states = states
        self._axes = axes
        self._what = what
        self._grid = grid
        self.channels: list[str] = [str(name) for name in states["channel"].values]
        self.times = TimeAxis(self._seconds(states["time"].values, calendar), calendar)
        self._check_grid()
        self._check_units(units)

    def read(self, times: TimeAxis, channels: Sequence[str]) -> NDArray[np.float32]:
        """Return (time, channel, lat, lon), after an axis of members if there is one."""
        lacking = [channel for channel in channels if self.channels.count(channel) != 1]
        if lacking:
            raise WxError(
                f"{self._what} must have each of {listing(lacking)} once, but its channels are "
                f"{listing(self.channels)}."
            )
        steps = []
        for number, time in enumerate(times.seconds):
            found = np.flatnonzero(self.times.seconds == time)
            if len(found) != 1:
                has = self.times.span(0, len(self.times) - 1) if len(self.times) else "none"
                raise WxError(
                    f"{self._what} must have the time {times.iso(number)} once, but has it "
                    f"{len(found)} times. Its times are {has}."
                )
            steps.append(found[0])
        chosen = {"time": steps, "channel": [self.channels.index(name) for name in channels]}
        values = self._states.variable.isel(chosen).load().transpose(*self._axes).values
        shape = (*values.shape[: -len(self._grid.dims)], *self._grid.shape)
        return values.astype(np.float32).reshape(shape)

    def true_rim(self) -> NDArray[np.bool_] | None:
        """(lat, lon), true where a forecast says that it was given the truth."""
        if TRUE_RIM not in self._states.coords:
            return None
        rim = self._states[TRUE_RIM].transpose(*self._grid.dims).values
        return rim.astype(bool).reshape(self._grid.shape)

    def _seconds(self, dates: NDArray[Any], calendar: str) -> NDArray[np.int64]:
        if dates.dtype.kind == "M" and calendar == GREGORIAN:
            return dates.astype("datetime64[s]").astype(np.int64)
        if dates.dtype.kind in "mfiu":
            raise WxError(f"{self._what} has {dates.dtype} along `time`. Give it valid times.")
        return TimeAxis(np.zeros(0, np.int64), calendar).parse_all(dates)

    def _check_grid(self) -> None:
        states, grid = self._states, self._grid
        is_same = tuple(states.sizes[dim] for dim in grid.dims) == grid.field_shape
        for name, (dims, expected, _) in grid.coords.items():
            if is_same and name in states.coords:
                is_same = set(states[name].dims) == set(dims)
            if is_same and name in states.coords:
                offsets = wrap_180(states[name].transpose(*dims).values - expected)
                is_same = bool(np.abs(offsets).max() <= SAME_DEGREES)
        if not is_same:
            raise WxError(
                f"{self._what} does not lie on the grid {grid}, with its points in that order. "
                "Sort or regrid it: rows run from north to south."
            )

    def _check_units(self, expected: Mapping[str, str]) -> None:
        if "units" not in self._states.coords:
            return
        stated = np.broadcast_to(self._states["units"].values, len(self.channels))
        for channel, units in zip(self.channels, map(str, stated), strict=True):
            if units and expected.get(channel) and units != expected[channel]:
                raise WxError(
                    f"{self._what} has {channel!r} in {units!r}, not {expected[channel]!r}. "
                    "Convert it, and correct its `units`."
                )
