"""The stored numbers that mark a missing value: `_FillValue`, `missing_value` and flags.

CF asks for markers in the type and the units in which the values are stored. Writers also give
them as text, in another type, with another sign, or unpacked.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from wx_assets.sources.cf.packing import ValuePacking, attribute_numbers, attribute_text

MISSING_VALUE_ATTRIBUTES = ("_FillValue", "missing_value")

_MIN_CONVENTIONAL_MARKER = 99  # In size, as -99, -999 and 32767 are.
_UNITS_OF_A_QUANTITY = re.compile(r"(%|percent|K|kelvin|deg_?C|[ckm]?m|kg|h?Pa|W|J|dBZ)(\W.*)?")


def literal_markers(dtype: np.dtype[Any], declared: list[Any]) -> set[Any]:
    """The declared markers, other than NaN, taken as stored numbers just as they stand."""
    # A marker of floats must be rounded as the values are, or it would equal none of them.
    marker_dtype = dtype if dtype.kind == "f" else np.float64
    markers = set()
    for marker in declared:
        with suppress(ValueError, TypeError), np.errstate(over="ignore"):
            numbers = np.ravel(np.asarray(marker, marker_dtype))
            markers.update(numbers[~np.isnan(numbers)])
    return markers


def declared_markers(packing: ValuePacking, attrs: Mapping[str, Any]) -> set[Any]:
    """The stored numbers that `_FillValue` and `missing_value` stand for."""
    fill_values = attribute_numbers(attrs.get("_FillValue"))
    markers: set[Any] = set()
    for number in fill_values:
        markers |= _as_stored(number, packing) or as_packed(number, packing)
    for number in attribute_numbers(attrs.get("missing_value")):
        is_in_stored_units = number.dtype.kind != "f" or number in fill_values
        if is_in_stored_units:
            markers |= _as_stored(number, packing) or as_packed(number, packing)
        else:
            markers |= _in_either_units(number, packing)
    return markers


def user_markers(packing: ValuePacking, fill_value: float | None) -> set[Any]:
    """The stored numbers that a source's `fill_value` marks, besides those that unpack to it."""
    if fill_value is None:
        return set()
    return _in_either_units(np.float64(fill_value), packing)


def flag_markers(packing: ValuePacking, attrs: Mapping[str, Any]) -> set[Any]:
    """The `flag_values` of a physical quantity, such as "land" among sea ice concentrations.

    A variable of categories has none: its flags are its values. Nor is a flag of 0 ever missing.
    """
    has_units = _UNITS_OF_A_QUANTITY.fullmatch(attribute_text(attrs.get("units", "")))
    if "flag_masks" in attrs or not (packing.is_scaled or has_units):
        return set()
    markers: set[Any] = set()
    for number in attribute_numbers(attrs.get("flag_values")):
        if number != 0:
            markers |= _as_stored(number, packing)
    return markers


def _as_stored(number: Any, packing: ValuePacking) -> set[Any]:
    """A marker in stored units, in the array's type. There is none if that cannot hold it."""
    dtype = packing.stored_dtype
    if not packing.is_integer:
        # Doubles may hold a float's 1e20 as it was typed, or as a float rounds it.
        return literal_markers(dtype, [number, str(number)] if dtype.itemsize == 8 else [number])
    if not float(number).is_integer():
        return set()
    bits = 8 * dtype.itemsize
    has_same_width = number.dtype.kind in "iu" and number.dtype.itemsize == dtype.itemsize
    either_sign_counts = packing.dtype != dtype or has_same_width or bits == 8
    fits_with_a_sign = -(2 ** (bits - 1)) <= int(number) < 2**bits
    if packing.holds(number) or (either_sign_counts and fits_with_a_sign):
        return {np.uint64(int(number) % 2**bits).astype(dtype)}
    return set()


def as_packed(number: Any, packing: ValuePacking) -> set[Any]:
    """The integer to which a marker in physical units is packed, if the array can hold it."""
    if not packing.is_scaled:
        return set()
    nearest = np.rint(packing.pack(number))
    return _as_stored(nearest, packing) if packing.holds(nearest) else set()


def _in_either_units(number: Any, packing: ValuePacking) -> set[Any]:
    """A marker whose type says that it is unpacked, although writers often mean it as stored."""
    stored = _as_stored(number, packing)
    packed = as_packed(number, packing)
    if not stored or not packed:
        return stored or packed
    if abs(number) < _MIN_CONVENTIONAL_MARKER:  # As a stored number, it is an ordinary value.
        return packed
    position = packing.pack(number)
    limits = np.iinfo(packing.dtype)
    is_packed_exactly = abs(position - round(position)) < 0.01
    is_extreme = not limits.min + 2 < position < limits.max - 2
    return stored | packed if is_packed_exactly or is_extreme else stored
