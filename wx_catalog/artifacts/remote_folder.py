"""A dataset's folder in a catalog that was pushed or copied to a bucket or a web server.

Small files are downloaded into a temporary folder, or into a cache, and shards are read where they
are. Every name that the remote catalog gives is checked before it becomes part of a local path.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, Self

from wx_catalog.artifacts.cached_copy import complete_copy
from wx_catalog.artifacts.folder import DatasetFolder, StrPath, check_name
from wx_catalog.artifacts.inventory import INVENTORY
from wx_catalog.artifacts.manifest import MANIFEST, Artifact, NewerFormatError, read_document
from wx_catalog.errors import WxError, listing
from wx_catalog.hashing import digest
from wx_catalog.remote.disk_cache import CacheLease, DiskCache
from wx_catalog.storage.atomic import download
from wx_catalog.storage.location import Location
from wx_catalog.storage.threads import request_threads
from wx_catalog.storage.url import Url, is_url

CONTENTS = "contents.json"  # What a push leaves in place of listings, for servers that give none.
RECORD_NAME = re.compile(r"[0-9]{1,18}-[0-9a-f]{16}")

_VERSION = re.compile(r"[0-9a-f]{16}")
_TAG_FILE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\.json")
# Without the right to list a bucket, S3 and CloudFront deny a key that they lack.
_ABSENT = (FileNotFoundError, PermissionError)


def open_folder(
    catalog: StrPath,
    name: str,
    output: StrPath | None = None,
    *,
    anonymous: bool = False,
    cache: StrPath | None = None,
    cache_limit: int | str | None = None,
) -> DatasetFolder:
    """The folder of a dataset in a catalog, which is given as a path or as a URL."""
    if cache is None and cache_limit is not None:
        raise WxError("`cache_limit` needs `cache`, the folder to keep the shards in.")
    if is_url(output):
        raise WxError("`output` must be a folder. Copy a run elsewhere with `wx push --run`.")
    if is_url(catalog):
        disk_cache = None if cache is None else DiskCache.at(cache, cache_limit)
        url = Url.parse(str(catalog), anonymous=anonymous)
        return RemoteDatasetFolder.of(url, name, output, disk_cache)
    if cache is not None:
        raise WxError(
            f"{catalog}: is a folder, and `cache` is for a catalog at a URL. Leave it out, or "
            "copy the dataset to a faster disk with `wx pull`."
        )
    return DatasetFolder.at(catalog, name, output)


@dataclass(frozen=True)
class RemoteDatasetFolder(DatasetFolder):
    """A read-only `DatasetFolder` at `origin`. Its `path` holds the downloaded copies."""

    origin: Location = field(kw_only=True)
    cache: DiskCache | None = field(default=None, kw_only=True)

    @classmethod
    def of(
        cls,
        catalog: Location,
        name: str,
        output: StrPath | None = None,
        cache: DiskCache | None = None,
    ) -> "RemoteDatasetFolder":
        """Make one from the location of a catalog."""
        home = Path(_downloads().name, digest(str(catalog.address)))
        copies = DatasetFolder.at(home, name, output)
        origin = catalog / "datasets" / name
        return cls(copies.catalog, name, copies.output, origin=origin, cache=cache)

    def sibling(self, name: str) -> Self:
        """Another dataset's folder in the same catalog."""
        return replace(self, name=name, origin=self.origin.parent / name)

    def artifact(self, kind: str, version: str) -> Artifact:
        """Open one version of an asset. Without a cache, its files are fetched when needed."""
        with explaining_read_faults():
            return self._open(kind, version)

    def find(self, kind: str, version: str) -> Artifact | None:
        """One version of an asset, if its manifest is there."""
        with explaining_read_faults(), suppress(*_ABSENT):
            return self._open(kind, version)
        return None

    def check_local(self, action: str) -> NoReturn:
        """Refuse the action."""
        raise WxError(
            f"{self.origin}: is remote, and {action} needs a catalog in a folder. Do that where "
            "the dataset is built, or on a copy from `wx pull`."
        )

    def run(self, name: str) -> Path:
        """The folder of a training run, which must lie under `output`."""
        if self.output is None:
            raise WxError(f"{self.origin}: is never written to. Pass `output=` for the run's pin.")
        return super().run(name)

    def lock(self, name: str) -> Path:
        """Refuse, as a lock is taken only to make a change."""
        self.check_local("this change")

    def latest(self) -> dict[str, Any] | None:
        """Download the record of the latest good version. None if there is none."""
        with explaining_read_faults(), suppress(FileNotFoundError):
            latest = self._read(self.latest_file.name)
            self._checked(latest.get("version"), _VERSION)
            self._checked(latest.get("record"), RECORD_NAME)
            return latest
        return None

    def versions(self, kind: str) -> list[str]:
        """Every published version of one asset, from a listing."""
        names = [name.rstrip("/") for name in self._names_in(kind)]
        return [name for name in names if _VERSION.fullmatch(name)]

    def tags(self) -> dict[str, str]:
        """The version that each tag names, from a listing."""
        files = filter(_TAG_FILE.fullmatch, self._names_in("tags"))
        names = [file.removesuffix(".json") for file in files]
        versions = request_threads().map(self.tagged, names)
        return {name: version for name, version in zip(names, versions, strict=True) if version}

    def tagged(self, tag: str) -> str | None:
        """The version that one tag names, if there is such a tag."""
        with explaining_read_faults(), suppress(*_ABSENT):
            document = self._read(f"tags/{check_name(tag, 'version')}.json")
            return self._checked(document.get("version"), _VERSION)
        return None

    def resolve(self, version: str | None) -> str:
        """As for a local folder, but a full version or a tag is tried before any listing.

        A web server may not give listings.
        """
        if version is None or version == "latest":
            return super().resolve(version)
        version = str(version)
        if _VERSION.fullmatch(version) and self.find("dataset", version):
            return version
        tagged = self.tagged(version)
        if tagged:
            return tagged
        versions = self.versions("dataset")
        matches = [full for full in versions if full.startswith(version)]
        if len(matches) == 1:
            return matches[0]
        if not versions and self.latest() is None:
            raise self._not_built()
        advice = "It gives no listing, so name a tag or a whole version."
        if versions:
            advice = f"Choose from: {listing(matches or [*self.tags(), *versions])}."
        count = len(matches) or "no"
        raise WxError(f"{self.origin}: {count} versions start with {version!r}. {advice}")

    def record_names(self) -> list[str]:
        """The names of the provenance records. Without a listing, only that of the latest."""
        names = [name.removesuffix(".json") for name in self._names_in(self.records.name)]
        if not names:
            latest = self.latest()
            return [latest["record"]] if latest else []
        return list(filter(RECORD_NAME.fullmatch, names))

    def record_file(self, name: str) -> Path:
        """Download a provenance record."""
        with explaining_read_faults():
            return self._download(f"{self.records.name}/{self._checked(name, RECORD_NAME)}.json")

    def _not_built(self) -> WxError:
        return WxError(
            f"{self.origin}: holds no built dataset. Check the catalog's address and the name."
        )

    def _checked(self, name: object, pattern: re.Pattern[str]) -> str:
        if not isinstance(name, str) or not pattern.fullmatch(name):
            raise WxError(
                f"{self.origin}: names {name!r:.60} as a version or a record, so it is damaged or "
                "not from wx. Push the dataset again."
            )
        return name

    def _open(self, kind: str, version: str) -> Artifact:
        origin = self.origin / kind / self._checked(version, _VERSION)
        if self.cache is None:
            return _fetch_manifest(self.artifact_dir(kind) / version, origin, None)
        # The address is hashed without its secrets, so that a new token finds the same copies.
        path = self.cache.root / digest(str(self.origin.parent)) / self.name / kind / version
        lease = CacheLease(self.cache, path)
        try:
            artifact = _open_copy(path, origin, lease)
        except NewerFormatError:
            raise
        except WxError:  # It has not been fetched yet, or is damaged.
            artifact = _fetch_manifest(path, origin, lease)
        complete_copy(artifact, self.cache)
        return artifact

    def _names_in(self, folder: str) -> list[str]:
        with explaining_read_faults():
            with suppress(*_ABSENT):
                names = sorted((self.origin / folder).entries())
                if names:
                    return names
            with suppress(*_ABSENT):
                listed = self._read(CONTENTS).get(folder)
                return sorted(map(str, listed)) if isinstance(listed, list) else []
        return []

    def _read(self, name: str) -> dict[str, Any]:
        advice = f"It is a copy of {self.origin / name}. Check the address, or push again."
        return read_document(self._download(name), advice)

    def _download(self, name: str) -> Path:
        path = self.path / name
        download(self.origin / name, path)
        return path


def _fetch_manifest(path: Path, origin: Location, lease: CacheLease | None) -> Artifact:
    """Download an artifact's manifest and inventory to `path`, and open it."""
    names = (MANIFEST, INVENTORY)
    list(request_threads().map(lambda name: download(origin / name, path / name), names))
    return _open_copy(path, origin, lease)


def _open_copy(path: Path, origin: Location, lease: CacheLease | None) -> Artifact:
    artifact = Artifact.open(path, origin, lease)
    artifact.inventory.check_foreign(origin / INVENTORY)
    return artifact


@contextmanager
def explaining_read_faults() -> Iterator[None]:
    """Turn an OSError in a block that reads another catalog into a WxError."""
    try:
        yield
    except OSError as error:
        raise WxError(
            f"{error.filename}: cannot be read ({error.strerror}). Check the address, and that "
            "the catalog was copied whole."
        ) from error


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    """The folder of copies, which is removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="wx-")
