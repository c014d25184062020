"""One array of a NetCDF or Zarr file, and unpacking what it stores into physical values."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.limits import MAX_COORDINATES, check_count

# The attributes that say how values are packed, and those that mark missing ones.
PACKING = ("scale_factor", "add_offset", "_Unsigned")
MISSING_VALUE_ATTRIBUTES = ("_FillValue", "missing_value")


@dataclass(frozen=True, eq=False)
class Array:
    """A data variable or a coordinate with its attributes, whose values are read on demand."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attrs: Mapping[str, Any]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]  # Gives values as stored, still packed.
    chunks: tuple[int, ...] | None = None
    compressed: bool = False

    @property
    def axes(self) -> tuple[str, ...]:
        """The dimensions of `values`: all but the one along which characters make a string."""
        return self.dims[:-1] if self.dtype == "S1" else self.dims

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension."""
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def is_text(self) -> bool:
        """Whether the values are strings or characters."""
        return self.dtype.kind in "SUOT"

    def text(self, attribute: str) -> str:
        """An attribute as stripped text, which is empty if the array lacks it."""
        value = self.attrs.get(attribute, "")
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        return str(value).strip()

    @cached_property
    def values(self) -> NDArray[Any]:
        """The whole array, unpacked or as strings. Only for coordinates: it is kept in memory."""
        check_count("coordinates", self.shape, MAX_COORDINATES)
        everything = (slice(None),) * len(self.dims)
        stored = np.asarray(self.read(everything))
        if self.is_text:
            return self._as_strings(stored)
        if stored.dtype.kind in "fiu":
            return decode(stored, self.attrs)
        return stored

    def _as_strings(self, stored: NDArray[Any]) -> NDArray[np.str_]:
        if self.dtype == "S1" and self.dims:
            stored = np.ascontiguousarray(stored).view(f"S{self.shape[-1]}")[..., 0]
        strings = []
        for entry in stored.ravel().tolist():
            string = entry.decode() if isinstance(entry, bytes) else str(entry)
            strings.append(string.strip())
        return np.array(strings).reshape(stored.shape)


def decode(stored: NDArray[Any], attrs: Mapping[str, Any], fill: float | None = None) -> Any:
    """Unpack stored values, and put NaN where they are missing.

    `fill` is the source's `fill_value`, which marks missing values beside the file's own markers.
    """
    values = stored
    if is_packed(attrs):
        values = _unpack(stored, attrs)
        if fill is not None:  # A user gives it as it reads, and not as it is packed.
            is_fill = abs(values - fill) <= precision(stored.dtype, attrs) / 2
            values = np.where(is_fill, np.nan, values)
    for marker in markers(stored.dtype, attrs, fill):
        is_missing = stored == marker
        if is_missing.any():
            values = np.where(is_missing, np.nan, values)
    return values


def is_packed(attrs: Mapping[str, Any]) -> bool:
    """Whether an array with these attributes must be unpacked to give physical values."""
    return any(key in attrs for key in PACKING)


def precision(dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> float:
    """The physical distance between two packed integers. It is 0 for any other array."""
    scale_factor = abs(float(np.ravel(attrs.get("scale_factor", 0))[0]))
    stored_spacing = 1 if dtype.kind in "iu" else 0
    return scale_factor * stored_spacing


def markers(dtype: np.dtype[Any], attrs: Mapping[str, Any], fill: float | None) -> set[Any]:
    """The stored values, other than NaN, that stand for a missing one."""
    # A marker of floats must be rounded as the values are, or it would equal none of them.
    marker_dtype = dtype if dtype.kind == "f" else np.float64
    missing_values = set()
    for marker in [fill, *(attrs.get(key) for key in MISSING_VALUE_ATTRIBUTES)]:
        with suppress(ValueError, TypeError), np.errstate(over="ignore"):
            numbers = np.ravel(np.asarray(marker, marker_dtype))
            missing_values.update(numbers[~np.isnan(numbers)])
    return missing_values


def _unpack(stored: NDArray[Any], attrs: Mapping[str, Any]) -> NDArray[Any]:
    """xarray does the unpacking, so that every value is rounded as it is there."""
    import xarray as xr

    packing = {key: attrs[key] for key in PACKING if key in attrs}
    flat = xr.Dataset({"stored": ("value", stored.ravel(), packing)})
    return xr.decode_cf(flat)["stored"].to_numpy().reshape(stored.shape)
