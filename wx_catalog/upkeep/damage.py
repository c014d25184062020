"""Finding damage for `wx verify`: reading all that a dataset holds, against its recorded hashes.

The files are first listed, and then read on threads. A shard is linked from the pool and from every
version that holds it, so it is read once, and any damage is reported under each of its paths.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.inventory import INVENTORY
from wx_catalog.artifacts.manifest import (
    MANIFEST,
    Artifact,
    NewerFormatError,
    read_document,
)
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.artifacts.store import ZARR
from wx_catalog.artifacts.table import field_hashes, read_segment, stored_hashes
from wx_catalog.errors import WxError
from wx_catalog.frames.shards import DamagedShardError, ShardLayout, check_index, read_chunk
from wx_catalog.hashing import file_hash
from wx_catalog.runtime.machine import usable_cores
from wx_catalog.runtime.progress import progress

_RESULT_KINDS = ("model", "scores", "climatology")  # The artifacts that are no part of a version.
_MAX_THREADS = 16
_QUEUED_PER_THREAD = 16  # Enough that threads find work while a large file is waited for.


@dataclass(frozen=True)
class Damage:
    """A file that is missing, or does not hold what it should."""

    path: Path
    cause: str  # Follows the path in a message, as "is missing" does.
    artifact: Path | None = None  # The artifact's folder. None in the pool, and for records.
    pool_name: str | None = None  # For a file of the pool, and for a link to one.


@dataclass(frozen=True, eq=False)
class _ExpectedFile:
    """What an artifact's inventory says that one file holds."""

    path: Path
    size: int
    hash: str
    artifact: Path | None  # As in `Damage`.
    pool_name: str | None = None
    layout: ShardLayout | None = None  # For a shard.
    field_hashes: NDArray[np.uint64] | None = None  # (time, channel), if the table can be read.

    def damage(self, cause: str) -> Damage:
        """This file, as damaged."""
        return Damage(self.path, cause, self.artifact, self.pool_name)

    def check(self) -> str | None:
        """Read the file, and return what is wrong with it, if anything."""
        try:
            size = self.path.stat().st_size
            if size != self.size:
                return f"has {size} bytes, not {self.size}"
            if self.layout is not None:
                return self._check_shard(self.layout)
            return None if file_hash(self.path) == self.hash else "fails its checksum"
        except DamagedShardError as error:
            return error.cause
        except FileNotFoundError:
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"

    def _check_shard(self, layout: ShardLayout) -> str | None:
        """A shard's own checksums would pass for another shard, so the table is compared too."""
        chunk_count = check_index(self.path, layout)
        chunk = np.empty(layout.chunk_shape, layout.dtype)
        hashes = []
        for number in range(chunk_count):
            read_chunk(self.path, layout, number, chunk)
            hashes.append(field_hashes(chunk))
        if self.field_hashes is None or np.array_equal(np.ravel(hashes), self.field_hashes.ravel()):
            return None
        return "holds other values than its store records"


class _Content(NamedTuple):
    """What paths have in common if they are links to one file, and should hold the same."""

    device: int
    inode: int
    hash: str


def find_damage(folder: DatasetFolder, threads: int | None = None) -> tuple[list[Damage], int]:
    """A dataset's damaged files in the order of their paths, and the number of bytes read."""
    damage = list(_damaged_records(folder))
    links: dict[_Content, dict[Path, _ExpectedFile]] = {}
    pool = Pool(folder)
    with_unlinked_shards = []
    for artifact_path in _artifact_paths(folder):
        try:
            artifact = Artifact.open(artifact_path)
            files = list(_expected_files(artifact, pool))
        except NewerFormatError:
            raise
        except WxError:
            damage.append(_manifest_or_inventory_damage(artifact_path))
            continue
        if artifact.inventory.unlinked is not None:
            with_unlinked_shards.append(artifact)
        for file in files:
            try:
                status = file.path.stat()
            except OSError:
                if (
                    file.artifact
                ):  # One missing from the pool is harmless: versions have their links.
                    damage.append(file.damage("is missing"))
                continue
            content = _Content(status.st_dev, status.st_ino, file.hash)
            links.setdefault(content, {}).setdefault(file.path, file)

    distinct_files = [next(iter(same_file.values())) for same_file in links.values()]
    same_as = dict(zip(distinct_files, links.values(), strict=True))
    unlinked = _PoolCheck(with_unlinked_shards, pool)
    total = sum(file.size for file in distinct_files) + unlinked.bytes
    for file, cause in _run_checks(chain(distinct_files, unlinked.files()), total, threads):
        holders = same_as[file].values() if file in same_as else unlinked.holders(file)
        damage += [holder.damage(cause) for holder in holders]
    damage.sort(key=lambda file: file.path)
    return damage, total


def known_versions(folder: DatasetFolder) -> set[str]:
    """The dataset versions that are there, and those that "latest", a run or a tag names."""
    versions = set(folder.versions("dataset"))
    with suppress(WxError):
        pointers = [folder.latest(), *pins(folder).values()]
        versions.update(pointer["version"] for pointer in pointers if pointer)
        versions.update(folder.tags().values())
    return versions


def parts_of_version(folder: DatasetFolder, version: str) -> set[Path]:
    """The folders of the artifacts that make up a dataset version.

    Both its record and its manifest name them, so either may be damaged. The manifest prevails.
    """
    versions: dict[str, Any] = {}
    with suppress(WxError):
        versions |= read_record(folder, folder.newest_record(version) or "")["artifacts"]
    with suppress(WxError):
        versions |= folder.artifact("dataset", version).identity
    versions["dataset"] = version
    return {folder.artifact_dir(kind) / versions[kind] for kind in DATA_ASSETS if kind in versions}


