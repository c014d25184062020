"""Finding damage: reading everything that the kept versions hold, against its recorded hash."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.manifest import (
    INVENTORY,
    MANIFEST,
    Artifact,
    NewerFormatError,
    read_document,
)
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record, record_names
from wx_catalog.artifacts.store import ZARR
from wx_catalog.artifacts.table import field_hashes, read_segment, stored_hashes
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import DamagedShardError, ShardLayout, check_index, read_chunk
from wx_catalog.hashing import file_hash
from wx_catalog.reuse.pool import Pool
from wx_catalog.runtime.machine import usable_cores
from wx_catalog.runtime.progress import progress

RESULTS = ("model", "scores", "climatology")


@dataclass(frozen=True)
class Damage:
    path: Path
    cause: str
    artifact: Path | None = None  # None for the pool's own files, and for records.
    pooled: str | None = None  # Its name in the pool, if it is a link.


@dataclass(frozen=True, eq=False)
class _Check:
    """One file's content, which may have several names."""

    path: Path
    size: int
    hash: str
    layout: ShardLayout | None = None
    fields: NDArray[np.uint64] | None = None  # For a shard whose table is whole.

    def __call__(self) -> str | None:
        try:
            if (size := self.path.stat().st_size) != self.size:
                return f"has {size} bytes, not {self.size}"
            if self.layout is None:
                return None if file_hash(self.path) == self.hash else "fails its checksum"
            return self._of_shard(self.layout)
        except DamagedShardError as error:
            return error.args[1]
        except OSError as error:
            return f"cannot be read ({error.strerror})"

    def _of_shard(self, layout: ShardLayout) -> str | None:
        count = check_index(self.path, layout)
        chunk, hashes = np.empty(layout.chunk_shape, layout.dtype), []
        for number in range(count):
            read_chunk(self.path, layout, number, chunk)
            hashes.append(field_hashes(chunk))
        if self.fields is not None and not np.array_equal(np.ravel(hashes), self.fields.ravel()):
            return "holds other values than its store records"
        return None


def find_damage(folder: DatasetFolder, threads: int | None = None) -> tuple[list[Damage], int]:
    """Also returns the bytes read. A file that many versions share is read once."""
    pool = Pool(folder)
    damage = list(_of_records(folder))
    checks: dict[Any, _Check] = {}
    names: dict[_Check, dict[Path, tuple[Path | None, str | None]]] = {}
    for place in _artifacts(folder):
        try:
            wanted = list(_checks(Artifact.open(place)))
        except NewerFormatError:
            raise
        except WxError:
            name = INVENTORY if _opens(place) else MANIFEST
            damage.append(Damage(place / name, "is missing or changed", place))
            continue
        for check, pooled in wanted:
            copies = [(check.path, place), *([(pool.path(pooled), None)] if pooled else [])]
            for path, owner in copies:
                try:
                    key = (status := path.stat()).st_dev, status.st_ino, check.hash
                except OSError:
                    damage += [Damage(path, "is missing", owner, pooled)] if owner else []
                    continue
                own = checks.setdefault(key, replace(check, path=path))
                names.setdefault(own, {})[path] = owner, pooled
    for check, cause in _run_checks([*names], threads):
        damage += (
            [Damage(path, cause, *rest) for path, rest in names[check].items()] if cause else []
        )
    return sorted(damage, key=lambda each: each.path), sum(check.size for check in names)


def _run_checks(checks: list[_Check], threads: int | None) -> Iterator[tuple[_Check, str | None]]:
    # One more than the cores, because a thread spends part of its time waiting for the disk.
    threads = threads or min(usable_cores() + 1, 16)
    with (
        ThreadPoolExecutor(threads, "wx-verify") as pool,
        progress("Verifying", sum(check.size for check in checks), in_bytes=True) as advance,
    ):
        for check, cause in zip(checks, pool.map(_Check.__call__, checks), strict=True):
            advance(check.size)
            yield check, cause


def parts_of_version(folder: DatasetFolder, version: str) -> set[Path]:
    """From its manifest, or else from its record."""
    pinned: dict[str, Any] = {}
    with suppress(WxError):
        pinned = read_record(folder, folder.newest_record(version) or "")["artifacts"]
    with suppress(WxError):
        pinned = pinned | folder.artifact("dataset", version).identity
    pinned = pinned | {"dataset": version}
    return {folder.artifact_dir(kind) / pinned[kind] for kind in DATA_ASSETS if kind in pinned}


def known_versions(folder: DatasetFolder) -> set[str]:
    """Those that are there, and those that should be."""
    versions = set(folder.versions("dataset"))
    with suppress(WxError):
        versions.update(pin["version"] for pin in (folder.latest(), *pins(folder).values()) if pin)
        versions.update(folder.tags().values())
    return versions


def _artifacts(folder: DatasetFolder) -> list[Path]:
    places = {place for v in known_versions(folder) for place in parts_of_version(folder, v)}
    for home in {folder, folder.results}:
        places.update(home.artifact_dir(kind) / v for kind in RESULTS for v in home.versions(kind))
    return sorted(places)


def _opens(place: Path) -> bool:
    with suppress(WxError):
        return bool(Artifact.open(place))
    return False


def _of_records(folder: DatasetFolder) -> Iterator[Damage]:
    paths = [
        *(folder.records / f"{name}.json" for name in record_names(folder)),
        *folder.path.glob("latest.json"),
        *folder.path.glob("tags/[!.]*.json"),
        *folder.results.path.glob("runs/*/pin.json"),
    ]
    for path in paths:
        try:
            read_document(path)
        except NewerFormatError:
            raise
        except WxError:
            yield Damage(path, "cannot be read")


def _checks(artifact: Artifact) -> Iterator[tuple[_Check, str | None]]:
    for name, (size, hashed) in artifact.inventory.own.items():
        yield _Check(artifact.path / name, size, hashed), None
    tables: dict[int, Any] = {}
    for name, (size, pooled) in artifact.inventory.linked.items():
        check = _Check(artifact.path / name, size, pooled)
        if name.startswith(ZARR):
            layout = ShardLayout(**artifact.details["layout"])
            first = int(check.path.name.split(".")[1]) * layout.steps
            number, start = divmod(first, artifact.details["segment_steps"])
            if number not in tables:
                tables[number] = _hashes(artifact, number)
            fields = (
                None if tables[number] is None else tables[number][start : start + layout.steps]
            )
            check = replace(check, layout=layout, fields=fields)
        yield check, pooled


def _hashes(artifact: Artifact, number: int) -> NDArray[np.uint64] | None:
    with suppress(WxError):
        return stored_hashes(read_segment(artifact, number)).copy()
    return None
