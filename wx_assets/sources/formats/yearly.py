"""Yearly HDF5 as FourCastNet, Modulus and Makani write it: `YYYY.h5` with one array, `fields`.

The array is (time, channel, lat, lon). Many such files have no coordinates, which then come from
wx.yaml, from a `data.json` (see `sidecar.py`), or from the file's name and shape (see `years.py`).
"""

import re
from calendar import isleap
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.decoding import NEVER_WRITTEN, MissingRules
from wx_assets.sources.cf.describe import unmatched_valid_range
from wx_assets.sources.formats.hdf5_spans import HDF5Spans
from wx_assets.sources.formats.hdf5_storage import HDF5Storage, own_fill_values
from wx_assets.sources.formats.virtual import FIELDS, check_links, unmapped_fields
from wx_assets.sources.model.limits import MAX_CHANNELS, MAX_COORDINATES, MAX_STEPS, check_count
from wx_assets.sources.model.protocol import (
    NO_MEMBERS,
    Box,
    Contents,
    Piece,
    Unmatched,
    Untimed,
    chunk_runs,
)
from wx_assets.sources.remote.remote_file import READ_AHEAD_BYTES
from wx_catalog.errors import SettingNeededError, WxError, listing

_FORMAT_NAME = "yearly HDF5"
_USED_OPTIONS = {
    "channel_names",
    "fill_value",
    "h5_path",
    "lat",
    "lon",
    "short_leap_year",
    "start",
    "step_hours",
    "valid_range",
}
_MAP_AXES = (2, 3)
_WITH_HOLES = {"has_holes": True}  # The address, where no fill value shows the unwritten parts.
_LONG_AXIS_NAMES = {"lat": "latitude", "lon": "longitude"}
_MAX_UNIX_SECONDS = 2e11  # Over 6,000 years. A larger timestamp is in another unit.


def open_hdf5(file: Path | BinaryIO) -> Any:
    """Open an `h5py.File` without its lock, which fails on a read-only mount and stops a writer."""
    return h5py.File(file, locking=False)


def is_yearly(file: Any, options: ReadOptions) -> bool:
    """Whether an open `h5py.File` is yearly HDF5, and not NetCDF-4."""
    has_cf_time = "units" in getattr(file.get("time"), "attrs", ()) and "timestamp" not in file
    has_fields = file.get(FIELDS, getlink=True) is not None
    return options.h5_path is not None or (has_fields and not has_cf_time)


