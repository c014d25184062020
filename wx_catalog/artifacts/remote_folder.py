"""A catalog that was copied to object storage. Small files are fetched once into a temporary
folder, and shards are read where they are."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.folder import DatasetFolder, Place, check_name
from wx_catalog.artifacts.manifest import INVENTORY, MANIFEST, Artifact, read_document
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.storage.atomic import fetch
from wx_catalog.storage.url import Url


@dataclass(frozen=True)
class RemoteDatasetFolder(DatasetFolder):
    origin: Url = field(kw_only=True)

    @classmethod
    def of(cls, catalog: str, name: str, output: Place | None) -> "RemoteDatasetFolder":
        local = DatasetFolder.at(Path(_scratch().name, digest(catalog)), name, output)
        return cls(local.catalog, name, local.output, origin=Url.parse(catalog) / "datasets" / name)

    def artifact(self, kind: str, version: str) -> Artifact:
        with _reading():
            for name in (MANIFEST, INVENTORY):
                self._fetch(f"{kind}/{version}/{name}")
        return replace(super().artifact(kind, version), origin=self.origin / kind / version)

    def run(self, name: str) -> Path:
        if self.output is None:
            raise WxError(f"{self.origin}: is never written to. Pass `output=` for the run's pin.")
        return super().run(name)

    def latest(self) -> dict[str, Any] | None:
        return self._document(self.latest_file.name)

    def versions(self, kind: str) -> list[str]:
        return [name.rstrip("/") for name in self._names(kind) if not name.startswith(".")]

    def tags(self) -> dict[str, str]:
        names = (name.removesuffix(".json") for name in self._names("tags"))
        return {name: tag["version"] for name in names if (tag := self._tag(name))}

    def resolve(self, version: str | None) -> str:
        """A tag or a whole version needs no listing, which a web server may not give."""
        if version is not None and version != "latest":
            if tag := self._tag(check_name(str(version), "version")):
                return tag["version"]
            if self._document(f"dataset/{version}/{MANIFEST}"):
                return version
        return super().resolve(version)

    def newest_record(self, version: str) -> str | None:
        names = (name.removesuffix(".json") for name in self._names(self.records.name))
        return max((name for name in names if name.endswith(f"-{version}")), default=None)

    def _not_built(self) -> str:
        return f"{self.origin}: holds no built dataset. Check the catalog's address and the name."

    def _tag(self, name: str) -> dict[str, Any] | None:
        return self._document(f"tags/{name}.json")

    def _document(self, name: str) -> dict[str, Any] | None:
        with _reading(), suppress(FileNotFoundError):
            return read_document(self._fetch(name), "Copy the catalog again.")
        return None

    def _names(self, folder: str) -> list[str]:
        with _reading():
            return sorted((self.origin / folder).entries())

    def _fetch(self, name: str) -> Path:
        return fetch(self.origin / name, self.path / name)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WxError(
            f"{error.filename}: cannot be read ({error.strerror}). Check the address, and that "
            "the catalog was copied whole."
        ) from error


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="wx-")
