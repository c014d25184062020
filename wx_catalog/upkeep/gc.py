"""`wx gc`: removing versions that nothing needs, and then whatever only they used."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record, record_names
from wx_catalog.reuse.cache import LASTING, Cache
from wx_catalog.reuse.claims import claimed
from wx_catalog.reuse.pool import Pool
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.atomic import TEMPORARY_PREFIX, remove_tree
from wx_catalog.storage.locks import locked

Kept = set[tuple[str, str]]  # Kinds and versions.


def collect_garbage(
    folder: DatasetFolder,
    keep_days: float,
    *,
    dry_run: bool,
    in_use: Sequence[tuple[str, str]] = (),
) -> dict[str, Any]:
    """Marks from manifests and pins. If one of them cannot be read, nothing is removed."""
    since = time.time() - 86_400 * keep_days
    with ExitStack() as locks:
        if folder.path.exists() and not dry_run:
            for lock in dict.fromkeys(
                (folder.lock("build"), folder.lock("pins"), folder.results.lock("pins"))
            ):
                locks.enter_context(locked(lock))
        live = claimed(folder, tidy=not dry_run)
        reasons = _reasons(in_use, folder, live, since)
        kept = _mark(folder, reasons, live, since)
        removed = [version for version in folder.versions("dataset") if version not in reasons]
        doomed = list(_sweep(folder, kept, since))
        freed = _freed(doomed)
        with progress("Removing", 0 if dry_run else len(doomed)) as advance:
            for path in () if dry_run else doomed:
                _remove(path)
                advance(1)
    return {"dry_run": dry_run, "removed": removed, "kept": reasons, "bytes_freed": freed}


def _reasons(
    in_use: Sequence[tuple[str, str]], folder: DatasetFolder, live: Kept, since: float
) -> dict[str, list[str]]:
    """Why each version that stays does."""
    found = [(latest["version"], "latest")] if (latest := folder.latest()) else []
    found += [(version, f"tag {tag}") for tag, version in folder.tags().items()]
    for home in dict.fromkeys((folder, DatasetFolder(folder.catalog, folder.name))):
        found += [(pin["version"], f"run {run}") for run, pin in pins(home).items()]
    found += [(version, "being built") for kind, version in live if kind == "dataset"]
    found += [(folder.resolve(version), reason) for version, reason in in_use]
    found += [(version, "recent") for version in _recent(folder, since)]
    reasons: dict[str, list[str]] = {}
    for version, reason in dict.fromkeys(found):
        if (folder.artifact_dir("dataset") / version).exists():
            reasons.setdefault(version, []).append(reason)
    return reasons


def _recent(folder: DatasetFolder, since: float) -> Iterator[str]:
    """Made, or still the latest, since then: a reader that pinned nothing may have it open."""
    current = None
    for record in (read_record(folder, name) for name in record_names(folder)):
        version = record["artifacts"]["dataset"]
        if datetime.fromisoformat(record["built"]).timestamp() > since:
            yield from filter(None, (version, current if record["latest"] else None))
        current = version if record["latest"] else current


def _mark(folder: DatasetFolder, versions: dict[str, Any], live: Kept, since: float) -> Kept:
    kept = live | {("dataset", version) for version in versions}
    for version in versions:
        pinned = folder.artifact("dataset", version).identity
        kept |= {(kind, pinned[kind]) for kind in DATA_ASSETS[1:-1]}
    for name in record_names(folder):
        if name.partition("-")[2] in versions:
            kept.add(
                ("file_fingerprints", read_record(folder, name)["artifacts"]["file_fingerprints"])
            )
    for kind in DATA_ASSETS[:-1]:  # What a build that failed or was killed can still use.
        kept |= {
            (kind, v)
            for v in folder.versions(kind)
            if _is_newer(folder.artifact_dir(kind) / v, since)
        }
    indexes = (folder.artifact(*each) for each in kept if each[0] == "event_index")
    trained = {index.details["splits"]["train"]["digest"] for index in indexes}
    for version in folder.versions("climatology"):
        if folder.artifact("climatology", version).identity["train"] in trained:
            kept.add(("climatology", version))
    return kept


def _sweep(folder: DatasetFolder, kept: Kept, since: float) -> Iterator[Path]:
    """Versions come before their parts, so that a kill never leaves one without them."""
    pool, cache = Pool(folder), Cache(folder, writable=False)
    stores = (folder.artifact(*each) for each in kept if each[0] == "zarr_store")
    pooled = {name for store in stores for _, name in store.inventory.linked.values()}
    cached = {name for each in kept for name in cache.kept_for(*each)}
    cached |= {cache.use("uses", list(each)) for each in kept}
    for kind in (*DATA_ASSETS[::-1], "climatology"):
        yield from (
            folder.artifact_dir(kind) / v for v in folder.versions(kind) if (kind, v) not in kept
        )
    for home in (*map(folder.artifact_dir, DATA_ASSETS), folder.records, folder.path):
        yield from home.glob(f"{TEMPORARY_PREFIX}*")
    yield from folder.path.glob(pool.scratch.name)
    for path in pool.root.glob("*/*"):
        if path.name not in pooled and not _is_newer(path, since):
            yield path
    for path in cache.root.glob("*/*/*"):
        name = path.relative_to(cache.root).as_posix()
        lasting = name.startswith(LASTING) and not path.name.startswith(TEMPORARY_PREFIX)
        if not (name in cached or lasting or _is_newer(path, since)):
            yield path


def _is_newer(path: Path, since: float) -> bool:
    return path.stat().st_mtime > since


def _freed(doomed: list[Path]) -> int:
    """A file's bytes come free only with its last name."""
    names, facts = Counter[int](), {}
    for top in doomed:
        below = (Path(home, name) for home, _, files in os.walk(top) for name in files)
        for path in below if top.is_dir() else [top]:
            status = path.lstat()
            names[status.st_ino] += 1
            facts[status.st_ino] = status.st_nlink, status.st_size
    return sum(size for inode, (links, size) in facts.items() if names[inode] >= links)


def _remove(path: Path) -> None:
    if not path.is_dir():
        path.unlink()
    elif path.name.startswith(TEMPORARY_PREFIX):
        shutil.rmtree(path)
    else:
        remove_tree(path)
