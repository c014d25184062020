"""One build of one dataset: each stage once, after the stages that it needs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from wx_assets.build.audit.findings import find_faults
from wx_assets.build.audit.verdict import Audit, judge
from wx_assets.build.diagnosis import all_faults
from wx_assets.build.fingerprints import SourceFile, fingerprint, known_files
from wx_assets.build.index.make import build_index
from wx_assets.build.inputs import Inputs
from wx_assets.build.origins import Origins
from wx_assets.build.outcome import DATA_ASSETS, Outcome
from wx_assets.build.side_files import side_files
from wx_assets.build.stage import Stage
from wx_assets.build.stats.make import build_stats
from wx_assets.build.store.make import build_store
from wx_assets.catalog.claims import Claim
from wx_assets.config.project import Project
from wx_assets.config.schema import DatasetConfig
from wx_assets.sources.found import ChangedError, FoundFile, UnreadableError
from wx_training.artifacts.index import EventIndex
from wx_training.artifacts.locks import lock_warnings, locked
from wx_training.artifacts.manifest import Artifact, publish
from wx_training.artifacts.provenance import record_build
from wx_training.artifacts.store import Store
from wx_training.errors import WxError

Result = TypeVar("Result")

_PAUSES = (0.5, 2, 5, 10)  # Seconds before each new start, when a file changes under the build.


class Build:
    """Has a property for each of `DATA_ASSETS`, which makes or reuses that artifact.

    With `config` in place of the dataset's own settings, the result does not become the latest.
    A repair gives `mend`: the labels of the files to use, or none for all. It also has the pool
    filled again for a store that seems whole.
    """

    def __init__(
        self,
        project: Project,
        name: str,
        *,
        rehash: bool = False,
        config: DatasetConfig | None = None,
        mend: frozenset[str] | None = None,
    ) -> None:
        self._project, self._name, self._mend = project, name, mend
        self.config = config or project.dataset(name)
        self._moves_latest = config is None
        self._mode = "rehash" if rehash else self.config.fingerprint
        self.folder = project.folder(name)
        self._started = time.time()
        self.latest_at_start = self.folder.latest()
        self._fingerprinted: tuple[Outcome, list[SourceFile]] | None = None

    def outcome(self, asset: str) -> Outcome:
        return getattr(self, asset)

    @property
    def file_fingerprints(self) -> Outcome:
        """Making the store may renew this, if a file changes meanwhile."""
        return self._patiently(self._fingerprints)[0]

    @property
    def inputs(self) -> Inputs:
        """As they were when the files were fingerprinted."""
        self._patiently(self._fingerprints)
        return self._inputs

    @property
    def zarr_store(self) -> Outcome:
        return self._stored[0]

    @property
    def origins(self) -> Origins:
        return self._stored[1]

    @cached_property
    def store(self) -> Store:
        return Store(self.zarr_store.artifact)

    @cached_property
    def audit(self) -> Audit:
        store = self.store
        with self._stage() as stage:
            findings = find_faults(store, stage.cache, stage.workers.budget // 8)
            stage.cache.keep_for(store.artifact, "audit")
        return judge(findings, self.config.audit, store, self.origins)

    @cached_property
    def event_index(self) -> Outcome:
        audit = self.audit
        with self._stage() as stage:
            return self._claimed(build_index(stage, self.store, self.origins, audit))

    @cached_property
    def index(self) -> EventIndex:
        return EventIndex(self.event_index.artifact, self.store.times)

    @cached_property
    def normalization_stats(self) -> Outcome:
        index = self.index
        with self._stage() as stage:
            return self._claimed(build_stats(stage, self.store, self.origins, index))

    @cached_property
    def dataset(self) -> Outcome:
        outcome = self.unrecorded_dataset()
        index = self.index
        versions = {asset: self.outcome(asset).artifact.version for asset in DATA_ASSETS[:-1]}
        facts: dict[str, Any] = {
            "artifacts": {**versions, "dataset": outcome.artifact.version},
            "settings": self.config.data_settings(),
            "frames": [origin.model_dump() for origin in self.origins.frames],
            "source_channels": self.origins.source_channels,
            "static_files": self.origins.static_files,
            "train": {
                "digest": index.digest("train"),
                "suspect_steps": int(self.audit.suspect[index.frames("train")].sum()),
            },
        }
        with self._stage() as stage:
            facts["side_files"] = side_files(stage)
            overtaken = self._moves_latest and self._overtaken(outcome.artifact)
            facts["latest"] = self._moves_latest and not overtaken
            record_build(self.folder, facts, self._project.root, self._started)
            if facts["latest"]:
                self._inputs.mark_built(stage, facts["artifacts"])
            del self._claim
        note = "A build that saw newer files finished first, and stays the latest."
        return replace(outcome, warnings=[note] * overtaken)

    def unrecorded_dataset(self) -> Outcome:
        pinned = {asset: self.outcome(asset).artifact.version for asset in DATA_ASSETS[1:-1]}
        identity = {"kind": "dataset", **pinned, "units": self.origins.units}
        with self._stage():
            shelf = self.folder.shelf("dataset")
            return self._claimed(Outcome(*publish(shelf, identity, lambda _: {})))

    def _dry_stage(self) -> Stage:
        return Stage.of(self._project, self._name, self.config, dry=True)

    def _found(self) -> list[FoundFile]:
        found = self._dry_stage().find()
        return [file for file in found if not self._mend or file.label in self._mend]

    def _fingerprints(self) -> tuple[Outcome, list[SourceFile]]:
        if self._fingerprinted is None:
            self._started, found = time.time(), self._found()
            with self._stage() as stage:
                outcome, files = fingerprint(stage, found, self._mode)
                outcome = replace(self._claimed(outcome), warnings=lock_warnings(stage.folder.path))
                self._inputs = Inputs.of(stage, files)
            self._fingerprinted, self._mode = (outcome, files), self.config.fingerprint
        return self._fingerprinted

    @cached_property
    def _stored(self) -> tuple[Outcome, Origins]:
        def attempt() -> tuple[Outcome, Origins]:
            fingerprints, files = self._fingerprints()
            with self._stage() as stage:
                version, again = fingerprints.artifact.version, self._mend is not None
                outcome, origins = build_store(stage, version, files, again=again)
                return self._claimed(outcome), origins

        return self._patiently(attempt)

    def _patiently(self, attempt: Callable[[], Result]) -> Result:
        try:
            for pause in _PAUSES:
                try:
                    return attempt()
                except ChangedError:
                    self._fingerprinted = None
                    time.sleep(pause)
            return attempt()
        except UnreadableError as error:
            stage = self._dry_stage()
            files = known_files(stage, self._found())
            raise all_faults(error, files, stage) from error

    def _overtaken(self, dataset: Artifact) -> bool:
        """Whether a build that started after this one has already published other data."""
        latest = self.folder.latest()
        if latest is None or latest == self.latest_at_start:
            return False
        return latest["scanned"] > self._started and latest["version"] != dataset.version

    @cached_property
    def _claim(self) -> Claim:
        return Claim(self.folder)

    def _claimed(self, outcome: Outcome) -> Outcome:
        self._claim.add(outcome.artifact)
        return replace(outcome, seconds=time.perf_counter() - self._stage_began)

    @contextmanager
    def _stage(self) -> Iterator[Stage]:
        """A second build waits here, and then finds this stage's work done."""
        try:
            with locked(self.folder.lock("build")):
                self._stage_began = time.perf_counter()
                yield Stage.of(self._project, self._name, self.config)
        except OSError as error:
            raise WxError(
                f"{error.filename or self.folder.path}: cannot be written ({error.strerror}). "
                "Free some space or fix the permissions, then build again: finished work is kept."
            ) from error
