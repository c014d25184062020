"""CF NetCDF, versions 3 and 4. Each gridded variable is a piece, and each level a channel."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from wx_assets.config.schema import ReadOptions
from wx_assets.sources.cf import axis_role, decode_time
from wx_assets.sources.protocol import Box, Contents, Piece
from wx_training.artifacts.times import GREGORIAN
from wx_training.errors import WxError, listing

_ROLES = ("time", "level", "lat", "lon")
_FILTERS = ("zlib", "compression")
# SciPy reads version 3 because it refuses a cut-off file, where netCDF-C returns zeros.
_CLASSIC: dict[str, Any] = {"engine": "scipy", "mmap": True}
_HDF5: dict[str, Any] = {
    "engine": "h5netcdf",
    "phony_dims": "access",
    "driver_kwds": {"locking": False},
}


class NetCDF:
    def __init__(self, path: Path, options: ReadOptions, *, classic: bool) -> None:
        if given := options.model_dump(exclude_none=True):
            raise WxError(
                f"is NetCDF, but its source sets {listing(given)}, which only yearly HDF5 takes. "
                "Remove the setting, or give this file a source entry of its own."
            )
        self._file = xr.open_dataset(
            path,
            decode_times=False,
            decode_timedelta=False,
            cache=False,
            **(_CLASSIC if classic else _HDF5),
        )
        self._times: dict[str, tuple[list[int], str]] = {}

    def close(self) -> None:
        self._file.close()

    def describe(self) -> Contents:
        pieces, refused = [], {}
        for name in map(str, self._file.data_vars):
            roles = [self._role(dim) for dim in self._file[name].dims]
            if "lat" not in roles or "lon" not in roles:
                continue
            try:
                pieces.append(self._piece(name))
            except WxError as error:
                refused[name] = str(error)
        if not pieces and not refused:
            raise WxError(
                "holds no variable with latitude and longitude axes "
                f"(found: {listing(self._file.data_vars)}). Move it out of the source, or, if it "
                "is yearly HDF5, set `h5_path` on its source to the array's name."
            )
        return Contents(pieces=pieces, refused=refused)

    def read(self, piece: str, box: Box, out: NDArray[np.float32]) -> None:
        array, axes = self._arrange(piece)
        chosen = {axes[role]: part for role, part in zip(_ROLES, box, strict=True) if role in axes}
        values = array.variable.isel(chosen).load()
        order = [axes[role] for role in _ROLES if role in axes]
        out[...] = values.transpose(*order).to_numpy().reshape(out.shape)

    def _role(self, dim: Any) -> str | None:
        if dim not in self._file.variables:
            return None
        return axis_role(str(dim), self._file.variables[dim].attrs)

    def _arrange(self, name: str) -> tuple[xr.DataArray, dict[str, str]]:
        """The variable without its other axes of length one, and the axis in each role."""
        array = self._file[name]
        axes: dict[str, str] = {}
        for dim in map(str, array.dims):
            role = self._role(dim)
            if role is not None and role not in axes:
                axes[role] = dim
            elif array.sizes[dim] == 1:
                array = array.isel({dim: 0})
            else:
                raise WxError(
                    f"its axis {dim!r} of length {array.sizes[dim]} is not a time, level, "
                    "latitude or longitude with coordinates"
                )
        return array, axes

    def _valid_times(self, array: xr.DataArray, axis: str | None) -> tuple[list[int] | None, str]:
        if (clock := _clock(array, axis)) is None:
            return None, GREGORIAN
        if clock not in self._times:
            values = np.atleast_1d(array[clock].to_numpy())
            self._times[clock] = decode_time(clock, values, array[clock].attrs)
        return self._times[clock]

    def _piece(self, name: str) -> Piece:
        array, axes = self._arrange(name)
        if array.dtype.kind not in "fiub":
            raise WxError(f"its values are {array.dtype}, not numbers")
        times, calendar = self._valid_times(array, axes.get("time"))
        levels = array[axes["level"]].to_numpy() if "level" in axes else None
        channels = [name] if levels is None else [f"{name}_{level:g}" for level in levels]
        sizes: Any = self._file[name].encoding.get("preferred_chunks")
        chunks: Any = tuple(sizes.get(axes.get(role), 1) for role in _ROLES) if sizes else None
        return Piece(
            name=name,
            channels=channels,
            units=[str(array.attrs.get("units", ""))] * len(channels),
            times=times,
            calendar=calendar,
            lat=array[axes["lat"]].to_numpy().tolist(),
            lon=array[axes["lon"]].to_numpy().tolist(),
            chunks=chunks,
            compressed=any(self._file[name].encoding.get(key) for key in _FILTERS),
        )


def _clock(array: xr.DataArray, time_axis: str | None) -> str | None:
    """The coordinate that says when values are valid. A lone step has it as a scalar."""
    along = () if time_axis is None else (time_axis,)
    for name in ("valid_time", time_axis, "time"):
        if name in array.coords and array[name].dims == along:
            if name != "valid_time":
                _refuse_forecast(array, name)
            return name
    return None


def _refuse_forecast(array: xr.DataArray, clock: str | None) -> None:
    """With a lead time beside it, a start time is not the time that the values describe."""
    if array[clock].attrs.get("standard_name") == "time":
        return
    for name, lead in array.coords.items():
        is_lead = lead.attrs.get("standard_name") == "forecast_period"
        if (is_lead or name in ("step", "prediction_timedelta")) and lead.to_numpy().any():
            raise WxError(f"it is a forecast with lead time {name!r} and no `valid_time`")
