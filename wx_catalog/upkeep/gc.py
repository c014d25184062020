"""`wx gc`: removing the dataset versions that nothing needs, and whatever only they used.

It works in three steps: choose the versions to keep, mark the artifacts that these need, and remove
every other artifact, pool file and cache entry. Provenance records, runs and models always stay.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DATA_ASSETS, DatasetFolder
from wx_catalog.artifacts.manifest import Artifact
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.pool import Pool
from wx_catalog.artifacts.provenance import RECEIVED, read_record
from wx_catalog.artifacts.zarr_view import views_of
from wx_catalog.reuse.cache import LASTING, Cache
from wx_catalog.reuse.claims import ArtifactId, claimed_artifacts
from wx_catalog.runtime.progress import progress
from wx_catalog.storage.atomic import TEMPORARY_PREFIX, remove_tree
from wx_catalog.storage.locks import locked

_SECONDS_PER_DAY = 86_400
# The artifacts that a dataset version names in its manifest.
_PINNED_KINDS = ("zarr_store", "event_index", "normalization_stats")


def collect_garbage(
    folder: DatasetFolder,
    keep_days: float,
    *,
    dry_run: bool,
    in_use: Sequence[tuple[str, str]] = (),
    keep_latest: bool = True,
) -> dict[str, Any]:
    """Remove what nothing needs, and return which versions went and why the others stayed.

    What was made, or was the latest, in the last `keep_days` stays. `in_use` names more versions to
    keep, each with its reason. Without `keep_latest`, being the latest is no reason. If a manifest
    or a pin cannot be read, nothing is removed.
    """
    folder.check_local("`wx gc`")
    cutoff = time.time() - _SECONDS_PER_DAY * keep_days
    needs_locks = folder.path.exists() and not dry_run
    with _locked_against_builds_and_pins(folder) if needs_locks else nullcontext():
        claimed = claimed_artifacts(folder, remove_dead=not dry_run)
        reasons = _reasons_to_keep(folder, in_use, claimed, cutoff)
        retires_latest = not keep_latest and _drop_latest(reasons)
        kept = _artifacts_to_keep(folder, reasons.keys(), claimed, cutoff)
        removed = [version for version in folder.versions("dataset") if version not in reasons]
        garbage = [
            *([folder.latest_file] if retires_latest else []),  # First, as it points to the rest.
            *_unused_views(folder, kept, cutoff),
            *_unused_artifacts(folder, kept),
            *_unfinished_writes(folder),
            *_unused_pool_files(folder, kept, cutoff),
            *_unused_cache_entries(folder, kept, cutoff),
        ]
        bytes_freed = _bytes_freed(garbage)
        if not dry_run:
            _remove_all(garbage)
    return {"dry_run": dry_run, "removed": removed, "kept": reasons, "bytes_freed": bytes_freed}


@contextmanager
def _locked_against_builds_and_pins(folder: DatasetFolder) -> Iterator[None]:
    """Keep any build, tag or new run from taking up a version while it is being removed."""
    locks = [folder.lock("build"), folder.lock("pins"), folder.results.lock("pins")]
    with ExitStack() as held:
        for lock in dict.fromkeys(locks):  # The last two are one, unless `output` is set.
            held.enter_context(locked(lock))
        yield


def _reasons_to_keep(
    folder: DatasetFolder,
    in_use: Sequence[tuple[str, str]],
    claimed: set[ArtifactId],
    cutoff: float,
) -> dict[str, list[str]]:
    """For each dataset version that stays, the reasons."""
    holds = []
    latest = folder.latest()
    if latest:
        holds.append((latest["version"], "latest"))
    holds += [(version, f"tag {tag}") for tag, version in folder.tags().items()]
    # Runs may be in the `output` folder, and in the catalog itself.
    for holder in dict.fromkeys([folder, DatasetFolder(folder.catalog, folder.name)]):
        holds += [(pin["version"], f"run {run}") for run, pin in pins(holder).items()]
    holds += [(version, "being built") for kind, version in claimed if kind == "dataset"]
    holds += [(folder.resolve(version), reason) for version, reason in in_use]
    holds += [(version, "recent") for version in _recent_versions(folder, cutoff)]

    reasons: dict[str, list[str]] = {}
    for version, reason in dict.fromkeys(holds):
        if (folder.artifact_dir("dataset") / version).exists():
            reasons.setdefault(version, []).append(reason)
    return reasons


def _drop_latest(reasons: dict[str, list[str]]) -> bool:
    """Take out the version that stays only for being the latest. Returns whether there was one."""
    for version, held_by in reasons.items():
        if held_by == ["latest"]:
            del reasons[version]
            return True
    return False


def _recent_versions(folder: DatasetFolder, cutoff: float) -> Iterator[str]:
    """The versions that were made or pulled, or were still the latest, after `cutoff`.

    A reader that pinned nothing may have any of them open.
    """
    latest_until_then = None
    for name in folder.record_names():
        record = read_record(folder, name)
        version = record["artifacts"]["dataset"]
        if datetime.fromisoformat(record.get(RECEIVED, record["built"])).timestamp() > cutoff:
            yield version
            if record["latest"] and latest_until_then:
                yield latest_until_then
        if record["latest"]:
            latest_until_then = version


def _artifacts_to_keep(
    folder: DatasetFolder, versions: Collection[str], claimed: set[ArtifactId], cutoff: float
) -> set[ArtifactId]:
    """All that these dataset versions need, and all that is claimed or recent."""
    kept = set(claimed)
    for version in versions:
        kept.add(ArtifactId("dataset", version))
        pinned = folder.artifact("dataset", version).identity
        kept.update(ArtifactId(kind, pinned[kind]) for kind in _PINNED_KINDS)

    # Many sets of files can give one version, so only its records name their fingerprints.
    for name in folder.record_names():
        _, _, version = name.partition("-")
        if version in versions:
            artifacts = read_record(folder, name)["artifacts"]
            kept.add(ArtifactId("file_fingerprints", artifacts["file_fingerprints"]))

    # The next build can still use what one that failed or was killed had finished.
    for kind in ("file_fingerprints", *_PINNED_KINDS):
        for version in folder.versions(kind):
            if _is_recent(folder.artifact_dir(kind) / version, cutoff):
                kept.add(ArtifactId(kind, version))

    # A climatology belongs to the training split that it was computed from.
    indexes = _open_all(folder, kept, "event_index")
    train_digests = {index.details["splits"]["train"]["digest"] for index in indexes}
    for version in folder.versions("climatology"):
        if folder.artifact("climatology", version).identity["train"] in train_digests:
            kept.add(ArtifactId("climatology", version))
    return kept


def _open_all(folder: DatasetFolder, artifacts: set[ArtifactId], kind: str) -> Iterator[Artifact]:
    """Those of `artifacts` that are of one kind."""
    for artifact in artifacts:
        if artifact.kind == kind:
            yield folder.artifact(kind, artifact.version)


def _unused_artifacts(folder: DatasetFolder, kept: set[ArtifactId]) -> Iterator[Path]:
    """Dataset versions come before their parts, so that a kill never leaves one without them."""
    for kind in (*reversed(DATA_ASSETS), "climatology"):
        for version in folder.versions(kind):
            if ArtifactId(kind, version) not in kept:
                yield folder.artifact_dir(kind) / version


def _unused_views(folder: DatasetFolder, kept: set[ArtifactId], cutoff: float) -> Iterator[Path]:
    """The views of stores that go. One with a temporary name may still be in the making."""
    for view in views_of(folder).glob("*"):
        is_being_made = view.name.startswith(TEMPORARY_PREFIX) and _is_recent(view, cutoff)
        if ArtifactId("zarr_store", view.name) not in kept and not is_being_made:
            yield view


def _unfinished_writes(folder: DatasetFolder) -> Iterator[Path]:
    """The temporary files and folders that killed processes have left."""
    artifact_dirs = [folder.artifact_dir(kind) for kind in DATA_ASSETS]
    for parent in (*artifact_dirs, folder.records, folder.path):
        yield from parent.glob(f"{TEMPORARY_PREFIX}*")
    scratch = Pool(folder).scratch
    if scratch.exists():
        yield scratch


def _unused_pool_files(
    folder: DatasetFolder, kept: set[ArtifactId], cutoff: float
) -> Iterator[Path]:
    needed: set[str] = set()
    for store in _open_all(folder, kept, "zarr_store"):
        needed.update(pool_name for _, pool_name in store.inventory.pooled.values())
    for path in Pool(folder).root.glob("*/*"):
        if path.name not in needed and not _is_recent(path, cutoff):
            yield path


def _unused_cache_entries(
    folder: DatasetFolder, kept: set[ArtifactId], cutoff: float
) -> Iterator[Path]:
    cache = Cache(folder, writable=False)
    needed: set[str] = set()
    for artifact in kept:
        needed |= cache.kept_for(artifact.kind, artifact.version)
    for path in cache.root.glob("*/*/*"):
        entry = path.relative_to(cache.root).as_posix()
        is_lasting = entry.startswith(LASTING) and not path.name.startswith(TEMPORARY_PREFIX)
        if not (entry in needed or is_lasting or _is_recent(path, cutoff)):
            yield path


def _is_recent(path: Path, cutoff: float) -> bool:
    return path.stat().st_mtime > cutoff


def _bytes_freed(garbage: list[Path]) -> int:
    """The space that removing these paths frees. A file frees none until its last link goes."""
    links_removed = Counter[int]()
    status_by_inode = {}
    for path in garbage:
        for file in _files_at(path):
            status = file.lstat()
            links_removed[status.st_ino] += 1
            status_by_inode[status.st_ino] = status
    freed = 0
    for inode, status in status_by_inode.items():
        if links_removed[inode] >= status.st_nlink:
            freed += status.st_size
    return freed


def _files_at(path: Path) -> Iterator[Path]:
    """Every file below a folder, or the file itself."""
    if not path.is_dir():
        yield path
        return
    for parent, _, names in os.walk(path):
        for name in names:
            yield Path(parent, name)


def _remove_all(garbage: list[Path]) -> None:
    with progress("Removing", len(garbage)) as advance:
        for path in garbage:
            if not path.is_dir():
                path.unlink()
            elif path.name.startswith(TEMPORARY_PREFIX):
                shutil.rmtree(path)
            else:
                remove_tree(path)
            advance(1)
