"""Artifacts: the folders that a build makes, which never change once they are published.

An artifact's name is its version, a hash of its *identity*: all that decides what it holds. Beside
its data lie a manifest, with that identity, and an inventory of its files.
"""

import os
import shutil
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.inventory import Inventory, UnlinkedShards, pooled_name
from wx_catalog.errors import REPAIR, WxError
from wx_catalog.hashing import digest, file_hash
from wx_catalog.remote.disk_cache import CacheLease
from wx_catalog.storage.atomic import (
    access_advice,
    download,
    read_json,
    sync,
    temporary_beside,
    write_json,
)
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location

FORMAT = 2  # Of the JSON files in a catalog. 2 adds stores whose shards are not linked.
MANIFEST = "manifest.json"
POOLED = "pooled"  # A key of the manifests that `wx push` writes to a bucket.
UNLINKED = (
    "unlinked"  # A detail of a store whose shards lie only in the pool: how their paths start.
)
# The advice that ends a message about a version which is gone.
KEEP_VERSION = (
    "`wx gc` removes old versions that no run or tag holds. Open the dataset again, and pin the "
    "version with `open_dataset(..., run=NAME)` or `wx tag`."
)

_DOWNLOADS = 3  # Of a file that comes damaged, which may have happened on the way.

# Fills a folder with an artifact's files, and returns its details.
Writer = Callable[[Path], dict[str, Any]]


class NewerFormatError(WxError):
    """A file was written by a newer wx. That is not damage, so it must never be replaced."""


def check_format(document: Any, origin: object, newest: int = FORMAT) -> None:
    """Refuse a document whose format this wx does not know. `origin` names it in the error."""
    number = document.get("format") if isinstance(document, Mapping) else None
    if not isinstance(number, int):
        raise WxError(f"{origin}: has no format number, so it is damaged or not from wx.")
    if number > newest:
        raise NewerFormatError(
            f"{origin}: has format {number}, but this wx reads up to {newest}. Upgrade wx."
        )


def read_document(path: Path, advice: str = "Restore it from a copy.") -> dict[str, Any]:
    """Read a JSON file that wx wrote, and check its format."""
    document = read_json(path, advice)
    check_format(document, path)
    return document


@dataclass(frozen=True)
class Artifact:
    """One published version of an asset."""

    path: Path  # Its folder. For a remote catalog, a folder of copies of its small files.
    identity: dict[str, Any]  # All that the version hashes.
    details: dict[str, Any]  # Facts that follow from the identity.
    origin: Location | None = None  # Its folder in a remote catalog.
    is_pooled: bool = False  # Whether its files lie only in the pool there, as after a push.
    lease: CacheLease | None = field(default=None, compare=False)  # If `path` is in a cache.

    @property
    def version(self) -> str:
        """The hash of its identity, which names its folder."""
        return self.path.name

    @property
    def location(self) -> Location:
        """Its folder, here or in a remote catalog."""
        return self.origin or LocalPath(self.path)

    @cached_property
    def inventory(self) -> Inventory:
        """The list of its files."""
        return Inventory.read(self.path, _cure(self.origin))

    @classmethod
    def open(
        cls, path: Path, origin: Location | None = None, lease: CacheLease | None = None
    ) -> "Artifact":
        """Read the manifest in a folder, and verify it against its checksum and the version."""
        manifest: Any = read_document(path / MANIFEST, _cure(origin))
        identity = manifest.get("identity")
        details = manifest.get("details")
        if digest(identity) != path.name or digest(details) != manifest.get("checksum"):
            file = (origin or path) / MANIFEST
            raise WxError(f"{file}: was changed after it was written. {_cure(origin)}")
        is_pooled = bool(manifest.get(POOLED))
        if is_pooled and origin is None:
            raise WxError(
                f"{path}: is a copy of what `wx push` wrote to a bucket. Make a catalog of it "
                f"with `wx pull {path.parents[3]}`."
            )
        return cls(path, identity, details, origin, is_pooled, lease)

    @classmethod
    def find(cls, path: Path) -> "Artifact | None":
        """The artifact, if it is there with each of the files in its folder at full size."""
        try:
            artifact = cls.open(path)
            return artifact if artifact._has_full_sizes() else None
        except NewerFormatError:
            raise
        except (WxError, OSError):
            return None

    def manifest(self) -> dict[str, Any]:
        """What its manifest holds in a catalog on a disk."""
        return _manifest(self.identity, self.details)

    def file(self, name: str) -> Location:
        """Where one of its files lies, here or in a remote catalog."""
        is_unlinked = UNLINKED in self.details and name.startswith(self.details[UNLINKED])
        if not (self.is_pooled or is_unlinked):
            return self.location / name
        _, content_hash = self.inventory.entry(name)
        return self.location.parent.parent / pooled_name(content_hash)

    def local_copy(self, name: str) -> Path:
        """The path of a file other than a shard. A remote one is fetched if need be."""
        path = self.path / name
        if self.origin is None:
            return path
        _, listed_hash = self.inventory.entry(name)
        for _ in range(_DOWNLOADS):
            with suppress(FileNotFoundError):
                if file_hash(path) == listed_hash:
                    return path
            download(self.file(name), path)
        if file_hash(path) != listed_hash:
            raise self.read_error(self.file(name), "fails its checksum")
        return path

    def verified_path(self, name: str) -> Path:
        """The local path of one of the artifact's own files, once its hash is verified."""
        try:
            path = self.local_copy(name)
            actual_hash = file_hash(path)
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
            if isinstance(error, FileNotFoundError):
                problem = "is missing"
            raise self.read_error(self.file(name), problem, error) from error
        _, listed_hash = self.inventory.own[name]
        if actual_hash != listed_hash:
            raise self.read_error(self.file(name), "fails its checksum")
        return path

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Load one of the artifact's `.npz` files, whose checksums NumPy verifies."""
        try:
            with np.load(self.local_copy(name)) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            problem = f"cannot be read ({error})"
            raise self.read_error(self.file(name), problem, error) from error

    def check_present(self) -> None:
        """Refuse a local artifact that has been removed since it was opened."""
        if self.origin is None and not self.path.exists():
            raise self.read_error(self.path, "is missing")

    def read_error(self, file: object, problem: str, cause: Exception | None = None) -> WxError:
        """The error for one of its files that is lost, damaged or out of reach, with the cure."""
        advice = access_advice(cause)
        if advice is not None:
            return WxError(f"{file}: {problem}. {advice}")
        if self.origin is not None:
            return WxError(
                f"{file}: {problem}. {_cure(self.origin)} If this version has been removed from "
                "it, open the dataset again."
            )
        if not os.path.lexists(self.path.parent):
            return WxError(
                f"{self.path}: is gone, as the catalog was moved, deleted or unmounted while it "
                "was open. Bring it back, or open the dataset where it is now."
            )
        if not os.path.lexists(self.path):
            return WxError(f"{self.path}: was removed while it was open. {KEEP_VERSION}")
        return WxError(f"{file}: {problem}. {REPAIR}")

    def _has_full_sizes(self) -> bool:
        for name, (size, _) in (self.inventory.own | self.inventory.linked).items():
            # A store has many thousands of files, and making a Path takes longer than `stat`.
            if os.stat(f"{self.path}/{name}").st_size != size:  # noqa: PTH116
                return False
        return True


