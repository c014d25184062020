"""The layout of one dataset's folder in a catalog, and finding a version in it.

<catalog>/datasets/<name>/
    latest.json          the version that last passed its checks
    <kind>/<version>/    an artifact, such as zarr_store/3fa1.../
    provenance/          a record of each build
    tags/  runs/  locks/
"""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from wx_catalog.artifacts.manifest import Artifact, read_document
from wx_catalog.errors import WxError, listing, suggestion

# The kinds of artifact that a build makes, in its order.
DATA_ASSETS = ("file_fingerprints", "zarr_store", "event_index", "normalization_stats", "dataset")

StrPath = str | os.PathLike[str]  # A folder, as a user gives it.

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def check_name(name: str, what: str) -> str:
    """Return the name of a dataset, run or tag, if it is safe as the name of a file or folder."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise WxError(
            f"{name!r} cannot name a {what}. Use at most 100 letters, digits, '_', '-' and '.', "
            "starting with a letter or a digit."
        )
    return name


@dataclass(frozen=True)
class DatasetFolder:
    """One dataset's folder in a local catalog."""

    catalog: Path
    name: str
    output: Path | None = None  # Takes runs and what they make, as a catalog may be read-only.

    def __post_init__(self) -> None:
        check_name(self.name, "dataset")

    @classmethod
    def at(cls, catalog: StrPath, name: str, output: StrPath | None = None) -> "DatasetFolder":
        """Make one from a user's paths, which may be relative or start with `~`."""
        return cls(_absolute(catalog), name, None if output is None else _absolute(output))

    @property
    def results(self) -> "DatasetFolder":
        """The folder where runs, models and scores go."""
        return DatasetFolder(self.output or self.catalog, self.name)

    @property
    def path(self) -> Path:
        """The folder itself."""
        return self.catalog / "datasets" / self.name

    @property
    def latest_file(self) -> Path:
        """The file that names the latest good version."""
        return self.path / "latest.json"

    @property
    def records(self) -> Path:
        """The folder of provenance records."""
        return self.path / "provenance"

    def sibling(self, name: str) -> Self:
        """Another dataset's folder in the same catalog."""
        return replace(self, name=name)

    def artifact_dir(self, kind: str) -> Path:
        """The folder that holds every version of one asset."""
        return self.path / kind

    def artifact(self, kind: str, version: str) -> Artifact:
        """Open one version of an asset."""
        return Artifact.open(self.artifact_dir(kind) / version)

    def find(self, kind: str, version: str) -> Artifact | None:
        """One version of an asset, if it is there."""
        return Artifact.find(self.artifact_dir(kind) / version)

    def check_local(self, action: str) -> None:
        """Refuse an action, such as "wx gc", if the catalog is remote."""

    def run(self, name: str) -> Path:
        """The folder of a training run."""
        return self.results.path / "runs" / check_name(name, "run")

    def tag(self, name: str) -> Path:
        """The file of a tag."""
        return self.path / "tags" / f"{check_name(name, 'tag')}.json"

    def lock(self, name: str) -> Path:
        """The file of a lock."""
        return self.path / "locks" / f"{name}.lock"

    def versions(self, kind: str) -> list[str]:
        """Every published version of one asset, in the order of their names."""
        return sorted(path.name for path in self.artifact_dir(kind).glob("[0-9a-f]*"))

    def tags(self) -> dict[str, str]:
        """The version that each tag names."""
        paths = sorted((self.path / "tags").glob("[!.]*.json"))
        return {path.stem: read_document(path, "Tag it again.")["version"] for path in paths}

    def latest(self) -> dict[str, Any] | None:
        """The `version` that last passed its checks, and its provenance `record`."""
        if not self.latest_file.exists():
            return None
        return read_document(self.latest_file, "Delete it and run `wx build`.")

    def resolve(self, version: str | None) -> str:
        """The full version for a tag or a unique prefix, or the latest for None or "latest"."""
        if version is None or version == "latest":
            latest = self.latest()
            if latest:
                return latest["version"]
            version = None
        versions = self.versions("dataset")
        tags = self.tags()
        if version in tags:
            return tags[version]
        if version is None or not versions:
            raise self._not_built()
        matches = [full for full in versions if version and full.startswith(str(version))]
        if len(matches) != 1:
            raise WxError(
                f"{self.path}: {len(matches) or 'no'} versions start with {version!r}. "
                f"Choose from: {listing(matches or [*tags, *versions])}."
            )
        return matches[0]

    def record_names(self) -> list[str]:
        """The names of the provenance records, oldest first."""
        return sorted(path.stem for path in self.records.glob("[0-9]*-*.json"))

    def record_file(self, name: str) -> Path:
        """The local file of a provenance record."""
        return self.records / f"{name}.json"

    def newest_record(self, version: str) -> str | None:
        """The name of the provenance record of the last build that gave this version."""
        names = [name for name in self.record_names() if name.endswith(f"-{version}")]
        return max(names, default=None)

    def _not_built(self) -> WxError:
        built = sorted(path.parent.name for path in self.path.parent.glob("*/latest.json"))
        advice = f" Or open another. {suggestion(self.name, built)}" if built else ""
        return WxError(
            f"{self.catalog}: holds no built dataset {self.name!r}. Run `wx build`.{advice}"
        )


def _absolute(path: StrPath) -> Path:
    return Path(path).expanduser().absolute()
