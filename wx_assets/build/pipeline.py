"""One build of one dataset: each stage once, after the stages that it needs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from wx_assets.build.fingerprints import SourceFile, fingerprint
from wx_assets.build.index import build_index
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import DATA_ASSETS, Outcome
from wx_assets.build.stats import build_stats
from wx_assets.build.store import build_store
from wx_assets.catalog.provenance import make_latest
from wx_assets.config.project import Project
from wx_assets.sources.discover import find_files
from wx_training.artifacts.files import locked
from wx_training.artifacts.index import EventIndex
from wx_training.artifacts.manifest import publish
from wx_training.artifacts.store import Store
from wx_training.errors import WxError


class Build:
    """Has a property for each of `DATA_ASSETS`, which makes or reuses that artifact."""

    def __init__(self, project: Project, name: str) -> None:
        self._project = project
        self._config = project.dataset(name)
        self._folder = project.folder(name)
        self._started = time.time()
        self._latest_at_start = self._folder.latest()

    def outcome(self, asset: str) -> Outcome:
        return getattr(self, asset)

    @property
    def file_fingerprints(self) -> Outcome:
        return self._fingerprinted[0]

    @property
    def zarr_store(self) -> Outcome:
        return self._stored[0]

    @cached_property
    def event_index(self) -> Outcome:
        store, origins = self._store, self._stored[1]
        with self._writing():
            return build_index(self._folder, self._config, store, origins)

    @cached_property
    def normalization_stats(self) -> Outcome:
        index = EventIndex(self.event_index.artifact, self._store.times)
        with self._writing():
            return build_stats(self._folder, self._config.stats, self._store, index)

    @cached_property
    def dataset(self) -> Outcome:
        versions = {asset: self.outcome(asset).artifact.version for asset in DATA_ASSETS[:-1]}
        origins = self._stored[1]
        pinned = {asset: versions[asset] for asset in DATA_ASSETS[1:-1]}
        identity = {"kind": "dataset", **pinned, "units": origins.units}
        with self._writing():
            artifact, reused = publish(self._folder.shelf("dataset"), identity, lambda _: {})
            if self._overtaken():
                note = "A build that saw newer files finished first, and stays the latest."
                return Outcome(artifact, reused, warnings=[note])
            facts = {
                "artifacts": {**versions, "dataset": artifact.version},
                "settings": self._config.data_settings(),
                "frames": [origin.model_dump() for origin in origins.frames],
            }
            make_latest(self._folder, facts, self._project.root, self._started)
        return Outcome(artifact, reused)

    @cached_property
    def _fingerprinted(self) -> tuple[Outcome, list[SourceFile]]:
        found = find_files(self._config.source, self._project.root, self._project.catalog)
        with self._writing():
            return fingerprint(self._folder, found)

    @cached_property
    def _stored(self) -> tuple[Outcome, Origins]:
        fingerprints, files = self._fingerprinted
        with self._writing():
            return build_store(self._folder, self._config, fingerprints.artifact.version, files)

    @cached_property
    def _store(self) -> Store:
        return Store(self.zarr_store.artifact)

    def _overtaken(self) -> bool:
        """Whether a build that started after this one has already published other data."""
        latest = self._folder.latest()
        if latest is None or latest == self._latest_at_start:
            return False
        pinned = self._folder.artifact("dataset", latest["version"]).identity
        same = pinned["normalization_stats"] == self.normalization_stats.artifact.version
        return latest["scanned"] > self._started and not same

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A second build waits here, and then finds this stage's work done."""
        try:
            with locked(self._folder.lock("build")):
                yield
        except OSError as error:
            raise WxError(
                f"{error.filename or self._folder.path}: cannot be written ({error.strerror}). "
                "Free some space or fix the permissions, then build again: finished work is kept."
            ) from error
