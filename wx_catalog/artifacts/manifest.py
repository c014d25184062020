"""Artifacts: immutable folders, named by a hash of what they mean."""

import os
import shutil
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import REPAIR, WxError
from wx_catalog.hashing import digest, file_hash
from wx_catalog.storage.atomic import fetch, read_json, sync, temporary_beside, write_json
from wx_catalog.storage.local import LocalPath
from wx_catalog.storage.location import Location
from wx_catalog.storage.url import Url

FORMAT = 1
MANIFEST = "manifest.json"
INVENTORY = "inventory.json"


class NewerFormatError(WxError):
    """Not damage: what a newer wx wrote must never be replaced."""


def check_format(document: Any, origin: object) -> None:
    found = document.get("format") if isinstance(document, Mapping) else None
    if not isinstance(found, int):
        raise WxError(f"{origin}: has no format number, so it is damaged or not from wx.")
    if found > FORMAT:
        raise NewerFormatError(
            f"{origin}: has format {found}, but this wx reads up to {FORMAT}. Upgrade wx."
        )


def read_document(path: Path, advice: str = "Restore it from a copy.") -> dict[str, Any]:
    """A JSON file of wx's own, in a format that this wx knows."""
    document = read_json(path, advice)
    check_format(document, path)
    return document


@dataclass(frozen=True)
class Inventory:
    """An artifact's files by relative path, each with its size and what names its content."""

    own: dict[str, tuple[int, str]]  # XXH3-128.
    linked: dict[str, tuple[int, str]]  # The name in the pool.

    @classmethod
    def read(cls, folder: Path) -> "Inventory":
        stored = read_json(folder / INVENTORY, REPAIR)
        lists: Any = [stored.get("own"), stored.get("linked")] if isinstance(stored, dict) else None
        if lists is None or digest(lists) != stored.get("checksum"):
            raise WxError(f"{folder / INVENTORY}: was changed after it was written. {REPAIR}")
        return cls(*lists)

    def write(self, folder: Path) -> None:
        write_json(folder / INVENTORY, {**vars(self), "checksum": digest([self.own, self.linked])})


@dataclass(frozen=True)
class Artifact:
    """`identity` is all that the version hashes; `details` follow from it."""

    path: Path
    identity: dict[str, Any]
    details: dict[str, Any]
    origin: Url | None = None  # Where its files are, if `path` holds copies of some.

    @property
    def version(self) -> str:
        return self.path.name

    @property
    def location(self) -> Location:
        """The folder that holds all of its files, here or in a remote catalog."""
        return self.origin or LocalPath(self.path)

    @property
    def place(self) -> Path | Url:
        return self.origin or self.path

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory.read(self.path)

    @classmethod
    def open(cls, path: Path) -> "Artifact":
        manifest: Any = read_document(path / MANIFEST, REPAIR)
        identity, details = manifest.get("identity"), manifest.get("details")
        if digest(identity) != path.name or digest(details) != manifest.get("checksum"):
            raise WxError(f"{path / MANIFEST}: was changed after it was written. {REPAIR}")
        return cls(path, identity, details)

    @classmethod
    def find(cls, path: Path) -> "Artifact | None":
        """The artifact, if it is there with each of its files at full size."""
        try:
            artifact = cls.open(path)
            files = artifact.inventory.own | artifact.inventory.linked
            whole = all(os.stat(f"{path}/{n}").st_size == s for n, (s, _) in files.items())  # noqa: PTH116
        except NewerFormatError:
            raise
        except (WxError, OSError):
            return None
        return artifact if whole else None

    def checked(self, name: str) -> Path:
        """The path of one of the artifact's own files, once its hash is verified."""
        with suppress(OSError):
            if file_hash(self._local(name)) == self.inventory.own[name][1]:
                return self.path / name
        raise WxError(f"{self.place / name}: is missing, or fails its checksum. {REPAIR}")

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Load one of the artifact's `.npz` files, whose checksums NumPy verifies."""
        try:
            with np.load(self._local(name)) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise WxError(f"{self.place / name}: cannot be read ({error}). {REPAIR}") from error

    def _local(self, name: str) -> Path:
        path = self.path / name
        return fetch(self.origin / name, path) if self.origin and not path.exists() else path


Writer = Callable[[Path], dict[str, Any]]


def publish(
    artifact_dir: Path,
    identity: dict[str, Any],
    write: Writer,
    links: Mapping[str, str] | None = None,
) -> tuple[Artifact, bool]:
    """Return the artifact with this identity, and whether it was there already.

    `write` fills a staging folder and returns the details. `links` gives the pool's name for each
    file that it links there. The caller holds the shelf's lock.
    """
    path = artifact_dir / digest(identity)
    if existing := Artifact.find(path):
        return existing, True
    staging, damaged = temporary_beside(path), temporary_beside(path)
    staging.mkdir(parents=True)
    try:
        details = write(staging)
        _sync_and_list(staging, links or {}).write(staging)
        manifest = {"format": FORMAT, "identity": identity, "details": details}
        write_json(staging / MANIFEST, {**manifest, "checksum": digest(details)})
        if path.exists():
            path.rename(damaged)
        staging.rename(path)
        sync(artifact_dir)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        shutil.rmtree(damaged, ignore_errors=True)
    return Artifact.open(path), False


def _sync_and_list(folder: Path, links: Mapping[str, str]) -> Inventory:
    inventory = Inventory({}, {})
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if name in links:  # Its target was flushed when it was written.
            inventory.linked[name] = path.stat().st_size, links[name]
            continue
        if path.is_file():
            inventory.own[name] = path.stat().st_size, file_hash(path)
        sync(path)
    return inventory
