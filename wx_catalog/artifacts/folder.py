"""Where one dataset's artifacts, records and runs lie in a catalog."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wx_catalog.artifacts.manifest import Artifact, read_document
from wx_catalog.errors import WxError, listing, suggestion

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
Place = str | os.PathLike[str]


def _absolute(place: Place) -> Path:
    return Path(place).expanduser().absolute()


def check_name(name: str, what: str) -> str:
    """Names become folders, so none may hold a path."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise WxError(
            f"{name!r} cannot name a {what}. Use at most 100 letters, digits, '_', '-' and '.', "
            "starting with a letter or a digit."
        )
    return name


@dataclass(frozen=True)
class DatasetFolder:
    """`output` takes runs and what they make, in place of a catalog that may be read-only."""

    catalog: Path
    name: str
    output: Path | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "dataset")

    @classmethod
    def at(cls, catalog: Place, name: str, output: Place | None = None) -> "DatasetFolder":
        return cls(_absolute(catalog), name, None if output is None else _absolute(output))

    @property
    def results(self) -> "DatasetFolder":
        """Where runs, models and scores go."""
        return DatasetFolder(self.output or self.catalog, self.name)

    @property
    def path(self) -> Path:
        return self.catalog / "datasets" / self.name

    @property
    def latest_file(self) -> Path:
        return self.path / "latest.json"

    @property
    def records(self) -> Path:
        return self.path / "provenance"

    def artifact_dir(self, kind: str) -> Path:
        """The folder that holds every version of one asset."""
        return self.path / kind

    def artifact(self, kind: str, version: str) -> Artifact:
        return Artifact.open(self.artifact_dir(kind) / version)

    def run(self, name: str) -> Path:
        return self.results.path / "runs" / check_name(name, "run")

    def tag(self, name: str) -> Path:
        return self.path / "tags" / f"{check_name(name, 'tag')}.json"

    def versions(self, kind: str) -> list[str]:
        return sorted(path.name for path in self.artifact_dir(kind).glob("[0-9a-f]*"))

    def tags(self) -> dict[str, str]:
        """The version that each tag names."""
        paths = sorted((self.path / "tags").glob("[!.]*.json"))
        return {path.stem: read_document(path, "Tag it again.")["version"] for path in paths}

    def lock(self, name: str) -> Path:
        return self.path / "locks" / f"{name}.lock"

    def latest(self) -> dict[str, Any] | None:
        """The `version` that last passed its checks, and its provenance `record`."""
        if not self.latest_file.exists():
            return None
        return read_document(self.latest_file, "Delete it and run `wx build`.")

    def resolve(self, version: str | None) -> str:
        """The full version for a tag or a unique prefix, or the latest for None."""
        version = None if version == "latest" else version
        if version is None and (latest := self.latest()):
            return latest["version"]
        known, tags = self.versions("dataset"), self.tags()
        if version in tags:
            return tags[version]
        if version is None or not known:
            raise WxError(self._not_built())
        matches = [full for full in known if version and full.startswith(str(version))]
        if len(matches) != 1:
            raise WxError(
                f"{self.path}: {len(matches) or 'no'} versions start with {version!r}. "
                f"Choose from: {listing(matches or [*tags, *known])}."
            )
        return matches[0]

    def newest_record(self, version: str) -> str | None:
        return max((path.stem for path in self.records.glob(f"*-{version}.json")), default=None)

    def _not_built(self) -> str:
        built = sorted(path.parent.name for path in self.path.parent.glob("*/latest.json"))
        advice = f" Or open another. {suggestion(self.name, built)}" if built else ""
        return f"{self.catalog}: holds no built dataset {self.name!r}. Run `wx build`.{advice}"


DATA_ASSETS = ("file_fingerprints", "zarr_store", "event_index", "normalization_stats", "dataset")