def _run_checks(
    files: Iterable[_ExpectedFile], total_bytes: int, threads: int | None
) -> list[tuple[_ExpectedFile, str]]:
    """Each damaged file, with what is wrong. Ctrl-C waits only for the files being read."""
    # One more than the cores, because a thread spends part of its time waiting for the disk.
    threads = threads or min(usable_cores() + 1, _MAX_THREADS)
    executor = ThreadPoolExecutor(threads, "wx-verify")
    submitted = ((file, executor.submit(file.check)) for file in files)
    damaged = []
    try:
        with progress("Verifying", total_bytes, in_bytes=True) as advance:
            queued = deque(islice(submitted, _QUEUED_PER_THREAD * threads))
            while queued:
                file, check = queued.popleft()
                cause = check.result()
                if cause:
                    damaged.append((file, cause))
                advance(file.size)
                queued.extend(islice(submitted, 1))
    finally:
        executor.shutdown(cancel_futures=True)
    return damaged


def _damaged_records(folder: DatasetFolder) -> Iterator[Damage]:
    """Of the JSON files outside the artifacts, which have no hash, those that do not parse."""
    paths = [folder.records / f"{name}.json" for name in folder.record_names()]
    paths += folder.path.glob("latest.json")
    paths += folder.path.glob("tags/[!.]*.json")
    paths += folder.results.path.glob("runs/*/pin.json")
    for path in paths:
        try:
            read_document(path)
        except NewerFormatError:
            raise
        except WxError:
            yield Damage(path, "cannot be read")


def _manifest_or_inventory_damage(artifact_path: Path) -> Damage:
    """Why an artifact's files cannot be listed: its manifest, or else its inventory."""
    try:
        Artifact.open(artifact_path)
        name = INVENTORY
    except WxError:
        name = MANIFEST
    return Damage(artifact_path / name, "is missing or changed", artifact_path)


def _artifact_paths(folder: DatasetFolder) -> list[Path]:
    """The folders of all artifacts that should be whole."""
    paths: set[Path] = set()
    for version in known_versions(folder):
        paths |= parts_of_version(folder, version)
    for holder in {folder, folder.results}:
        for kind in _RESULT_KINDS:
            paths.update(holder.artifact_dir(kind) / version for version in holder.versions(kind))
    return sorted(paths)


def _expected_files(artifact: Artifact, pool: Pool) -> Iterator[_ExpectedFile]:
    """Each file of an artifact, and after each link the pool's file that it should lead to."""
    for name, (size, content_hash) in artifact.inventory.own.items():
        yield _ExpectedFile(artifact.path / name, size, content_hash, artifact.path)
    table = _TableHashes(artifact)
    for name, (size, pool_name) in artifact.inventory.linked.items():
        content_hash = pool_name  # The pool names each file by a hash of what it holds.
        link = _ExpectedFile(artifact.path / name, size, content_hash, artifact.path, pool_name)
        if name.startswith(ZARR):
            layout = ShardLayout.from_record(artifact.details["layout"])
            shard_number = int(link.path.name.split(".")[1])  # Of a name such as c.12.0.0.0.
            hashes = table.of_steps(shard_number * layout.steps, layout.steps)
            link = replace(link, layout=layout, field_hashes=hashes)
        yield link
        yield replace(link, path=pool.path(pool_name), artifact=None)


class _PoolCheck:
    """The shards of stores that link none. They may be millions, so each is listed in its turn."""

    def __init__(self, stores: list[Artifact], pool: Pool) -> None:
        self._stores = stores
        self._pool = pool
        self.bytes = sum(size for _, _, size, _ in self._each_once())

    def files(self) -> Iterator[_ExpectedFile]:
        """Each shard, as the first store that has it expects it."""
        for store, shards in groupby(self._each_once(), lambda shard: shard[0]):
            table = _TableHashes(store)
            layout = ShardLayout.from_record(store.details["layout"])
            for _, number, size, name in shards:
                hashes = table.of_steps(number * layout.steps, layout.steps)
                yield _ExpectedFile(self._pool.path(name), size, name, None, name, layout, hashes)

    def holders(self, file: _ExpectedFile) -> Iterator[_ExpectedFile]:
        """A file of the pool, and the same as part of each store that has it."""
        yield file
        for store in self._stores:
            if store.inventory.unlinked and file.hash in store.inventory.unlinked.names:
                yield replace(file, artifact=store.path)

    def _each_once(self) -> Iterator[tuple[Artifact, int, int, str]]:
        """Yield a store, and a shard's number in it, its size and its name."""
        seen = set()
        for store in self._stores:
            shards = store.inventory.unlinked
            assert shards is not None
            for number, size in enumerate(shards.sizes):
                name = shards.name(number)
                if name not in seen:
                    seen.add(name)
                    yield store, number, size, name


class _TableHashes:
    """The hash that a store's table records for each field. Each segment is read once."""

    def __init__(self, store: Artifact) -> None:
        self._store = store
        self._segments: dict[int, NDArray[np.uint64] | None] = {}

    def of_steps(self, first: int, count: int) -> NDArray[np.uint64] | None:
        """Hashes (time, channel) of one shard's steps, or None if their segment is damaged."""
        number, start = divmod(first, self._store.details["segment_steps"])
        if number not in self._segments:
            self._segments[number] = self._read(number)
        hashes = self._segments[number]
        return None if hashes is None else hashes[start : start + count]

    def _read(self, number: int) -> NDArray[np.uint64] | None:
        try:
            # A copy, so that the table's other columns do not stay in memory.
            return stored_hashes(read_segment(self._store, number)).copy()
        except WxError:
            return None
