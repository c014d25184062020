"""Yearly HDF5 as FourCastNet, Modulus and Makani write it: `YYYY.h5` with one array, `fields`."""

import re
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import decode, is_packed, markers, precision
from wx_assets.sources.formats.virtual import FIELDS, check_links
from wx_assets.sources.model.limits import MOST_CHANNELS, MOST_COORDINATES, MOST_STEPS, check_count
from wx_assets.sources.model.protocol import Box, Contents, Piece, Untimed, chunk_runs
from wx_catalog.errors import SettingNeededError, WxError, listing

_FORMAT = "yearly HDF5"
_OPTIONS = {
    *("channel_names", "fill_value", "h5_path", "lat", "lon", "short_leap_year", "start"),
    "step_hours",
}


def open_hdf5(file: Path | BinaryIO) -> Any:
    """Without HDF5's lock, which would fail on a read-only mount and hold up a writer."""
    return h5py.File(file, locking=False)


def is_yearly(file: Any, options: ReadOptions) -> bool:
    has_cf_time = "units" in getattr(file.get("time"), "attrs", ()) and "timestamp" not in file
    has_fields = file.get(FIELDS, getlink=True) is not None
    return options.h5_path is not None or (has_fields and not has_cf_time)


class YearlyHDF5:
    def __init__(self, file: Any, name: str, options: ReadOptions, *, is_local: bool) -> None:
        self._file, self._stem, self._options = file, PurePath(name).stem, options
        self._name, self._is_local = options.h5_path or FIELDS, is_local

    def describe(self) -> Contents:
        fields = self._checked_fields()
        steps, count, height, width = fields.shape
        names = self._channel_names(count)
        lat, lon = self._axis("lat", height), self._axis("lon", width)
        guessed = [axis for axis, values in (("lat", lat), ("lon", lon)) if values is None]
        piece = Piece(
            name=self._name,
            channels=names,
            units=[""] * count,
            times=self._times(steps),
            lat=_global_latitudes(height, width) if lat is None else lat,
            lon=np.arange(width) * 360 / width if lon is None else lon,
            precision=precision(fields.dtype, fields.attrs),
            chunks=fields.chunks,
            compressed=fields.id.get_create_plist().get_nfilters() > 0,
        )
        note = (
            f"no {' or '.join(guessed)} given, so the grid is taken to be global, from the North "
            f"Pole and 0 degrees east. If it is not, set {listing(guessed)} on the source"
        )
        notes = [note] * bool(guessed) + self._options.unused(_OPTIONS, _FORMAT)
        return Contents(pieces=[piece], notes=notes, format=_FORMAT)

    def read(self, piece: str, box: Box, out: NDArray[np.float32]) -> None:
        fields, (steps, channels, *area) = self._file[piece], box
        attrs, fill = dict(fields.attrs), self._options.fill_value
        is_plain = not is_packed(attrs) and not markers(fields.dtype, attrs, fill)
        in_order = list(channels) == list(range(channels[0], channels[0] + len(channels)))
        for span, places, own in chunk_runs(channels, (fields.chunks or (1, 1))[1]):
            if is_plain and in_order and out.flags.c_contiguous:
                fields.read_direct(out, (steps, span, *area))
            else:
                out[:, places] = decode(fields[steps, span, *area][:, own], attrs, fill)
        if "valid_data" in self._file:
            valid = self._file["valid_data"][steps].astype(bool)
            out[~(valid if valid.ndim == 1 else valid[:, list(channels)])] = np.nan

    def _checked_fields(self) -> Any:
        check_links(self._file, self._name, is_local=self._is_local)
        fields = self._file.get(self._name)
        if not isinstance(fields, h5py.Dataset):
            raise SettingNeededError(
                f"has no array {self._name!r} (found: {listing(self._file)}). "
                "Set `h5_path` on its source."
            )
        if fields.ndim != 4 or fields.dtype.kind not in "fiu":
            raise SettingNeededError(
                f"{self._name!r} is {fields.dtype} with shape {fields.shape}, not numbers in "
                "[time, channel, lat, lon]. Rewrite it so, or set `h5_path` to another array."
            )
        limits = MOST_STEPS, MOST_CHANNELS, MOST_COORDINATES, MOST_COORDINATES
        axes = "time steps", "channels", "rows", "columns"
        for what, size, most in zip(axes, fields.shape, limits, strict=True):
            check_count(what, (size,), most)
        return fields

    def _channel_names(self, count: int) -> list[str]:
        names: Any = self._options.channel_names
        if names is None:
            names = self._file.get("channel", self._file[self._name].attrs.get("variables"))
        if names is None:
            return [f"channel_{index}" for index in range(count)]
        if len(names) != count:
            raise WxError(
                f"has {count} channels, but {len(names)} channel names are given. "
                "List one for each in `channel_names` on its source, or in data.json."
            )
        return [name.decode() if isinstance(name, bytes) else str(name) for name in names[:]]

    def _axis(self, name: str, length: int) -> NDArray[np.float64] | None:
        values: Any = self._options.degrees(name, length)
        for spelling in (name, {"lat": "latitude", "lon": "longitude"}[name]):
            if values is None:
                values = self._file.get(spelling)
        if values is not None and values.shape != (length,):
            raise SettingNeededError(
                f"has {length} points along {name}, but its coordinates have shape "
                f"{values.shape}. Set `{name}` on its source."
            )
        return None if values is None else np.asarray(values, np.float64)

    def _times(self, steps: int) -> list[int] | Untimed:
        if self._options.start is not None:
            return self._options.counted_times(steps).tolist()
        if (stamps := self._file.get("timestamp")) is not None:
            if stamps.shape != (steps,) or not (np.abs(seconds := stamps[...]) < 2e11).all():
                raise SettingNeededError(
                    f"`timestamp` does not hold Unix seconds for each of its {steps} steps. "
                    "Correct that array, or set `start` and `step_hours` on its source."
                )
            # A year that is still being filled has room for steps that have no time yet.
            return (
                np.rint(seconds if seconds.sum() < 0 else np.trim_zeros(seconds, "b"))
                .astype(np.int64)
                .tolist()
            )
        years = set(re.findall(r"(?<!\d)\d{4}(?!\d)", self._stem))
        if len(years) != 1:
            raise SettingNeededError(
                "has no `timestamp`, and no one year in its name. Name it as in 2018.h5, or set "
                "`start` and `step_hours` on its source."
            )
        hours = self._options.step_hours or self._file[self._name].attrs.get("time_step")
        return Untimed(year=int(years.pop()), count=steps, step_hours=hours and float(hours))


def _global_latitudes(height: int, width: int) -> NDArray[np.float64]:
    """Pole to pole, except that 720x1440 and its like are that grid less the South Pole."""
    return np.linspace(90, -90, height, endpoint=width != 2 * height)
