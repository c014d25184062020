"""Seeded random numbers that no library's next release can change."""

import numpy as np
from numpy.typing import NDArray

SHUFFLE, SUBSET, RESAMPLE = range(3)


def random_keys(values: NDArray[np.integer], *seeds: int) -> NDArray[np.uint64]:
    """64 random bits for each value. Distinct values never share a key, so sorts have no ties."""
    key = np.zeros(1, np.uint64)
    for seed in seeds:
        key = _mix(key ^ np.uint64(seed))
    return _mix(_mix(values.astype(np.uint64)) ^ key)


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of SplitMix64, which is a bijection."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
