"""Yearly HDF5 as FourCastNet, Modulus and Makani write it: `YYYY.h5` with one array, `fields`."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.schema import ReadOptions
from wx_assets.sources.protocol import Box, Contents, Piece, Untimed
from wx_training.artifacts.times import GREGORIAN
from wx_training.errors import WxError, listing

_FIELDS = "fields"


def is_yearly(path: Path, options: ReadOptions) -> bool:
    with h5py.File(path, locking=False) as file:
        return options.h5_path is not None or _FIELDS in file


class YearlyHDF5:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._stem = path.stem
        self._options = options
        self._name = options.h5_path or _FIELDS
        self._file = h5py.File(path, locking=False)

    def close(self) -> None:
        self._file.close()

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
            calendar=GREGORIAN,
            lat=lat or _global_latitudes(height, width),
            lon=lon or (np.arange(width) * 360 / width).tolist(),
            chunks=fields.chunks,
            compressed=fields.id.get_create_plist().get_nfilters() > 0,
        )
        note = (
            f"no {' or '.join(guessed)} given, so the grid is taken to be global, from the North "
            f"Pole and 0 degrees east. If it is not, set {listing(guessed)} on the source"
        )
        return Contents(pieces=[piece], notes=[note] if guessed else [])

    def read(self, piece: str, box: Box, out: NDArray[np.float32]) -> None:
        fields, (steps, channels, *area) = self._file[piece], box
        first, count = channels[0], len(channels)
        if out.flags.c_contiguous and list(channels) == list(range(first, first + count)):
            fields.read_direct(out, (steps, slice(first, first + count), *area))
        else:  # Channels that share a chunk are read together, so that it is decoded once.
            wanted = np.array(channels)
            chunk_of = wanted // (fields.chunks[1] if fields.chunks else 1)
            for places in (chunk_of == chunk for chunk in set(chunk_of)):
                low, high = wanted[places].min(), wanted[places].max()
                out[:, places] = fields[steps, low : high + 1, *area][:, wanted[places] - low]
        for marker in ("_FillValue", "missing_value"):
            if marker in fields.attrs:
                out[np.isin(out, np.asarray(fields.attrs[marker], np.float32))] = np.nan
        if "valid_data" in self._file:
            valid = self._file["valid_data"][steps].astype(bool)
            out[~(valid if valid.ndim == 1 else valid[:, list(channels)])] = np.nan

    def _checked_fields(self) -> Any:
        fields = self._file.get(self._name)
        if not isinstance(fields, h5py.Dataset):
            raise WxError(
                f"has no array {self._name!r} (found: {listing(self._file)}). "
                "Set `h5_path` on its source."
            )
        if fields.ndim != 4 or fields.dtype.kind not in "fiu":
            raise WxError(
                f"{self._name!r} is {fields.dtype} with shape {fields.shape}, not numbers in "
                "[time, channel, lat, lon]. Rewrite it so, or set `h5_path` to another array."
            )
        if fields.is_virtual or fields.external or fields.file != self._file:
            raise WxError(
                f"{self._name!r} keeps its values in other files, whose changes wx would miss. "
                "Point `source` at those files alone."
            )
        if {"scale_factor", "add_offset"} & set(fields.attrs):
            raise WxError(f"{self._name!r} is packed. Rewrite it in physical units.")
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

    def _axis(self, name: str, length: int) -> list[float] | None:
        values = getattr(self._options, name)
        for spelling in (name, {"lat": "latitude", "lon": "longitude"}[name]):
            if values is None:
                values = self._file.get(spelling)
        if values is not None and np.shape(values) != (length,):
            raise WxError(
                f"has {length} points along {name}, but its coordinates have shape "
                f"{np.shape(values)}. Correct `{name}` on its source, or in data.json."
            )
        return None if values is None else np.asarray(values, np.float64).tolist()

    def _times(self, steps: int) -> list[int] | Untimed:
        if "timestamp" in self._file:
            seconds = self._file["timestamp"][...]
            if seconds.shape != (steps,) or not (np.abs(seconds) < 2e11).all():
                raise WxError(
                    f"`timestamp` does not hold Unix seconds for each of its {steps} steps. "
                    "Correct or delete that array."
                )
            return np.rint(seconds).astype(np.int64).tolist()
        years = set(re.findall(r"(?<!\d)\d{4}(?!\d)", self._stem))
        if len(years) != 1:
            raise WxError("has no `timestamp`, and no one year in its name. Name it as in 2018.h5.")
        hours = self._options.step_hours or self._file[self._name].attrs.get("time_step")
        return Untimed(year=int(years.pop()), count=steps, step_hours=hours and float(hours))


def _global_latitudes(height: int, width: int) -> list[float]:
    """Pole to pole, except that 720x1440 and its like are that grid less the South Pole."""
    return np.linspace(90, -90, height, endpoint=width != 2 * height).tolist()