class YearlyHDF5:
    """An open yearly HDF5 file, as a `Source` with a single piece."""

    def __init__(
        self, file: Any, name: str, options: ReadOptions, spans: HDF5Spans | None, *, is_local: bool
    ) -> None:
        self._file = file
        self._spans = spans  # If it is remote.
        self._file_stem = PurePath(name).stem
        self._options = options
        self._array_name = options.h5_path or FIELDS
        self._is_local = is_local

    def describe(self) -> Contents:
        """Describe the array. Without coordinates its grid is taken to be global, with a note."""
        fields = self._checked_fields()
        step_count, channel_count, height, width = fields.shape
        channels = self._channel_names(channel_count)
        lat = self._coordinates("lat", height)
        lon = self._coordinates("lon", width)
        guessed_axes = []
        if lat is None:
            lat = _global_latitudes(height, width)
            guessed_axes.append("lat")
        if lon is None:
            lon = np.arange(width) * 360 / width
            guessed_axes.append("lon")
        times = self._times(step_count)
        timed_shape = (step_count if isinstance(times, Untimed) else len(times), *fields.shape[1:])
        has_holes = self._has_holes(timed_shape)
        array = self._array(has_holes=has_holes)
        indices = [range(length) for length in timed_shape]
        array.check_valid_range(indices, _MAP_AXES, self._options.fill_value)
        decoder = array.decoder(self._options.fill_value)
        corrections = decoder.corrections()
        if has_holes and NEVER_WRITTEN not in corrections:
            corrections.append(NEVER_WRITTEN)
        piece = Piece(
            name=self._array_name,
            channels=channels,
            units=[""] * channel_count,
            times=times,
            lat=lat,
            lon=lon,
            address=_WITH_HOLES if has_holes else None,
            precision=decoder.packing.precision,
            corrections=corrections,
            chunks=fields.chunks,
            compressed=fields.id.get_create_plist().get_nfilters() > 0,
        )
        notes = []
        if guessed_axes:
            notes.append(
                f"no {' or '.join(guessed_axes)} given, so the grid is taken to be global, from "
                "the North Pole and 0 degrees east. "
                f"If it is not, set {listing(guessed_axes)} on the source"
            )
        unmatched = self._unmatched_options(piece.times)
        unmatched |= unmatched_valid_range([array], self._options)
        return Contents(pieces=[piece], notes=notes, format=_FORMAT_NAME, unmatched=unmatched)

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        """Fill `out` (time, channel, lat, lon), with NaN where the file's `valid_data` is false."""
        self.prefetch([(piece, box)], READ_AHEAD_BYTES)
        fields = self._file[self._array_name]
        has_holes = piece == _WITH_HOLES
        array = self._array(has_holes=has_holes)
        decoder = array.decoder(self._options.fill_value)
        channels = list(box.channels)
        needs_decoding = has_holes or not decoder.changes_nothing
        are_consecutive = channels == list(range(channels[0], channels[0] + len(channels)))
        can_read_directly = not needs_decoding and are_consecutive and out.flags.c_contiguous
        channels_per_chunk = fields.chunks[1] if fields.chunks else 1
        for run, in_out, in_run in chunk_runs(channels, channels_per_chunk):
            index = (box.steps, run, box.rows, box.columns)
            if can_read_directly:
                fields.read_direct(out, index)
            else:
                out[:, in_out] = array.read_decoded(index, decoder, _MAP_AXES)[:, in_run]
        if "valid_data" in self._file:
            is_valid = self._file["valid_data"][box.steps].astype(bool)  # (time[, channel])
            if is_valid.ndim != 1:
                is_valid = is_valid[:, channels]
            out[~is_valid] = np.nan

    def prefetch(self, reads: Sequence[tuple[Any, Box]], most_bytes: int) -> None:
        """Fetch the chunks or the rows of these reads, if the file is remote."""
        if self._spans is None:
            return
        indices = []
        for _, box in reads:
            for run in chunk_runs(box.channels, 1):
                indices.append((box.steps, run.span, box.rows, box.columns))
        self._spans.prefetch(self._array_name, indices, most_bytes)

    def _array(self, *, has_holes: bool) -> Array:
        fields = self._file[self._array_name]
        return Array(
            dims=("time", "channel", "lat", "lon"),
            shape=fields.shape,
            dtype=fields.dtype,
            attrs=dict(fields.attrs),
            read=fields.__getitem__,
            chunks=fields.chunks,
            rules=MissingRules(own_fill_values(fields), valid_range=self._options.valid_range),
            is_unwritten=self._is_unwritten if has_holes else None,
        )

    def _has_holes(self, shape: tuple[int, ...]) -> bool:
        """Whether some of the first `shape` values were never written, and do not show it."""
        fields = self._file[self._array_name]
        if fields.is_virtual:
            return not own_fill_values(fields) and bool(self._unmapped[: shape[0]].any())
        return HDF5Storage(fields, shape).has_unmarked_holes()

    def _is_unwritten(self, index: tuple[slice, ...]) -> NDArray[np.bool_]:
        fields = self._file[self._array_name]
        if not fields.is_virtual:
            return self._storage.is_unwritten(index)
        shape = [len(range(length)[part]) for length, part in zip(fields.shape, index, strict=True)]
        return np.broadcast_to(self._unmapped[index[:2]][..., None, None], shape)

    @cached_property
    def _storage(self) -> HDF5Storage:
        fields = self._file[self._array_name]
        return HDF5Storage(fields, fields.shape)

    @cached_property
    def _unmapped(self) -> NDArray[np.bool_]:
        return unmapped_fields(self._file[self._array_name])

    def _unmatched_options(self, times: Any) -> Unmatched:
        options = self._options
        unmatched = options.unmatched(_USED_OPTIONS, _FORMAT_NAME)
        if options.member is not None:
            unmatched["member"] = NO_MEMBERS
        is_untimed = isinstance(times, Untimed)
        if options.step_hours and options.start is None and not is_untimed:
            unmatched["step_hours"] = (
                "`timestamp` gives the times. Set `start` too, to overrule it."
            )
        may_lack_a_day = is_untimed and isleap(times.year) and times.count % 366 != 0
        if options.short_leap_year and not may_lack_a_day:
            unmatched["short_leap_year"] = "No file is a short leap year without timestamps."
        return unmatched

    def _checked_fields(self) -> Any:
        name = self._array_name
        check_links(self._file, name, is_local=self._is_local)
        fields = self._file.get(name)
        if not isinstance(fields, h5py.Dataset):
            raise SettingNeededError(
                f"has no array {name!r} (found: {listing(self._file)}). "
                "Set `h5_path` on its source."
            )
        if fields.ndim != 4 or fields.dtype.kind not in "fiu":
            raise SettingNeededError(
                f"{name!r} is {fields.dtype} with shape {fields.shape}, not numbers in "
                "[time, channel, lat, lon]. Rewrite it so, or set `h5_path` to another array."
            )
        step_count, channel_count, height, width = fields.shape
        check_count("time steps", (step_count,), MAX_STEPS)
        check_count("channels", (channel_count,), MAX_CHANNELS)
        check_count("rows", (height,), MAX_COORDINATES)
        check_count("columns", (width,), MAX_COORDINATES)
        return fields

    def _channel_names(self, count: int) -> list[str]:
        names: Any = self._options.channel_names
        if names is None:
            in_attribute = self._file[self._array_name].attrs.get("variables")
            names = self._file.get("channel", in_attribute)
        if names is None:
            return [f"channel_{index}" for index in range(count)]
        if len(names) != count:
            raise WxError(
                f"has {count} channels, but {len(names)} channel names are given. "
                "List one for each in `channel_names` on its source, or in data.json."
            )
        return [name.decode() if isinstance(name, bytes) else str(name) for name in names[:]]

    def _coordinates(self, axis: str, length: int) -> NDArray[np.float64] | None:
        """Degrees along "lat" or "lon", from the options or else the file. None if neither says."""
        degrees: Any = self._options.degrees(axis, length)
        if degrees is None:
            degrees = self._file.get(axis)
        if degrees is None:
            degrees = self._file.get(_LONG_AXIS_NAMES[axis])
        if degrees is None:
            return None
        if degrees.shape != (length,):
            raise SettingNeededError(
                f"has {length} points along {axis}, but its coordinates have shape "
                f"{degrees.shape}. Set `{axis}` on its source."
            )
        return np.asarray(degrees, np.float64)

    def _times(self, step_count: int) -> list[int] | Untimed:
        """Seconds since 1970 from the options or the file, or else the year in the file's name."""
        if self._options.start is not None:
            return self._options.counted_times(step_count).tolist()
        timestamps = self._file.get("timestamp")
        if timestamps is not None:
            return _unix_seconds(timestamps, step_count)
        years = set(re.findall(r"(?<!\d)\d{4}(?!\d)", self._file_stem))
        if len(years) != 1:
            raise SettingNeededError(
                "has no `timestamp`, and no one year in its name. Name it as in 2018.h5, or set "
                "`start` and `step_hours` on its source."
            )
        step_hours = self._options.step_hours or self._file[self._array_name].attrs.get("time_step")
        if step_hours:
            step_hours = float(step_hours)
        return Untimed(year=int(years.pop()), count=step_count, step_hours=step_hours)


def _unix_seconds(timestamps: Any, step_count: int) -> list[int]:
    seconds = timestamps[...] if timestamps.shape == (step_count,) else None
    if seconds is None or not (np.abs(seconds) < _MAX_UNIX_SECONDS).all():
        raise SettingNeededError(
            f"`timestamp` does not hold Unix seconds for each of its {step_count} steps. "
            "Correct that array, or set `start` and `step_hours` on its source."
        )
    # A year that is still being filled has zeros for steps that have no time yet. But after times
    # before 1970, a zero is a real time.
    if seconds.sum() >= 0:
        seconds = np.trim_zeros(seconds, "b")
    return np.rint(seconds).astype(np.int64).tolist()


def _global_latitudes(height: int, width: int) -> NDArray[np.float64]:
    """Pole to pole, except that 720x1440 and its like are that grid less the South Pole."""
    return np.linspace(90, -90, height, endpoint=width != 2 * height)
