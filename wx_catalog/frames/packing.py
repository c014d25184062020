"""The arithmetic of packing fields into int16: `value = packed * scale + offset`.

Each field, which is one channel at one time, has its own scale and offset. A scale keeps only 9
significant bits, so its product with a packed value is exact in float32. The result is then the
same whether or not a compiler fuses the multiply with the add.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = -32768  # Stands for NaN and for infinities.
UNPACKING_FORMULA = f"value = packed * scale + offset, or missing where packed is {MISSING}"

_LARGEST = 32767
_SCALE_BITS = 9
_MIN_SCALE = 2.0**-100  # Keeps clear of subnormal numbers, which accelerators flush to zero.
_GRID_AXES = (1, 2)
_BLOCK_VALUES = 64 << 10  # Few enough to stay in the core's cache from one step to the next.
# NumPy copies fields that are smaller than its buffer into that, which more than doubles the time.
_BUFFER_VALUES = 1024


class Packing(NamedTuple):
    """How some fields were packed. Each array is (field,), in the field's own units."""

    scale: NDArray[np.float32]
    offset: NDArray[np.float32]
    largest_error: NDArray[np.float32]


def pack(fields: NDArray[np.float32], out: NDArray[np.int16]) -> Packing:
    """Pack `fields` (field, lat, lon) into `out`, spreading each over the range of int16."""
    is_missing = ~np.isfinite(fields)
    values = fields.astype(np.float64)
    np.copyto(values, np.nan, where=is_missing)
    lowest = np.nan_to_num(np.fmin.reduce(values, _GRID_AXES))
    highest = np.nan_to_num(np.fmax.reduce(values, _GRID_AXES))
    offset = ((lowest + highest) / 2).astype(np.float32)
    scale = _round_scale_up(np.maximum(highest - offset, offset - lowest) / _LARGEST)

    # Each step works in place, as asking the system for new memory takes longer than the sums.
    packed = values - _over_grid(offset)
    packed /= _over_grid(scale)
    np.rint(packed, out=packed)
    np.copyto(packed, MISSING, where=is_missing)
    out[...] = packed

    unpacked = np.empty(fields.shape, np.float32)
    unpack_into(out, scale, offset, unpacked)
    errors = np.subtract(unpacked, values, out=values)
    np.abs(errors, out=errors)
    largest_error = np.nan_to_num(np.fmax.reduce(errors, _GRID_AXES))
    return Packing(scale, offset, largest_error.astype(np.float32))


def unpack(packed: Any, scale: Any, offset: Any, numpy: Any = np) -> Any:
    """Return physical values for `packed` (..., lat, lon). `numpy` may be `jax.numpy`."""
    values = packed.astype(np.float32) * _over_grid(scale) + _over_grid(offset)
    return numpy.where(packed == MISSING, np.float32("nan"), values)


def unpack_into(
    packed: NDArray[np.int16],
    scale: NDArray[np.float32],
    offset: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """Write what `unpack` gives into `out`, a few rows at a time and with no array in between."""
    scale, offset = _over_grid(scale), _over_grid(offset)
    height = packed.shape[-2]
    block_rows = max(_BLOCK_VALUES // packed.shape[-1], 1)
    with np.errstate():  # Restores the buffer size on exit.
        np.setbufsize(_BUFFER_VALUES)
        for first_row in range(0, height, block_rows):
            rows = np.s_[..., first_row : first_row + block_rows, :]
            source, target = packed[rows], out[rows]
            target[...] = source
            target *= scale
            target += offset
            if source.min(initial=0) == MISSING:
                np.copyto(target, np.float32("nan"), where=source == MISSING)


def _round_scale_up(least_scale: NDArray[np.float64]) -> NDArray[np.float32]:
    """Round up to the next number that has `_SCALE_BITS` significant bits."""
    mantissa, exponent = np.frexp(np.maximum(least_scale, _MIN_SCALE))
    whole_mantissa = np.ceil(mantissa * 2**_SCALE_BITS)
    return np.ldexp(whole_mantissa, exponent - _SCALE_BITS).astype(np.float32)


def _over_grid(per_field: Any) -> Any:
    return per_field[..., None, None]
