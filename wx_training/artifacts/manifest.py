"""Artifacts: immutable folders, named by a hash of what they mean."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.files import read_json, sync, temporary_beside, write_json
from wx_training.errors import WxError

FORMAT = 1
MANIFEST = "manifest.json"
INVENTORY = "inventory.json"
REBUILD = "Run `wx build` to make it again from the sources, or restore the catalog from a copy."


class NewerFormatError(WxError):
    """Not damage: what a newer wx wrote must never be replaced."""


def digest(value: Any, length: int = 16) -> str:
    """Hash anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def array_digest(*arrays: NDArray[Any]) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(f"{array.dtype.str}{array.shape}".encode())
        hasher.update(np.ravel(array).data)
    return hasher.hexdigest()[:32]


def check_format(document: Any, origin: object) -> None:
    found = document.get("format") if isinstance(document, Mapping) else None
    if not isinstance(found, int):
        raise WxError(f"{origin}: has no format number, so it is damaged or not from wx.")
    if found > FORMAT:
        raise NewerFormatError(
            f"{origin}: has format {found}, but this wx reads up to {FORMAT}. Upgrade wx."
        )


@dataclass(frozen=True)
class Artifact:
    """`identity` is all that the version hashes; `details` follow from it."""

    path: Path
    identity: dict[str, Any]
    details: dict[str, Any]

    @property
    def version(self) -> str:
        return self.path.name

    @classmethod
    def open(cls, path: Path) -> "Artifact":
        manifest = read_json(path / MANIFEST, REBUILD)
        check_format(manifest, path / MANIFEST)
        identity, details = manifest.get("identity"), manifest.get("details")
        if digest(identity) != path.name or digest(details) != manifest.get("checksum"):
            raise WxError(f"{path / MANIFEST}: was changed after it was written. {REBUILD}")
        return cls(path, identity, details)

    @classmethod
    def find(cls, path: Path) -> "Artifact | None":
        """The artifact, if it is there with each of its files at full size."""
        try:
            artifact = cls.open(path)
            sizes = read_json(path / INVENTORY)
            whole = all((path / name).stat().st_size == size for name, size in sizes.items())
        except NewerFormatError:
            raise
        except (WxError, OSError):
            return None
        return artifact if whole else None

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Load one of the artifact's `.npz` files, whose checksums NumPy verifies."""
        try:
            with np.load(self.path / name) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise WxError(
                f"{self.path / name}: cannot be read ({error}). Delete that file. {REBUILD}"
            ) from error


Writer = Callable[[Path], dict[str, Any]]


def publish(shelf: Path, identity: dict[str, Any], write: Writer) -> tuple[Artifact, bool]:
    """Return the artifact with this identity, and whether it was there already.

    `write` fills a staging folder and returns the details. The caller holds the shelf's lock.
    """
    path = shelf / digest(identity)
    if existing := Artifact.find(path):
        return existing, True
    staging, damaged = temporary_beside(path), temporary_beside(path)
    staging.mkdir(parents=True)
    try:
        details = write(staging)
        write_json(staging / INVENTORY, _sync_and_measure(staging))
        manifest = {"format": FORMAT, "identity": identity, "details": details}
        write_json(staging / MANIFEST, {**manifest, "checksum": digest(details)})
        if path.exists():
            path.rename(damaged)
        staging.rename(path)
        sync(shelf)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        shutil.rmtree(damaged, ignore_errors=True)
    return Artifact.open(path), False


def _sync_and_measure(folder: Path) -> dict[str, int]:
    sizes = {}
    for path in sorted(folder.rglob("*")):
        status = path.stat()
        is_file = not path.is_dir()
        if is_file:
            sizes[path.relative_to(folder).as_posix()] = status.st_size
        if not (is_file and status.st_nlink > 1):  # A link's target was flushed when written.
            sync(path)
    return sizes
