"""One build of one dataset: the stages in their order, each under the dataset's lock.

files -> file_fingerprints -> zarr_store -> event_index -> normalization_stats -> dataset
"""

import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.findings import find_faults
from wx_assets.pipeline.audit.outcome import apply_audit_settings
from wx_assets.pipeline.corrections import (
    causes_of,
    describe_corrected_audit,
    describe_corrected_events,
    describe_corrections,
)
from wx_assets.pipeline.diagnosis import all_faults
from wx_assets.pipeline.execution.context import BuildContext
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.index.event_index import build_index
from wx_assets.pipeline.inputs import (
    InputDigests,
    is_built_by_this_release,
    list_source_files,
    mark_made,
    side_file_hashes,
    surroundings_of,
)
from wx_assets.pipeline.inventory.fingerprints import (
    SourceFile,
    files_with_saved_hashes,
    fingerprint,
)
from wx_assets.pipeline.inventory.store_growth import remember_store_ends
from wx_assets.pipeline.result import AuditedStore, BuildResult
from wx_assets.pipeline.stats.borrowed import load_borrowed_statistics
from wx_assets.pipeline.stats.normalization_stats import build_stats
from wx_assets.pipeline.store.zarr_store import build_store
from wx_assets.sources.model.found import ChangedError, FoundFile, UnreadableError
from wx_assets.sources.remote.downloads import Downloads
from wx_catalog.artifacts.index import EventIndex
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.provenance import read_record, record_build
from wx_catalog.artifacts.store import Store
from wx_catalog.errors import WxError
from wx_catalog.reuse.claims import Claim
from wx_catalog.storage.locks import lock_warnings, locked

_PAUSES = (0.5, 2, 5, 10)  # Seconds before each new start, when a file changes under the build.

# After each stage: the name of its asset, and all that the build has made so far.
Progress = tuple[str, BuildResult]


@dataclass(frozen=True)
class BuildRequest:
    """Which dataset to build, and how."""

    project: LoadedProject
    dataset: str
    rehash: bool = False  # Hash every file again, whatever its status says.
    # In place of the dataset's own settings. The result then does not become the latest.
    other_config: DatasetConfig | None = None
    # Set by a repair: the labels of the files to use, or an empty set for all. The pool is then
    # filled again even for a store that seems whole, and the build leaves no record.
    repair_from: frozenset[str] | None = None


def build_dataset(request: BuildRequest) -> BuildResult:
    """Run every stage. Each makes its artifact, or finds that it is there already."""
    *_, (_, result) = build_in_stages(request)
    return result


def build_in_stages(request: BuildRequest) -> Generator[Progress, None, None]:
    """Run the stages one by one, for a caller that reports each or that stops early.

    `file_fingerprints` comes once more each time that a file changes while it is read.
    """
    with closing(_Build(request)) as build:
        result, audited = yield from build.store_source_files()
        result = _with(result, "event_index", build.index_events(audited))
        yield build.reached("event_index", result)

        index = EventIndex(result.stages["event_index"].artifact, audited.store.times)
        result = _with(result, "normalization_stats", build.compute_statistics(audited, index))
        yield build.reached("normalization_stats", result)

        result = _with(result, "dataset", build.pin_together(result, audited.origins))
        if request.repair_from is None:
            result = _with(result, "dataset", build.record(result, audited, index))
    yield "dataset", result


def _with(result: BuildResult, asset: str, stage: StageResult) -> BuildResult:
    return replace(result, stages=result.stages | {asset: stage})


