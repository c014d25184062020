"""Packed values: `scale_factor`, `add_offset` and `_Unsigned`, as CF and NetCDF define them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError

PACKING = ("scale_factor", "add_offset", "_Unsigned")

# As CDL and Fortran spell them too: -999s, 1.e20f, 1.0d20.
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?)[bsfdl]?")


def attribute_text(value: Any) -> str:
    """An attribute's value as stripped text."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return str(value).strip()


def attribute_numbers(value: Any) -> NDArray[Any]:
    """The numbers in an attribute, in their own type. Text is parsed, and may hold none."""
    if value is None:  # As most that are asked for are.
        return np.empty(0, np.int64)
    entries = np.ravel(value)
    if entries.dtype.kind in "fiu":
        return entries
    text = " ".join(attribute_text(entry) for entry in entries.tolist()).lower()
    spellings = []
    for word in re.split(r"[\s,;()\[\]]+", text):
        match = _NUMBER.fullmatch(word)
        if match:
            spellings.append(match[1].replace("d", "e"))
    are_integers = all(re.fullmatch(r"[-+]?\d{1,18}", spelling) for spelling in spellings)
    return np.array(spellings, str).astype(np.int64 if are_integers else np.float64)


@dataclass(frozen=True)
class ValuePacking:
    """How an array's stored numbers give physical values: `stored * scale + offset`."""

    stored_dtype: np.dtype[Any]
    dtype: np.dtype[Any]  # The same, with the sign that the writer meant.
    scale: Any  # Each a NumPy scalar, or None if the array has none.
    offset: Any

    @classmethod
    def of(cls, dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> Self:
        """The packing that these attributes state. Raises if it cannot be applied."""
        stored_dtype = dtype.newbyteorder("=")
        scale = _single_number(attrs, "scale_factor")
        offset = _single_number(attrs, "add_offset")
        return cls(stored_dtype, _meant_dtype(stored_dtype, attrs), scale, offset)

    @property
    def is_integer(self) -> bool:
        """Whether integers are stored."""
        return self.dtype.kind in "iu"

    @property
    def is_scaled(self) -> bool:
        """Whether physical values differ from stored ones."""
        return self.scale not in (None, 1) or self.offset not in (None, 0)

    @property
    def precision(self) -> float:
        """The physical distance between two packed integers. It is 0 for any other array."""
        return abs(float(self.scale)) if self.is_integer and self.scale is not None else 0.0

    def holds(self, number: float) -> bool:
        """Whether the array stores integers, and this is one that it can store."""
        if not self.is_integer or not float(number).is_integer():
            return False
        return bool(np.iinfo(self.dtype).min <= int(number) <= np.iinfo(self.dtype).max)

    def with_meant_sign(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The stored numbers, as unsigned ones if the writer meant them so, or the reverse."""
        return stored if self.dtype == self.stored_dtype else stored.astype(self.dtype)

    def unpack(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The physical values of stored numbers, each rounded as xarray rounds it."""
        numbers = self.with_meant_sign(stored)
        if self.scale is None and self.offset is None:
            return numbers
        values = numbers.astype(self._unpacked_dtype())
        with np.errstate(over="ignore", invalid="ignore"):  # Fill values may overflow.
            if self.scale is not None:
                values *= self.scale
            if self.offset is not None:
                values += self.offset
        return values

    def pack(self, physical: float) -> float:
        """The stored number, not yet rounded, that stands for a physical value."""
        scale = 1.0 if self.scale is None else float(self.scale)
        offset = 0.0 if self.offset is None else float(self.offset)
        return (float(physical) - offset) / scale if scale else np.nan

    def _unpacked_dtype(self) -> type[np.floating[Any]]:
        if not isinstance(self.scale, np.float32):
            return np.float64
        if self.offset is None:
            return np.float32
        is_32_bit_integer = self.is_integer and self.dtype.itemsize == 4
        if isinstance(self.offset, np.float32) and not is_32_bit_integer:
            return np.float32
        return np.float64


def _single_number(attrs: Mapping[str, Any], name: str) -> Any:
    value = attrs.get(name)
    if value is None:
        return None
    numbers = attribute_numbers(value)
    if len(numbers) != 1 or not np.isfinite(numbers[0]):
        raise WxError(f"its `{name}` is {value}, and not one number. Correct that attribute")
    if np.ndim(value) and numbers.dtype.kind == "f":  # xarray takes a list of one as a double.
        return np.float64(numbers[0])
    return numbers[0]


def _meant_dtype(dtype: np.dtype[Any], attrs: Mapping[str, Any]) -> np.dtype[Any]:
    """NetCDF-3 has no unsigned types, so attributes say where a signed one stands in."""
    if dtype.kind not in "iu":
        return dtype
    unsigned = attribute_text(attrs.get("_Unsigned", "")).lower()
    if unsigned == "false":
        return np.dtype(f"i{dtype.itemsize}")
    if unsigned == "true" or (dtype == np.int8 and _has_range_of_unsigned_bytes(attrs)):
        return np.dtype(f"u{dtype.itemsize}")
    return dtype


def _has_range_of_unsigned_bytes(attrs: Mapping[str, Any]) -> bool:
    """The older way to say `_Unsigned`: a range such as 0 to 255, or 0 to -1 as signed bytes."""
    limits = attribute_numbers(attrs.get("valid_range"))
    if not len(limits):
        limits = attribute_numbers([attrs.get("valid_min", 0), attrs.get("valid_max", 0)])
    if len(limits) != 2 or limits.dtype.kind == "f":
        return False
    low, high = limits.tolist()
    wraps_around = low == 0 and "valid_range" in attrs and -128 <= high < 0
    return bool(wraps_around or 0 <= low <= 127 < high <= 255)
