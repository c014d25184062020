"""The hashes that name versions, shards and cache entries.

Catalogs store them, so a change to any of these functions would orphan all that was built.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray


def digest(value: Any, length: int = 16) -> str:
    """Hash anything that JSON can hold, to `length` hex digits. The order of keys is ignored."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def array_digest(*arrays: NDArray[Any]) -> str:
    """Hash the arrays' types, shapes and values, to 32 hex digits."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(f"{array.dtype.str}{array.shape}".encode())
        hasher.update(np.ravel(array).data)
    return hasher.hexdigest()[:32]


def file_hash(path: Path) -> str:
    """Hash a local file's bytes with XXH3-128."""
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_if_readable(path: Path) -> str | None:
    """A file's hash, or None if there is no ordinary file that can be read."""
    try:
        return file_hash(path) if path.is_file() else None
    except OSError:
        return None
