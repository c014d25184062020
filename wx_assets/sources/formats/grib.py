"""GRIB 1 and 2, decoded by ecCodes. Each variable on each level is a piece. No index is written."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

import eccodes
import numpy as np
from numpy.typing import NDArray

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.plane import UNSTRUCTURED
from wx_assets.sources.formats.grib_messages import Spans, find_fields, read_field
from wx_assets.sources.model.limits import MOST_COORDINATES, check_count
from wx_assets.sources.model.orientation import Floats, as_axes
from wx_assets.sources.model.protocol import Box, Contents, Piece, level_names
from wx_catalog.errors import SettingNeededError, WxError, listing

_OPTIONS = {"fill_value", "lead_hours", "member"}
_STEP_SECONDS = {0: 60, 1: 3600, 2: 86_400, 10: 10_800, 11: 21_600, 12: 43_200, 13: 1, 254: 1}
_PRESSURE = "pressure"
_MISSING = float(np.finfo(np.float32).max)
_lock = threading.Lock()  # Not every build of ecCodes is safe for threads.


class _Kind(NamedTuple):
    name: str
    level: float | None
    level_type: str
    step_type: str
    units: str
    grid: str


class _Field(NamedTuple):
    time: int
    spans: Spans
    start: int | None  # Of the time that it sums over.
    lead_hours: float
    member: int | None
    preliminary: bool
    precision: float


class Grib:
    def __init__(self, file: BinaryIO, options: ReadOptions) -> None:
        self._file, self._options = file, options
        self._grids: dict[str, tuple[Floats, Floats, bool] | str] = {}

    def describe(self) -> Contents:
        kinds: dict[_Kind, list[_Field]] = defaultdict(list)
        for spans in find_fields(self._file):
            with _decoding(read_field(self._file, spans)) as message:
                kind = _kind(message)
                kinds[kind].append(_field(message, spans))
                if kind.grid not in self._grids:
                    self._grids[kind.grid] = _grid(message)
        pieces, refused, need_a_setting = [], {}, []
        notes = self._options.unused(_OPTIONS, "GRIB")
        for kind, fields in kinds.items():
            name = _distinct_name(kind, list(kinds))
            try:
                if chosen := self._chosen(fields, notes):
                    pieces.append(
                        self._piece(name, kind, sorted(_shortest_sums(chosen), key=lambda f: f[:2]))
                    )
            except WxError as error:
                refused[name] = str(error)
                if isinstance(error, SettingNeededError):
                    need_a_setting.append(name)
        return Contents(
            pieces=pieces,
            refused=refused,
            need_a_setting=need_a_setting,
            notes=notes,
            format="GRIB",
        )

    def read(self, piece: Any, box: Box, out: NDArray[np.float32]) -> None:
        for spans, frame in zip(piece["fields"][box.steps], out, strict=True):
            with _decoding(read_field(self._file, spans)) as message:
                eccodes.codes_set(message, "missingValue", _MISSING)
                values = _as_rows(message, eccodes.codes_get_values(message))
                if _get(message, "alternativeRowScanning", 0):
                    values[1::2] = values[1::2, ::-1]
            frame[0] = (values.T if piece["swapped"] else values)[box.rows, box.columns]
        out[(out == _MISSING) | (out == self._options.fill_value)] = np.nan

    def _chosen(self, fields: list[_Field], notes: list[str]) -> list[_Field]:
        """Adds to `notes`."""
        for key in ("member", "lead_hours"):
            wanted = getattr(self._options, key)
            known = sorted({getattr(field, key) for field in fields} - {None})
            if wanted is None and key == "member" and len(known) > 1:
                raise SettingNeededError(
                    f"it has {len(known)} members. Set `member: {known[0]}`, or another"
                )
            if wanted is None or not known:
                continue
            if wanted not in known and len(known) > 1:
                raise WxError(f"`{key}` is {wanted}, which it lacks. Choose from {listing(known)}")
            if not (fields := [field for field in fields if getattr(field, key) == wanted]):
                notes.append(f"left out, as `{key}` is {wanted} and not {known[0]}")
        return fields

    def _piece(self, name: str, kind: _Kind, fields: list[_Field]) -> Piece:
        if isinstance(grid := self._grids[kind.grid], str):
            raise WxError(grid)
        lat, lon, swapped = grid
        levels = None if kind.level is None else [kind.level]
        early = [field.preliminary for field in fields]
        return Piece(
            name=name,
            channels=level_names(name, levels),
            units=[kind.units],
            times=[field.time for field in fields],
            lat=lat,
            lon=lon,
            address={"fields": [field.spans for field in fields], "swapped": swapped},
            levels=levels,
            chunks=(1, 1, lat.shape[0], lon.shape[-1]),
            compressed=True,
            precision=max(field.precision for field in fields),
            preliminary=early if any(early) else None,
            sums_from=_sums_from(fields) if kind.step_type == "accum" else None,
            kind=f"{kind.step_type} at {kind.level_type}" if _is_ambiguous(kind) else "",
        )


def _is_ambiguous(kind: _Kind) -> bool:
    """t2m is t2m, whatever level type each edition gives it, but prate may be a mean or not."""
    return not re.search(r"\d", kind.name) and kind.name not in ("msl", "tp")


def _sums_from(fields: list[_Field]) -> Any:
    starts = [field.start for field in fields]
    return "unknown" if None in starts or all(f.start == f.time for f in fields) else starts


def _shortest_sums(fields: list[_Field]) -> list[_Field]:
    """GFS gives rain both since the forecast began and since its last six-hour mark."""
    latest: dict[tuple[int, float], float] = {}
    for field in fields:
        key = field.time, field.lead_hours
        latest[key] = max(latest.get(key, -np.inf), field.start or 0)
    return [f for f in fields if (f.start or 0) == latest[f.time, f.lead_hours]]


@contextmanager
def _decoding(content: bytes) -> Iterator[Any]:
    try:
        with _lock:
            message = eccodes.codes_new_from_message(content)
            try:
                yield message
            finally:
                eccodes.codes_release(message)
    except eccodes.CodesInternalError as error:
        raise ValueError(f"ecCodes: {error}") from error


def _get(message: Any, key: str, default: Any, kind: type = int) -> Any:
    if not eccodes.codes_is_defined(message, key):
        return default
    return eccodes.codes_get(message, key, kind)


def _kind(message: Any) -> _Kind:
    """Named as cfgrib and Copernicus' NetCDF files name it."""
    names = (_get(message, key, "~", str) for key in ("cfVarName", "shortName"))
    name = next((each for each in names if each not in ("unknown", "~")), None)
    if name is None:
        keys = ("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter")
        numbers = (_get(message, key, None) for key in keys)
        name = "param" + "-".join(str(number) for number in numbers if number is not None)
    level_type, level = _get(message, "typeOfLevel", "", str), _get(message, "level", 0, float)
    is_stacked = re.match("isobaricIn|hybrid", level_type) or (level and not re.search(r"\d", name))
    level = level / 100 if level_type == "isobaricInPa" else level
    if level_type.startswith("isobaricIn"):
        level_type = _PRESSURE
    elif is_stacked:
        name += f"_{level_type}"
    return _Kind(
        name,
        level if is_stacked else None,
        level_type,
        _get(message, "stepType", "instant", str),
        _get(message, "units", "", str).replace("unknown", ""),
        _get(message, "md5GridSection", "", str),
    )


