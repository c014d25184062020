"""An array with named axes and attributes, and turning what it stores into physical values."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.model.limits import MOST_COORDINATES, check_count

PACKING = ("scale_factor", "add_offset", "_Unsigned")
MARKERS = ("_FillValue", "missing_value")


@dataclass(frozen=True, eq=False)
class Array:
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    attrs: Mapping[str, Any]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]  # As it is stored.
    chunks: tuple[int, ...] | None = None
    compressed: bool = False

    @property
    def axes(self) -> tuple[str, ...]:
        """`dims`, less the one along which single characters make a text."""
        return self.dims[:-1] if self.dtype == "S1" else self.dims

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "SUOT"

    def text(self, attribute: str) -> str:
        value = self.attrs.get(attribute, "")
        return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()

    @cached_property
    def values(self) -> NDArray[Any]:
        """All of a coordinate."""
        check_count("coordinates", self.shape, MOST_COORDINATES)
        stored = np.asarray(self.read((slice(None),) * len(self.dims)))
        if not self.is_text:
            return decode(stored, self.attrs) if stored.dtype.kind in "fiu" else stored
        if self.dtype == "S1" and self.dims:
            stored = np.ascontiguousarray(stored).view(f"S{self.shape[-1]}")[..., 0]
        words = [w.decode() if isinstance(w, bytes) else str(w) for w in stored.ravel().tolist()]
        return np.array([word.strip() for word in words]).reshape(stored.shape)


def decode(stored: NDArray[Any], attrs: Mapping[str, Any], fill: float | None = None) -> Any:
    """Unpacked by xarray, so that every value is rounded as it is there."""
    values = stored
    if is_packed(attrs):
        import xarray as xr

        packing = {key: attrs[key] for key in PACKING if key in attrs}
        flat = xr.Dataset({"stored": ("value", stored.ravel(), packing)})
        values = xr.decode_cf(flat)["stored"].to_numpy().reshape(stored.shape)
        if fill is not None:  # A user gives it as it reads, and not as it is packed.
            values = np.where(
                abs(values - fill) <= precision(stored.dtype, attrs) / 2, np.nan, values
            )
    for marker in markers(stored.dtype, attrs, fill):
        if (missing := stored == marker).any():
            values = np.where(missing, np.nan, values)
    return values


def is_packed(attrs: Mapping[str, Any]) -> bool:
    return any(key in attrs for key in PACKING)


def precision(dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> float:
    return abs(float(np.ravel(attrs.get("scale_factor", 0))[0])) * (dtype.kind in "iu")


def markers(dtype: np.dtype[Any], attrs: Mapping[str, Any], fill: float | None) -> set[Any]:
    """The stored values that stand for a missing one."""
    found = set()
    for given in (fill, *(attrs.get(key) for key in MARKERS)):
        with suppress(ValueError, TypeError), np.errstate(over="ignore"):
            numbers = np.ravel(np.asarray(given, dtype if dtype.kind == "f" else np.float64))
            found.update(numbers[~np.isnan(numbers)])
    return found
