"""The int16 encoding: `value = packed * scale + offset`, with both set for each time and channel.

A scale keeps only 9 significant bits, so its product with a packed value is exact in float32.
The result is then the same whether or not a compiler fuses the multiply with the add.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING = -32768
_LARGEST = 32767
_SCALE_BITS = 9
_LEAST_SCALE = 2.0**-100  # Keeps clear of subnormal numbers, which accelerators flush to zero.


def pack(fields: NDArray[np.float32], out: NDArray[np.int16]) -> tuple[NDArray[np.float32], ...]:
    """Pack (field, lat, lon) into `out`. Returns each field's scale, offset and largest error."""
    finite = np.isfinite(fields)
    present = np.where(finite, fields, np.nan).astype(np.float64)
    low, high = (np.nan_to_num(end.reduce(present, (1, 2))) for end in (np.fmin, np.fmax))
    offset = ((low + high) / 2).astype(np.float32)
    needed = np.maximum(high - offset, offset - low) / _LARGEST
    mantissa, exponent = np.frexp(np.maximum(needed, _LEAST_SCALE))
    scale = np.ldexp(np.ceil(mantissa * 2**_SCALE_BITS), exponent - _SCALE_BITS).astype(np.float32)
    out[...] = np.where(finite, np.rint((present - _wide(offset)) / _wide(scale)), MISSING)
    error = np.nan_to_num(np.fmax.reduce(np.abs(unpack(out, scale, offset) - present), (1, 2)))
    return scale, offset, error.astype(np.float32)


def unpack(packed: Any, scale: Any, offset: Any, numpy: Any = np) -> Any:
    """Physical values for `packed` (..., lat, lon). `numpy` may be JAX's."""
    values = packed.astype(np.float32) * _wide(scale) + _wide(offset)
    return numpy.where(packed == MISSING, np.float32("nan"), values)


def _wide(per_field: Any) -> Any:
    return per_field[..., None, None]
