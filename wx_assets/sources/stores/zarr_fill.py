"""What a Zarr array's own fill value means: a missing point, a real value, or either.

Zarr only says that it is the value of a chunk that is not stored. In version 2, xarray keeps
`_FillValue` there, but zarr-python puts 0 there unasked. In version 3, xarray keeps `_FillValue`
as an attribute, while other writers still use the fill value for it.
"""

import base64
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from wx_assets.config.sources import ReadOptions
from wx_assets.sources.cf.arrays import Array
from wx_assets.sources.cf.decoding import MissingRules
from wx_assets.sources.cf.markers import literal_markers
from wx_assets.sources.cf.packing import attribute_numbers

_MIN_UNPHYSICAL_VALUE = 1e19  # Fill values such as 1e20 and 9.97e36 lie above it.


def with_zarr_fill(array: Array, stored: Any, options: ReadOptions) -> Array:
    """The CF view of zarr-python's array `stored`, with its fill value as the writer meant it."""
    if array.dtype.kind not in "fiu":
        return array
    attrs = dict(array.attrs)
    if isinstance(attrs.get("_FillValue"), str):
        attrs["_FillValue"] = _from_base64(attrs["_FillValue"], array.dtype)
    rules = MissingRules(valid_range=options.valid_range)
    meaning = _meaning(stored)
    if meaning == "either" and options.zarr_fill is None:
        rules = rules._replace(doubtful_fill=stored.fill_value)
    elif meaning == "missing" or (meaning == "either" and options.zarr_fill == "missing"):
        if "_FillValue" in attrs:
            rules = rules._replace(format_fills=(stored.fill_value,))
        else:
            attrs["_FillValue"] = stored.fill_value
    return replace(array, attrs=attrs, rules=rules)


def is_fill_ambiguous(stored: Any) -> bool:
    """Whether only the option `zarr_fill` can tell what an array's fill value means."""
    return stored.dtype.kind in "fiu" and _meaning(stored) == "either"


def fill_corrections(stored: Any) -> list[str]:
    """The causes for which an earlier release may have read other values from a field."""
    if stored.dtype.kind not in "fiu":
        return []
    meaning = _meaning(stored)
    fill = stored.fill_value
    has_plain_fill = fill is not None and abs(float(fill)) <= _MIN_UNPHYSICAL_VALUE
    is_only_marker = stored.metadata.zarr_format == 2 and "_FillValue" not in stored.attrs
    was_missing = not _is_in_degrees(stored)
    has_changed = has_plain_fill and is_only_marker and was_missing != (meaning == "missing")
    if meaning == "either" or has_changed:
        return ["Zarr's fill value is missing only where the store or `zarr_fill` says so"]
    return []


def _is_in_degrees(stored: Any) -> bool:
    """Whether it is in degrees of any kind, among which 0 is an ordinary value."""
    return "degree" in str(stored.attrs.get("units"))


def _meaning(stored: Any) -> str:
    """One of "missing", "value" and "either"."""
    fill = stored.fill_value
    is_version_2 = stored.metadata.zarr_format == 2
    if fill is None:
        return "value"
    if np.isnan(fill):
        return "missing" if is_version_2 and not _is_in_degrees(stored) else "value"
    if abs(float(fill)) > _MIN_UNPHYSICAL_VALUE:
        return "missing"
    own_fill = stored.attrs.get("_FillValue")
    if isinstance(own_fill, str):
        own_fill = _from_base64(own_fill, stored.dtype)
    missing_value = stored.attrs.get("missing_value")
    if is_version_2 and own_fill is None and fill != 0:
        return "missing"
    if fill in literal_markers(stored.dtype, [own_fill, missing_value]):
        return "missing" if is_version_2 else "value"  # The attribute marks it in any case.
    if fill != 0:
        return "either"
    has_other_marker = own_fill is not None or missing_value is not None
    is_default = has_other_marker or not is_version_2 or _is_in_degrees(stored)
    return "value" if is_default else "either"


def _from_base64(text: str, dtype: np.dtype[Any]) -> Any:
    """xarray writes the marker of floats as a double in base64. Other text stays as it is."""
    if len(attribute_numbers(text)):
        return text
    with suppress(ValueError):
        content = base64.b64decode(text, validate=True)
        if len(content) == 8:
            return np.frombuffer(content, "<f8")[0]
        if len(content) == dtype.itemsize:
            return np.frombuffer(content, dtype.newbyteorder("<"))[0]
    return text
