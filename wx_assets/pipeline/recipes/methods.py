"""Choosing how each field is regridded, where a mean of neighbouring values would be nonsense.

The mean of two soil types is no soil type, and that of 350° and 10° is not south.
"""

import re

import numpy as np
from numpy.typing import NDArray

from wx_assets.config.selection import Selection

_CLASS_NAMES = re.compile(
    r"slt|tvl|tvh|ptype|sotyp|vgtyp|lu_index|isltyp|ivgtyp|land_?use|land_?cover|lccs_class"
    r"|(soil|vegetation|precipitation|surface)_type|type_of_(low|high)_vegetation",
    re.IGNORECASE,
)
_CLASS_UNITS = re.compile(r".*(code ?table|categor|class).*", re.IGNORECASE)
_DIRECTION_UNITS = re.compile(r"°|deg(rees?)?([ _]?true)?", re.IGNORECASE)
_NO_UNITS = ("", "1", "~", "-", "none", "dimensionless", "unknown")
_MOST_CLASSES = 64


def regrid_method(
    selection: Selection,
    channel: str,
    variable: str,
    units: str,
    static_values: NDArray[np.float32] | None = None,
) -> str:
    """The method for one field: its entry in `regrid.methods`, or else what suits its values."""
    regrid = selection.regrid
    if regrid is None:
        raise ValueError("There is no `regrid` to choose a method for.")
    chosen = regrid.methods.get(channel) or regrid.methods.get(variable)
    if chosen:
        return chosen
    is_class_map = (
        selection.is_categorical(channel)
        or _CLASS_NAMES.fullmatch(variable)
        or _CLASS_UNITS.fullmatch(units)
        or (static_values is not None and _looks_like_classes(static_values, units))
    )
    if is_class_map:
        return "commonest" if regrid.method in ("conservative", "commonest") else "nearest"
    if _DIRECTION_UNITS.fullmatch(units.strip()):
        return "nearest"
    return regrid.method


def _looks_like_classes(values: NDArray[np.float32], units: str) -> bool:
    """Whether a field has no units and a few whole numbers. A mask of 0 and 1 is a fraction."""
    if units.strip().lower() not in _NO_UNITS:
        return False
    distinct = np.unique(values[np.isfinite(values)])
    is_mask = set(distinct.tolist()) <= {0, 1}
    return len(distinct) <= _MOST_CLASSES and not is_mask and bool((distinct % 1 == 0).all())