def _distinct_name(kind: _Kind, kinds: list[_Kind]) -> str:
    """One name may be on several types of level, or be both a mean and an instant's value."""
    twins, name = [other for other in kinds if other[:2] == kind[:2]], kind.name
    if len({twin.level_type for twin in twins}) > 1:
        name += f"_{kind.level_type}"
    if len({twin.step_type for twin in twins if twin.level_type == kind.level_type}) > 1:
        name += f"_{kind.step_type}" * (kind.step_type != "instant")
    return name


def _field(message: Any, spans: Spans) -> _Field:
    valid, started = (_seconds(message, clock) for clock in ("validity", "data"))
    unit = _STEP_SECONDS.get(_get(message, "stepUnits", 1), 0)
    span = (_get(message, "endStep", 0) - _get(message, "startStep", 0)) * unit
    binary, decimal = (_get(message, f"{base}ScaleFactor", None) for base in ("binary", "decimal"))
    is_packed = binary is not None and _get(message, "bitsPerValue", 0) > 0
    # ERA5-Land sums since midnight, but may label each value with its last hour alone.
    is_land = _get(message, "marsClass", "", str) == "l5" or (
        _get(message, "edition", 2) == 1 and started % 86_400 == 0
    )
    return _Field(
        valid,
        spans,
        None if is_land and span == 3600 and valid - span > started else valid - span,
        (valid - started) / 3600,
        _get(message, "number", None),
        _get(message, "expver", "", str).lstrip("0") == "5",
        2.0**binary / 10.0 ** (decimal or 0) if is_packed else 0.0,
    )


def _seconds(message: Any, clock: str) -> int:
    date, time = (eccodes.codes_get(message, f"{clock}{part}", int) for part in ("Date", "Time"))
    return int(datetime.strptime(f"{date:08}{time:04}Z", "%Y%m%d%H%M%z").timestamp())


def _grid(message: Any) -> tuple[Floats, Floats, bool] | str:
    """Or why it cannot be taken."""
    count = _get(message, "numberOfPoints", 0)
    if _get(message, "Ni", 0) * _get(message, "Nj", 0) != count or not count:
        return UNSTRUCTURED.replace(
            "unstructured", f"unstructured ({_get(message, 'gridType', '', str)})"
        )
    check_count("grid points", (count,), MOST_COORDINATES)
    points = (eccodes.codes_get_array(message, key) for key in ("latitudes", "longitudes"))
    return as_axes(*(_as_rows(message, each) for each in points))


def _as_rows(message: Any, values: NDArray[Any]) -> NDArray[Any]:
    shape = _get(message, "Nj", 0), _get(message, "Ni", 0)
    return values.reshape(shape[:: -1 if _get(message, "jPointsAreConsecutive", 0) else 1])
