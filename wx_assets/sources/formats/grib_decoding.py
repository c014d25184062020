"""One GRIB message, opened with ecCodes: its keys and its values."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import eccodes
import numpy as np
from numpy.typing import NDArray

MISSING = float(np.finfo(np.float32).max)  # What decoded values hold where they are missing.
MAX_GAUSSIAN_NUMBER = 8000

_MAX_DECIMAL_SCALE = 300
# The wheels are, but not every build of ecCodes is.
IS_SAFE_FOR_THREADS = "_THREADS" in eccodes.codes_get_features(eccodes.CODES_FEATURES_ENABLED)
_eccodes_lock = nullcontext() if IS_SAFE_FOR_THREADS else threading.Lock()


class Rows(NamedTuple):
    """How the values of a message make up rows."""

    shape: tuple[int, int]
    alternate: bool  # Whether every second row runs the other way.


class GribMessage:
    """A message that ecCodes has open. `open_message` makes one.

    Which keys it has depends on its edition and its templates.
    """

    def __init__(self, handle: Any, edition: int) -> None:
        self._handle = handle
        self.edition = edition

    def get(self, key: str, default: Any = None, value_type: type = int) -> Any:
        """The value of a key, or `default` if the message has no such key."""
        try:
            return eccodes.codes_get(self._handle, key, value_type)
        except eccodes.KeyValueNotFoundError:
            return default

    def text(self, key: str, default: str = "") -> str:
        """A key as text, which for an entry of a code table is its abbreviation."""
        return str(self.get(key, default, str))

    def number(self, key: str) -> float:
        """A key that the message must have, as a float."""
        return float(eccodes.codes_get(self._handle, key, float))

    def has(self, key: str) -> bool:
        """Whether the message's templates have a key. Its value may still be marked as missing."""
        return bool(eccodes.codes_is_defined(self._handle, key))

    def integers(self, key: str) -> list[int]:
        """The values of a key that a template may repeat, less those that are marked as missing."""
        if not self.has(key) or not eccodes.codes_get_size(self._handle, key):
            return []
        values = eccodes.codes_get_array(self._handle, key, int)
        return [int(value) for value in values if value != eccodes.CODES_MISSING_LONG]

    def scaled(self, name: str) -> list[float]:
        """The numbers that GRIB 2 gives as `scaledValueOf<name>` and `scaleFactorOf<name>`."""
        values = self.integers(f"scaledValueOf{name}")
        factors = self.integers(f"scaleFactorOf{name}") or [0] * len(values)
        return [float(f"{value}e{-factor}") for value, factor in zip(values, factors, strict=False)]

    @property
    def has_rows_and_columns(self) -> bool:
        """Whether its points fill a rectangle. If not, they are taken as a single row."""
        count = self.get("numberOfPoints", 0)
        return bool(count) and self.get("Ni", 0) * self.get("Nj", 0) == count

    def rows(self) -> Rows:
        """How its values make up rows, which is the same for all messages on its grid."""
        shape = (1, -1)
        if self.has_rows_and_columns:
            shape = (self.get("Nj", 0), self.get("Ni", 0))
            if self.get("jPointsAreConsecutive"):
                shape = (shape[1], shape[0])
        return Rows(shape, alternate=bool(self.get("alternativeRowScanning")))

    def values(self, rows: Rows) -> NDArray[np.float64]:
        """The values in two dimensions, as the message orders them, with `MISSING` in the gaps.

        Where rows run in alternate directions, all are turned to run as the first does.
        """
        self._check_value_count()
        eccodes.codes_set(self._handle, "missingValue", MISSING)
        values = eccodes.codes_get_values(self._handle).reshape(rows.shape)
        if rows.alternate:
            values[1::2] = values[1::2, ::-1]
        return values

    def eccodes_coordinates(self) -> tuple[NDArray[np.float64], NDArray[np.float64]] | None:
        """Where ecCodes takes `values` to lie, if it can tell. It ignores some scanning flags."""
        self._check_value_count()
        try:
            lat = eccodes.codes_get_array(self._handle, "latitudes")
            lon = eccodes.codes_get_array(self._handle, "longitudes")
        except eccodes.CodesInternalError:
            return None
        shape = self.rows().shape
        return lat.reshape(shape), lon.reshape(shape)

    def precision(self) -> float:
        """The distance between two packed values, or 0."""
        binary_scale = self.get("binaryScaleFactor")
        decimal_scale = self.get("decimalScaleFactor", 0)
        if binary_scale is None or self.get("bitsPerValue", 0) <= 0:
            return 0.0
        if abs(decimal_scale) > _MAX_DECIMAL_SCALE:
            raise ValueError(f"a message scales its values by 10 to the power of {decimal_scale}")
        return float(2.0**binary_scale / 10.0**decimal_scale)

    def _check_value_count(self) -> None:
        """ecCodes takes memory for as many values as are claimed, and aborts if there is none."""
        if self.edition == 2 and self.get("numberOfValues", 0) > self.get("numberOfPoints", 0):
            raise ValueError("a message claims more values than its grid has points")


@contextmanager
def open_message(content: bytes) -> Iterator[GribMessage]:
    """Hand a message to ecCodes. Its errors become `ValueError`."""
    try:
        with _eccodes_lock:
            handle = eccodes.codes_new_from_message(content)
            try:
                yield GribMessage(handle, edition=content[7])
            finally:
                eccodes.codes_release(handle)
    except eccodes.CodesInternalError as error:
        raise ValueError(f"ecCodes: {error}") from error


def gaussian_latitudes(rows_from_pole_to_equator: int) -> NDArray[np.float64]:
    """The latitudes of a global Gaussian grid, from north to south."""
    return np.array(list(eccodes.codes_get_gaussian_latitudes(rows_from_pole_to_equator)))
