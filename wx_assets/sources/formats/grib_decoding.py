"""Decoding one GRIB message with ecCodes: its variable, its valid time, its grid and its values."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import eccodes
import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.horizontal import UNSTRUCTURED
from wx_assets.sources.formats.grib_messages import ByteRanges
from wx_assets.sources.model.limits import MAX_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats, as_axes
from wx_catalog.times import DAY

MISSING = float(np.finfo(np.float32).max)  # What decoded values hold where they are missing.

_HOUR = 3600
# By the code of `stepUnits`.
_UNIT_SECONDS = {0: 60, 1: 3600, 2: 86_400, 10: 10_800, 11: 21_600, 12: 43_200, 13: 1, 254: 1}
_PARAMETER_KEYS = ("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter")
_eccodes_lock = threading.Lock()  # Not every build of ecCodes is safe for threads.


class GribVariable(NamedTuple):
    """A variable on one level and one grid: what the fields of one time series have in common."""

    name: str
    level: float | None  # In hPa for pressure. None for a single-level variable, such as t2m.
    level_type: str
    step_type: str  # Such as "instant", "avg" or "accum".
    units: str
    grid_hash: str


class GribField(NamedTuple):
    """One field of a variable. Times are in seconds since 1970."""

    valid_time: int
    byte_ranges: ByteRanges
    period_start: int | None  # Of its accumulation period. None if the message cannot be trusted.
    lead_hours: float
    member: int | None  # Of an ensemble.
    preliminary: bool  # ERA5T, which final ERA5 replaces.
    precision: float  # The distance between two packed values, or 0.


class GribGrid(NamedTuple):
    """The coordinates of a grid of rows and columns, each one axis or both (y, x)."""

    lat: Floats
    lon: Floats
    is_transposed: bool  # Whether the values come as (lon, lat).


class GribMessage:
    """A message that ecCodes has open. `open_message` makes one."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def variable(self) -> GribVariable:
        """The variable and its level, named as cfgrib and Copernicus' NetCDF files name them."""
        name = self._parameter_name()
        level_type = self._text("typeOfLevel")
        level = self._get("level", 0, float)
        is_on_pressure = level_type.startswith("isobaricIn")
        has_levels = (
            is_on_pressure
            or level_type.startswith("hybrid")
            or (level != 0 and not names_its_level(name))
        )
        if level_type == "isobaricInPa":
            level /= 100
        if is_on_pressure:
            level_type = "pressure"
        elif has_levels:
            name += f"_{level_type}"
        return GribVariable(
            name=name,
            level=level if has_levels else None,
            level_type=level_type,
            step_type=self._text("stepType", "instant"),
            units=self._text("units").replace("unknown", ""),
            grid_hash=self._text("md5GridSection"),
        )

    def field(self, byte_ranges: ByteRanges) -> GribField:
        """What tells this message from the others of its variable."""
        valid_time = self._time("validityDate", "validityTime")
        reference_time = self._time("dataDate", "dataTime")
        return GribField(
            valid_time=valid_time,
            byte_ranges=byte_ranges,
            period_start=self._period_start(valid_time, reference_time),
            lead_hours=(valid_time - reference_time) / _HOUR,
            member=self._get("number", None),
            preliminary=self._text("expver").lstrip("0") == "5",
            precision=self._precision(),
        )

    def grid(self) -> GribGrid | str:
        """The grid or, if it has no rows and columns, the reason to refuse its variables."""
        point_count = self._get("numberOfPoints", 0)
        if not point_count or self._get("Ni", 0) * self._get("Nj", 0) != point_count:
            return UNSTRUCTURED.replace("unstructured", f"unstructured ({self._text('gridType')})")
        check_count("grid points", (point_count,), MAX_COORDINATES)
        lat = self._as_rows(eccodes.codes_get_array(self._handle, "latitudes"))
        lon = self._as_rows(eccodes.codes_get_array(self._handle, "longitudes"))
        return GribGrid(*as_axes(lat, lon))

    def values(self) -> NDArray[np.float64]:
        """The values in two dimensions, as the message orders them, with `MISSING` in the gaps."""
        eccodes.codes_set(self._handle, "missingValue", MISSING)
        values = self._as_rows(eccodes.codes_get_values(self._handle))
        if self._get("alternativeRowScanning", 0):
            values[1::2] = values[1::2, ::-1]
        return values

    def _parameter_name(self) -> str:
        for key in ("cfVarName", "shortName"):
            name = self._text(key, "~")
            if name not in ("unknown", "~"):
                return name
        numbers = [self._get(key, None) for key in _PARAMETER_KEYS]
        return "param" + "-".join(str(number) for number in numbers if number is not None)

    def _period_start(self, valid_time: int, reference_time: int) -> int | None:
        unit_seconds = _UNIT_SECONDS.get(self._get("stepUnits", 1), 0)
        period = (self._get("endStep", 0) - self._get("startStep", 0)) * unit_seconds
        start = valid_time - period
        # ERA5-Land accumulates since midnight, but may label each value with its last hour alone.
        may_be_era5_land = self._text("marsClass") == "l5" or (
            self._get("edition", 2) == 1 and reference_time % DAY == 0
        )
        if may_be_era5_land and period == _HOUR and start > reference_time:
            return None
        return start

    def _precision(self) -> float:
        binary_scale = self._get("binaryScaleFactor", None)
        decimal_scale = self._get("decimalScaleFactor", 0)
        if binary_scale is None or self._get("bitsPerValue", 0) <= 0:
            return 0.0
        return 2.0**binary_scale / 10.0**decimal_scale

    def _time(self, date_key: str, time_key: str) -> int:
        date = eccodes.codes_get(self._handle, date_key, int)
        time = eccodes.codes_get(self._handle, time_key, int)
        return int(datetime.strptime(f"{date:08}{time:04}Z", "%Y%m%d%H%M%z").timestamp())

    def _as_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        rows = self._get("Nj", 0)
        columns = self._get("Ni", 0)
        if self._get("jPointsAreConsecutive", 0):
            return values.reshape(columns, rows)
        return values.reshape(rows, columns)

    def _text(self, key: str, default: str = "") -> str:
        return self._get(key, default, str)

    def _get(self, key: str, default: Any, value_type: type = int) -> Any:
        if not eccodes.codes_is_defined(self._handle, key):
            return default
        return eccodes.codes_get(self._handle, key, value_type)


@contextmanager
def open_message(content: bytes) -> Iterator[GribMessage]:
    """Hand a message to ecCodes, one thread at a time. Its errors become `ValueError`."""
    try:
        with _eccodes_lock:
            handle = eccodes.codes_new_from_message(content)
            try:
                yield GribMessage(handle)
            finally:
                eccodes.codes_release(handle)
    except eccodes.CodesInternalError as error:
        raise ValueError(f"ecCodes: {error}") from error


def names_its_level(name: str) -> bool:
    """Whether a variable's name says where it is, as t2m and u10 do."""
    return re.search(r"\d", name) is not None