def publish(
    artifact_dir: Path,
    identity: dict[str, Any],
    write: Writer,
    links: Mapping[str, str] | None = None,
    unlinked: UnlinkedShards | None = None,
) -> tuple[Artifact, bool]:
    """Make the artifact with this identity if need be. Return it, and whether it was there.

    `write` fills a staging folder, which takes the artifact's name only once it is whole and on
    the disk. `links` gives the pool's name for each file that `write` links there. The caller
    holds the lock on `artifact_dir`.
    """
    path = artifact_dir / digest(identity)
    existing = Artifact.find(path)
    if existing:
        return existing, True
    staging = temporary_beside(path)
    staging.mkdir(parents=True)
    try:
        details = write(staging)
        inventory = replace(_sync_and_list(staging, links or {}), unlinked=unlinked)
        if unlinked is not None:
            details[UNLINKED] = unlinked.prefix
        put_in_place(staging, path, inventory, _manifest(identity, details))
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return Artifact.open(path), False


def put_in_place(staging: Path, path: Path, inventory: Inventory, manifest: dict[str, Any]) -> None:
    """Complete a folder whose files are on the disk, and give it an artifact's name."""
    inventory.write(staging)
    write_json(staging / MANIFEST, manifest)
    damaged = temporary_beside(path)
    try:
        if path.exists():
            path.rename(damaged)
        staging.rename(path)
        sync(path.parent)
    finally:
        shutil.rmtree(damaged, ignore_errors=True)


def _manifest(identity: dict[str, Any], details: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "identity": identity, "details": details, "checksum": digest(details)}


def _cure(origin: Location | None) -> str:
    """The advice for a damaged file. `wx verify` does not reach a remote catalog."""
    return REPAIR if origin is None else "Copy the catalog there again, with `wx push --repair`."


def _sync_and_list(folder: Path, links: Mapping[str, str]) -> Inventory:
    """Flush all that is in a folder to the disk, and list its files."""
    inventory = Inventory(own={}, linked={})
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if name in links:  # Its target was flushed when it was written.
            inventory.linked[name] = path.stat().st_size, links[name]
            continue
        if path.is_file():
            inventory.own[name] = path.stat().st_size, file_hash(path)
        sync(path)
    return inventory
