"""Which points of each channel are ever missing, gathered shard by shard."""

import zlib
from collections.abc import Iterable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray


def shard_mask(values: NDArray[np.float32], rows: NDArray[Any]) -> bytes:
    """Compressed bits (channel, lat, lon), or nothing. A blank field is a gap, and no mask."""
    partial = (rows["finite"] > 0) & (rows["finite"] < prod(values.shape[2:]))
    partial &= rows["infinite"] == 0
    if not partial.any():
        return b""
    mask = np.zeros(values.shape[1:], bool)
    for channel in np.flatnonzero(partial.any(0)):
        mask[channel] = np.isnan(values[partial[:, channel], channel]).any(0)
    return zlib.compress(np.packbits(mask).tobytes(), 1)


def merge_masks(masks: Iterable[bytes]) -> bytes:
    distinct = set(masks) - {b""}
    if len(distinct) < 2:
        return b"".join(distinct)
    each = (np.frombuffer(zlib.decompress(mask), np.uint8) for mask in distinct)
    return zlib.compress(reduce(np.bitwise_or, each).tobytes(), 1)


def mask_bits(mask: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(zlib.decompress(mask) if mask else b"\0", np.uint8)
