"""A dataset's cache of intermediate results, such as file hashes, headers and partial statistics.

All of it can be worked out again from the sources, so a damaged entry is a miss, never a failure.
Each entry is one file under `cache/`: an XXH3-64 checksum, and then the value.
"""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import xxhash

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import atomic_write

LASTING = "lasting"  # The topic of the few entries that `gc` always keeps.
_USES = "uses"  # The topic that lists, for each artifact, the entries that it needs.
_BUNDLES = "bundles"
_CHECKSUM_BYTES = 8
_SECONDS_BETWEEN_SAVES = 30  # Of a `CachedMapping`: the most work that a kill can cost.


@dataclass
class Cache:
    """Bytes stored by a topic and a key, which is anything that JSON can hold.

    It remembers which entries it has read or written. `keep_for` ties these to an artifact, and
    `gc` then keeps them for as long as it keeps the artifact.
    """

    folder: DatasetFolder
    writable: bool = True
    _used: set[str] = field(default_factory=set)

    @cached_property
    def root(self) -> Path:
        """The folder that holds the entries."""
        return self.folder.path / "cache"

    def get(self, topic: str, key: Any) -> memoryview | None:
        """The value of an entry, or None if it is missing or damaged."""
        return self._read(self.mark_used(topic, key))

    def put(self, topic: str, key: Any, value: bytes | memoryview) -> None:
        """Store an entry. A cache that is not writable drops it."""
        if not self.writable:
            return
        path = self.root / self.mark_used(topic, key)
        with atomic_write(path, durable=False) as file:
            file.writelines([xxhash.xxh3_64_digest(value), value])

    def get_json(self, topic: str, key: Any) -> Any:
        """The value that `put_json` stored, or None if it is missing or damaged."""
        content = self.get(topic, key)
        return None if content is None else json.loads(bytes(content))

    def put_json(self, topic: str, key: Any, value: Any) -> None:
        """Store a value as JSON."""
        self.put(topic, key, json.dumps(value).encode())

    def mark_used(self, topic: str, key: Any) -> str:
        """Count an entry as in use without reading it, and return its path under `root`."""
        entry = _entry_path(topic, key)
        self._used.add(entry)
        return entry

    def keep_for(self, artifact: Artifact, purpose: str = "making") -> None:
        """Record that `artifact` needs the entries used so far.

        Each `purpose` has a list of its own, so that auditing a store does not replace the list
        from making it.
        """
        key = [artifact.identity["kind"], artifact.version]
        entries_by_purpose = self.get_json(_USES, key) or {}
        entries = sorted(self._used)
        if entries_by_purpose.get(purpose) != entries:
            self.put_json(_USES, key, entries_by_purpose | {purpose: entries})

    def kept_for(self, kind: str, version: str) -> set[str]:
        """The paths under `root` that `keep_for` recorded for an artifact, and the record's own."""
        key = [kind, version]
        entries = {self.mark_used(_USES, key)}
        entries_by_purpose = self.get_json(_USES, key) or {}
        entries = entries.union(*entries_by_purpose.values())
        bundles = [entry for entry in entries if entry.startswith(f"{_BUNDLES}/")]
        return entries.union(*(json.loads(bytes(self._read(each) or b"[]")) for each in bundles))

    def put_bundle(self, key: Any, topic: str, keys: Iterable[Any]) -> None:
        """List some entries under one key, so that `use_bundle` need not name them all again."""
        self.put_json(_BUNDLES, key, [_entry_path(topic, each) for each in keys])

    def use_bundle(self, key: Any) -> None:
        """Count all entries of a bundle as in use."""
        self.mark_used(_BUNDLES, key)

    def _read(self, entry: str) -> memoryview | None:
        try:
            content = memoryview((self.root / entry).read_bytes())
        except OSError:
            return None
        checksum = content[:_CHECKSUM_BYTES]
        value = content[_CHECKSUM_BYTES:]
        return value if checksum == xxhash.xxh3_64_digest(value) else None


def _entry_path(topic: str, key: Any) -> str:
    key_hash = digest(key, 32)
    return f"{topic}/{key_hash[:2]}/{key_hash}"


class CachedMapping:
    """One small fact for each of many files, such as its hash, held in a single cache entry.

    Use it in a `with` block to change it. It is saved now and then as it grows, and at the end.
    """

    def __init__(self, cache: Cache, name: Any) -> None:
        self._cache = cache
        self._name = name
        self._values: dict[str, Any] = cache.get_json(LASTING, name) or {}
        self._has_changed = False
        self._saved_at = time.monotonic()
        self._lock = threading.Lock()

    def get(self, key: str) -> Any:
        """The value for `key`, or None."""
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        """Set a value that JSON can hold. Several threads may call this at once."""
        with self._lock:
            self._values[key] = value
            self._has_changed = True
            if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
                self._save()

    def keep_only(self, keys: Iterable[str]) -> None:
        """Forget every other key."""
        for key in self._values.keys() - set(keys):
            del self._values[key]
            self._has_changed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._save()

    def _save(self) -> None:
        if self._has_changed:
            self._cache.put_json(LASTING, self._name, self._values)
        self._has_changed = False
        self._saved_at = time.monotonic()
