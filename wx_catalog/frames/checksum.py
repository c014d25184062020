"""CRC-32C, the checksum of Zarr v3, as a C function that runs without the GIL."""

import ctypes
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

CRC_BYTES = 4

# uint32_t crc32c_extend(uint32_t crc_so_far, const void *address, size_t size)
_ExtendCrc = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t)


def _extend_in_python(crc: int, address: int, size: int) -> int:
    return google_crc32c.extend(crc, ctypes.string_at(address, size))


def _find_extend() -> Any:
    """Return `crc32c_extend` from the C library in the wheel, or its slower Python binding."""
    try:
        from google_crc32c import _crc32c

        return _ExtendCrc(("crc32c_extend", ctypes.CDLL(_crc32c.__file__)))
    except (ImportError, OSError, AttributeError):
        return _ExtendCrc(_extend_in_python)


_extend = _find_extend()
EXTEND_ADDRESS = ctypes.cast(_extend, ctypes.c_void_p).value or 0  # For compiled code to call.


def crc32c(array: NDArray[Any]) -> bytes:
    """Return the checksum of an array, as the four bytes that follow it in a shard."""
    values = np.ascontiguousarray(array)
    return _extend(0, values.ctypes.data, values.nbytes).to_bytes(CRC_BYTES, "little")
