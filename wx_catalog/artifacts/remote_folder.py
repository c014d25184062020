"""A dataset's folder in a catalog that was copied to a bucket or a web server.

Small files are downloaded into a temporary folder, and shards are read where they are.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder, StrPath, check_name
from wx_catalog.artifacts.manifest import INVENTORY, MANIFEST, Artifact, read_document
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import download
from wx_catalog.storage.url import Url, is_url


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
    if is_url(catalog):
        return RemoteDatasetFolder.of(Url.parse(str(catalog), anonymous=anonymous), name, output)
    return DatasetFolder.at(catalog, name, output)


@dataclass(frozen=True)
class RemoteDatasetFolder(DatasetFolder):
    """A read-only `DatasetFolder` at `origin`. Its `path` holds the downloaded copies."""

    origin: Url = field(kw_only=True)

    @classmethod
    def of(cls, catalog: Url, name: str, output: StrPath | None) -> "RemoteDatasetFolder":
        """Make one from the URL of a catalog."""
        copies = DatasetFolder.at(Path(_downloads().name, digest(catalog.address)), name, output)
        origin = catalog / "datasets" / name
        return cls(copies.catalog, name, copies.output, origin=origin)

    def artifact(self, kind: str, version: str) -> Artifact:
        """Open one version of an asset, whose other files are fetched when they are needed."""
        with _explaining_faults():
            for name in (MANIFEST, INVENTORY):
                self._download(f"{kind}/{version}/{name}")
        return Artifact.open(self.artifact_dir(kind) / version, self.origin / kind / version)

    def run(self, name: str) -> Path:
        """The folder of a training run, which must lie under `output`."""
        if self.output is None:
            raise WxError(f"{self.origin}: is never written to. Pass `output=` for the run's pin.")
        return super().run(name)

    def latest(self) -> dict[str, Any] | None:
        """Download the record of the latest good version. None if there is none."""
        return self._document(self.latest_file.name)

    def versions(self, kind: str) -> list[str]:
        """Every published version of one asset, from a listing."""
        return [name.rstrip("/") for name in self._names_in(kind) if not name.startswith(".")]

    def tags(self) -> dict[str, str]:
        """The version that each tag names, from a listing."""
        versions = {}
        for file_name in self._names_in("tags"):
            name = file_name.removesuffix(".json")
            tag = self._document(f"tags/{name}.json")
            if tag:
                versions[name] = tag["version"]
        return versions

    def resolve(self, version: str | None) -> str:
        """As for a local folder, but a tag or a full version is tried before any listing.

        A web server may not give listings.
        """
        if version is not None and version != "latest":
            name = check_name(str(version), "version")
            tag = self._document(f"tags/{name}.json")
            if tag:
                return tag["version"]
            if self._document(f"dataset/{version}/{MANIFEST}"):
                return version
        return super().resolve(version)

    def newest_record(self, version: str) -> str | None:
        """The name of the last provenance record of this version, from a listing."""
        names = [name.removesuffix(".json") for name in self._names_in(self.records.name)]
        return max((name for name in names if name.endswith(f"-{version}")), default=None)

    def _not_built(self) -> WxError:
        return WxError(
            f"{self.origin}: holds no built dataset. Check the catalog's address and the name."
        )

    def _document(self, name: str) -> dict[str, Any] | None:
        """Download and read a JSON file. None if it is not there."""
        with _explaining_faults(), suppress(FileNotFoundError):
            return read_document(self._download(name), "Copy the catalog again.")
        return None

    def _names_in(self, folder: str) -> list[str]:
        with _explaining_faults():
            return sorted((self.origin / folder).entries())

    def _download(self, name: str) -> Path:
        path = self.path / name
        download(self.origin / name, path)
        return path


@contextmanager
def _explaining_faults() -> Iterator[None]:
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
