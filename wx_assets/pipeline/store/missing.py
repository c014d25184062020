"""The mask of points at which each channel is ever missing, such as land in a sea temperature.

It is gathered shard by shard. A mask is kept as the compressed bits of (channel, lat, lon), or as
no bytes at all where nothing is missing.
"""

import zlib
from collections.abc import Iterable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NOTHING_MISSING = b""
_ZLIB_LEVEL = 1


def shard_mask(values: NDArray[np.float32], rows: NDArray[Any]) -> bytes:
    """Return the mask of a shard's `values` (time, channel, lat, lon).

    `rows` (time, channel) are from the store's table, and count each field's finite points.
    A field with no values at all is a gap in time, and does not count. Nor does one with
    infinities.
    """
    points = prod(values.shape[2:])
    has_holes = (rows["finite"] > 0) & (rows["finite"] < points) & (rows["infinite"] == 0)
    if not has_holes.any():
        return _NOTHING_MISSING
    mask = np.zeros(values.shape[1:], bool)
    for channel in np.flatnonzero(has_holes.any(0)):
        fields = values[has_holes[:, channel], channel]
        mask[channel] = np.isnan(fields).any(0)
    return _compress(np.packbits(mask))


def merge_masks(masks: Iterable[bytes]) -> bytes:
    """Return the mask of the points that are missing in any of `masks`."""
    distinct = set(masks) - {_NOTHING_MISSING}
    if not distinct:
        return _NOTHING_MISSING
    if len(distinct) == 1:
        return distinct.pop()
    return _compress(reduce(np.bitwise_or, map(mask_bits, distinct)))


def mask_bits(mask: bytes) -> NDArray[np.uint8]:
    """Return a mask as `np.packbits` gives it. An empty mask gives a single zero byte."""
    bits = zlib.decompress(mask) if mask else b"\0"
    return np.frombuffer(bits, np.uint8)


def _compress(bits: NDArray[np.uint8]) -> bytes:
    return zlib.compress(bits.tobytes(), _ZLIB_LEVEL)