class _Build:
    """Gives each stage its context and its part of the settings, and claims what it made."""

    def __init__(self, request: BuildRequest) -> None:
        self._request = request
        self._project = request.project
        self._config = request.other_config or request.project.dataset(request.dataset)
        self._folder = request.project.folder(request.dataset)
        self._latest_before = self._folder.latest()
        self._found: list[FoundFile] = []
        self._files_listed_at = 0.0
        self._stage_began = 0.0
        self._claim: Claim | None = None
        self._downloads: Downloads | None = None

    def store_source_files(self) -> Generator[Progress, None, tuple[BuildResult, AuditedStore]]:
        """The first two stages, which start over if a file changes while they read it."""
        mode = "rehash" if self._request.rehash else self._config.fingerprint
        pauses = list(_PAUSES)
        while True:
            try:
                result, files = self._fingerprint_files(mode)
                mode = self._config.fingerprint
                yield self.reached("file_fingerprints", result)
                stage, origins = self._write_store(result.stages["file_fingerprints"], files)
                break
            except ChangedError:
                if not pauses:
                    raise
                time.sleep(pauses.pop(0))
            except UnreadableError as error:
                raise self._with_other_faults(error) from error
            finally:
                if self._downloads:
                    self._downloads.remove()
        audited = self._audit(Store(stage.artifact), origins)
        result = replace(_with(result, "zarr_store", stage), audited=audited)
        yield self.reached("zarr_store", result)
        return result, audited

    def index_events(self, audited: AuditedStore) -> StageResult:
        """The stage `event_index`."""
        with self._stage() as context:
            stage = build_index(
                context,
                audited.store,
                audited.origins,
                audited.audit,
                splits=self._config.splits,
                embargo=self._config.embargo,
                events=self._config.events,
                root=self._project.root,
            )
            return self._finish(stage)

    def compute_statistics(self, audited: AuditedStore, index: EventIndex) -> StageResult:
        """The stage `normalization_stats`."""
        store, origins, config = audited.store, audited.origins, self._config.stats
        lender = self._project.folder(config.dataset or self._request.dataset)
        with self._stage() as context:
            borrowed = load_borrowed_statistics(
                config, store, origins, root=self._project.root, lender=lender
            )
            return self._finish(build_stats(context, config, store, origins, index, borrowed))

    def pin_together(self, result: BuildResult, origins: Origins) -> StageResult:
        """The stage `dataset`, whose artifact only names a store, an index and statistics."""
        identity: dict[str, Any] = {"kind": "dataset"}
        for asset in ("zarr_store", "event_index", "normalization_stats"):
            identity[asset] = result.stages[asset].artifact.version
        identity["units"] = origins.units
        with self._stage():
            artifact, reused = publish(self._folder.artifact_dir("dataset"), identity, lambda _: {})
            return self._finish(StageResult(artifact, reused))

    def record(self, result: BuildResult, audited: AuditedStore, index: EventIndex) -> StageResult:
        """Write the version's provenance and make it the latest. Returns the stage `dataset`."""
        facts: dict[str, Any] = {
            "artifacts": {asset: stage.artifact.version for asset, stage in result.stages.items()},
            "settings": self._config.data_settings(),
            "frames": [origin.model_dump() for origin in audited.origins.frames],
            "source_channels": audited.origins.source_channels,
            "static_files": audited.origins.static_files,
            "train": {
                "digest": index.digest("train"),
                "suspect_steps": int(audited.audit.suspect[index.frames("train")].sum()),
            },
        }
        # Left out when empty, so that a record from before they were kept still stands.
        if audited.origins.accumulated:
            facts["accumulated"] = audited.origins.accumulated
        if audited.origins.along_grid is not None:
            winds = audited.origins.along_grid
            facts["along_grid"] = {name: dict(along) for name, along in winds.items()}
        if audited.origins.recipes:
            facts["recipes"] = audited.origins.recipes
        if audited.origins.corrections:
            facts["corrections"] = causes_of(audited.origins.corrections)

        has_own_settings = self._request.other_config is None
        with self._stage():
            warnings = self._explain_corrections(audited, index)
            is_overtaken = has_own_settings and self._is_overtaken(result.version)
            facts["side_files"] = side_file_hashes(self._project, self._folder.name, self._config)
            facts["latest"] = has_own_settings and not is_overtaken
            record_build(self._folder, facts, self._project.root, self._files_listed_at)
            if facts["latest"]:
                result.inputs.mark_built(self._folder, facts["artifacts"])
                remember_store_ends(self._folder, self._found)
        if is_overtaken:
            warnings.append("A build that saw newer files finished first, and stays the latest.")
        return replace(result.stages["dataset"], warnings=warnings, news=warnings)

    def reached(self, asset: str, result: BuildResult) -> Progress:
        """Note that an asset is up to date, for `wx status` after a build that ends early."""
        if self._request.other_config is None and self._request.repair_from is None:
            with self._stage():
                mark_made(self._folder, asset, result.versions)
        return asset, result

    def close(self) -> None:
        """Give up the claim on what this build has made."""
        if self._claim:
            self._claim.release()

    def _list_files(self) -> list[FoundFile]:
        files = list_source_files(self._project, self._config)
        if labels := self._request.repair_from:
            return [file for file in files if file.label in labels]
        return files

    def _fingerprint_files(self, mode: str) -> tuple[BuildResult, list[SourceFile]]:
        self._files_listed_at = time.time()
        self._found = self._list_files()
        with self._stage() as context:
            with_downloads = context.with_new_downloads()
            self._downloads = with_downloads.downloads
            stage, files = fingerprint(with_downloads, self._found, mode)
            warnings = [*lock_warnings(self._folder.path), *stage.warnings]
            stage = replace(self._finish(stage), warnings=warnings)
            inputs = InputDigests.of(self._project, self._folder.name, self._config, files)
        stages = {"file_fingerprints": stage}
        surroundings = surroundings_of(self._folder, self._found)
        result = BuildResult(
            self._folder, self._config, self._latest_before, inputs, surroundings, stages
        )
        return result, files

    def _write_store(
        self, fingerprints: StageResult, files: list[SourceFile]
    ) -> tuple[StageResult, Origins]:
        with self._stage() as context:
            stage, origins = build_store(
                replace(context, downloads=self._downloads),
                self._project,
                fingerprints.artifact.version,
                files,
                self._config,
                refill_pool=self._request.repair_from is not None,
            )
            return self._finish(stage), origins

    def _audit(self, store: Store, origins: Origins) -> AuditedStore:
        with self._stage() as context:
            findings = find_faults(store, context.cache, context.workers.budget // 8)
            context.cache.keep_for(store.artifact, "audit")
        return AuditedStore(
            store,
            origins,
            apply_audit_settings(findings, self._config.audit, store, origins, self._config.rename),
        )

    def _with_other_faults(self, error: UnreadableError) -> WxError:
        context = BuildContext.for_inspecting(self._folder, self._project.executor(self._config))
        files = files_with_saved_hashes(context.cache, self._list_files(), self._config.fingerprint)
        return all_faults(error, files, context, self._config)

    def _explain_corrections(self, audited: AuditedStore, index: EventIndex) -> list[str]:
        """A line that says why the version has changed, if an earlier release misread its files."""
        if self._latest_before is None or is_built_by_this_release(self._folder):
            return []
        folder, config = self._folder, self._config
        try:
            record = read_record(folder, self._latest_before["record"])
            if record["artifacts"]["event_index"] == index.artifact.version:
                return []
            causes = [
                describe_corrected_events(self._project, folder, record, config),
                describe_corrected_audit(folder, record, config, audited, index.artifact),
            ]
        except WxError:  # Damage to the old version must not stop the new one.
            return []
        if record["artifacts"]["zarr_store"] != audited.store.artifact.version:
            causes.insert(0, describe_corrections(folder, record, audited.origins.corrections))
        if not any(causes):
            return []
        old_version = self._latest_before["version"]
        line = "; ".join(filter(None, causes))
        return [f"This corrects version {old_version}, which an earlier wx misread. {line}."]

    def _is_overtaken(self, version: str) -> bool:
        """Whether a build that started after this one has already published other data."""
        latest = self._folder.latest()
        if latest is None or latest == self._latest_before:
            return False
        return latest["scanned"] > self._files_listed_at and latest["version"] != version

    def _finish(self, stage: StageResult) -> StageResult:
        """Keep a stage's artifact from `gc` until the build ends, and note how long it took."""
        if self._claim is None:
            self._claim = Claim(self._folder)
        self._claim.add(stage.artifact)
        return replace(stage, seconds=time.perf_counter() - self._stage_began)

    @contextmanager
    def _stage(self) -> Iterator[BuildContext]:
        """Hold the dataset's lock. A second build waits here, and then finds the work done."""
        try:
            with locked(self._folder.lock("build")):
                self._stage_began = time.perf_counter()
                yield BuildContext.for_building(self._folder, self._project.executor(self._config))
        except OSError as error:
            raise WxError(
                f"{error.filename or self._folder.path}: cannot be written ({error.strerror}). "
                "Free some space or fix the permissions, then build again: finished work is kept."
            ) from error
