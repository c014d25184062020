"""Results that can be worked out again. A damaged entry is a miss, never a failure."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import xxhash

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write

_SAVE_EVERY = 30  # Seconds of a ledger's work that a kill may cost.
LASTING = "lasting"  # The topic of the few entries that `gc` always keeps.


@dataclass
class Cache:
    """Bytes by a topic and a key, which is anything that JSON can hold.

    `gc` keeps the entries that were in use when an artifact that it keeps was made.
    """

    folder: DatasetFolder
    writable: bool = True
    _used: set[str] = field(default_factory=set)

    @property
    def root(self) -> Path:
        return self.folder.path / "cache"

    def get(self, topic: str, key: Any) -> memoryview | None:
        try:
            stored = memoryview((self.root / self.use(topic, key)).read_bytes())
        except OSError:
            return None
        return stored[8:] if stored[:8] == xxhash.xxh3_64_digest(stored[8:]) else None

    def put(self, topic: str, key: Any, value: bytes | memoryview) -> None:
        if self.writable:
            with atomic_write(self.root / self.use(topic, key), durable=False) as file:
                file.writelines([xxhash.xxh3_64_digest(value), value])

    def get_json(self, topic: str, key: Any) -> Any:
        stored = self.get(topic, key)
        return None if stored is None else json.loads(bytes(stored))

    def put_json(self, topic: str, key: Any, value: Any) -> None:
        self.put(topic, key, json.dumps(value).encode())

    def use(self, topic: str, key: Any) -> str:
        """Count an entry as in use, and give its path under `root`."""
        hashed = digest(key, 32)
        self._used.add(name := f"{topic}/{hashed[:2]}/{hashed}")
        return name

    def keep_for(self, artifact: Artifact, purpose: str = "making") -> None:
        uses = self.get_json("uses", key := [artifact.identity["kind"], artifact.version]) or {}
        if uses.get(purpose) != (used := sorted(self._used)):
            self.put_json("uses", key, uses | {purpose: used})

    def kept_for(self, kind: str, version: str) -> set[str]:
        uses = self.get_json("uses", [kind, version]) or {}
        return {name for used in uses.values() for name in used}


class CachedMapping:
    """One small fact for each of many files, in a single entry. Saved as it grows, and on exit."""

    def __init__(self, cache: Cache, name: Any) -> None:
        self._cache, self._name = cache, name
        self._entries: dict[str, Any] = cache.get_json(LASTING, name) or {}
        self._changed, self._saved_at, self._lock = False, time.monotonic(), threading.Lock()

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def put(self, key: str, value: Any) -> None:
        with self._lock:
            self._entries[key], self._changed = value, True
            if time.monotonic() - self._saved_at > _SAVE_EVERY:
                self._save()

    def keep_only(self, keys: Iterable[str]) -> None:
        for key in self._entries.keys() - set(keys):
            del self._entries[key]
            self._changed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._save()

    def _save(self) -> None:
        if self._changed:
            self._cache.put_json(LASTING, self._name, self._entries)
        self._changed, self._saved_at = False, time.monotonic()
