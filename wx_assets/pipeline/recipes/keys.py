"""Keys of fields: a 64-bit hash, for each valid time, of all that decides a channel's values.

Two fields with one key are equal, so a build takes a field from the previous store where the key
is the same. Keys are worked out for all times at once, and without reading any value.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.hashing import digest

Keys = NDArray[np.uint64]


def key_of(identity: Any) -> Keys:
    """The key of anything that JSON can hold, as an array of one."""
    return np.array([int(digest(identity), 16)], np.uint64)


def combined(first: Keys, *others: Keys) -> Keys:
    """One key for each time from several, whose order counts. The arrays broadcast."""
    keys = first
    for other in others:
        keys = _scrambled(_scrambled(keys) + other)
    return keys


def _scrambled(keys: Keys) -> Keys:
    """The finalizer of SplitMix64: each bit of the result depends on every bit of the key."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
