"""Results that can be worked out again. A damaged entry is a miss, never a failure."""

import json
from pathlib import Path
from typing import Any

import xxhash

from wx_training.artifacts.files import atomic_write
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.manifest import digest


class Cache:
    """Bytes by key, where a key is anything that JSON can hold."""

    def __init__(self, folder: DatasetFolder, topic: str) -> None:
        self._root = folder.path / "cache" / topic

    def get(self, key: Any) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, value = stored[:8], stored[8:]
        return value if checksum == xxhash.xxh3_64_digest(value) else None

    def put(self, key: Any, value: bytes) -> None:
        with atomic_write(self._path(key), durable=False) as file:
            file.write(xxhash.xxh3_64_digest(value) + value)

    def get_json(self, key: Any) -> Any:
        stored = self.get(key)
        return None if stored is None else json.loads(stored)

    def put_json(self, key: Any, value: Any) -> None:
        self.put(key, json.dumps(value).encode())

    def _path(self, key: Any) -> Path:
        name = digest(key, 32)
        return self._root / name[:2] / name
