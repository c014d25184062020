"""The step that makes a dataset's inputs and data assets, and tells Dagster of each.

Each result carries its artifact's version as its data version, and Dagster works out the rest. But
Dagster takes results only for the assets that a run has selected, and one asset cannot be made
without those before it. What the step learns of the others is therefore recorded by a second run.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs.data_metadata import received_metadata, settings_metadata, stage_metadata
from wx_assets.defs.data_specs import asset_spec
from wx_assets.defs.dataset_ref import STATUS_TAG, DatasetRef, show_status
from wx_assets.defs.instance import QUIET_CONSOLE
from wx_assets.defs.metadata_values import Metadata, PageFiles, table
from wx_assets.defs.recorded import lagging_assets
from wx_assets.pipeline.asset_graph import SETTINGS_INPUTS, settings_versions
from wx_assets.pipeline.audit.outcome import Audit
from wx_assets.pipeline.build import BuildRequest, build_in_stages
from wx_assets.pipeline.inputs import is_built_elsewhere, side_file_hashes
from wx_assets.pipeline.result import BuildResult
from wx_assets.pipeline.staleness import Staleness, find_staleness
from wx_assets.pipeline.unchanged import remember_answer
from wx_catalog.artifacts.folder import DATA_ASSETS
from wx_catalog.errors import WxError
from wx_catalog.upkeep.changes import describe_changes


class DataStep:
    """One execution of the step, for the assets and checks that its run has selected."""

    def __init__(
        self, ref: DatasetRef, context: dg.AssetExecutionContext, project: LoadedProject
    ) -> None:
        self._ref = ref
        self._context = context
        self._project = project
        self._files = PageFiles(project, context.instance)
        self._chosen = {key.path[-1] for key in context.selected_asset_keys}
        self._chosen_checks = {key.name for key in context.selected_asset_check_keys}
        self._made: dict[str, Metadata] = {}  # By asset, with parents before their children.
        self._checks: list[dg.AssetCheckResult] = []

    def run(self, *, rehash: bool) -> Iterator[Any]:
        """Yield the result of each chosen asset and check."""
        try:
            yield from self._make(rehash)
        except WxError:
            self._record_the_others()
            raise
        self._record_the_others()

    def _make(self, rehash: bool) -> Iterator[Any]:
        needed = self._chosen.intersection(DATA_ASSETS)
        if self._chosen_checks:
            needed.add("zarr_store")
        # `wx build` refuses a dataset without sources. The UI shows what is there of it.
        is_from_ui = self._ref.loaded is None
        may_lack_sources = is_from_ui and is_built_elsewhere(self._project, self._ref.dataset)
        if not may_lack_sources:  # These come first, so that a fault of the files is theirs alone.
            yield from self._report_settings(self._current_settings())
        if "dataset" not in needed or may_lack_sources:
            found = find_staleness(self._project, self._ref.dataset)
            if found.files is None and needed <= found.versions.keys():
                yield from self._report_received(found)
                return
            if not needed:
                yield from self._report_inputs(found)
            needed |= self._fresh_assets_to_record(found)
        if needed:
            yield from self._build(max(needed, key=DATA_ASSETS.index), rehash)

    def _current_settings(self) -> dict[str, str]:
        config = self._project.dataset(self._ref.dataset)
        side_files = side_file_hashes(self._project, self._ref.dataset, config)
        return settings_versions(config.data_settings(), side_files)

    def _fresh_assets_to_record(self, found: Staleness) -> set[str]:
        """All fresh data assets, if Dagster shows any of them otherwise. Each is only looked up."""
        fresh = found.versions.keys() & DATA_ASSETS
        lagging = lagging_assets(self._ref, self._context.instance, found.versions)
        return fresh if fresh & lagging else set()

    def _build(self, last_asset: str, rehash: bool) -> Iterator[Any]:
        request = BuildRequest(self._project, self._ref.dataset, rehash)
        for asset, result in build_in_stages(request):
            yield from self._report_stage(asset, result)
            if asset == last_asset:
                show_status(self._context, self._outcome(asset, result))
                self._ref.on_result(result)
                if asset == "dataset":
                    remember_answer(result)
                return

    def _outcome(self, last_asset: str, result: BuildResult) -> str:
        if last_asset != "dataset":
            return f"up to date as far as {last_asset}"
        if result.latest_before and result.latest_before["version"] == result.version:
            return f"still version {result.version}"
        return f"{self._made['dataset']['changed']}: version {result.version}"

    def _report_stage(self, asset: str, result: BuildResult) -> Iterator[Any]:
        for warning in result.stages[asset].warnings:
            self._context.log.warning(warning)
        if asset == "file_fingerprints":
            yield from self._report_settings(result.versions)
            listing = {"files": result.inputs.files, "bytes": result.inputs.bytes}
            yield from self._report("source_files", {"version": result.versions[asset], **listing})
        yield from self._report(asset, stage_metadata(result, asset, self._files))
        if asset == "zarr_store" and result.audited:
            self._checks = list(_check_results(self._ref, result.audited.audit))
            yield from (check for check in self._checks if check.check_name in self._chosen_checks)

    def _report_settings(self, versions: dict[str, str]) -> Iterator[Any]:
        settings = self._project.dataset(self._ref.dataset).data_settings()
        for asset, name in SETTINGS_INPUTS.items():
            yield from self._report(name, settings_metadata(asset, settings, versions[name]))

    def _report_inputs(self, found: Staleness) -> Iterator[Any]:
        """The inputs as they are now, from which Dagster tells what is stale. Nothing is built."""
        yield from self._report_settings(found.versions)
        changes = ", ".join(describe_changes(found.changed_files, found.changed_settings))
        metadata: Metadata = {"version": found.versions["source_files"]}
        if found.files is not None:
            metadata["files"] = len(found.files)
            metadata["bytes"] = sum(file.size for file in found.files)
        yield from self._report("source_files", metadata)
        status = f"{changes or 'stale'}: not built yet" if found.stale else "up to date"
        show_status(self._context, status)

    def _report_received(self, found: Staleness) -> Iterator[Any]:
        """The assets of a version whose sources are not here, as the catalog has them."""
        yield from self._report_inputs(found)
        folder = self._project.folder(self._ref.dataset)
        training = self._project.dataset(self._ref.dataset).training
        for asset in DATA_ASSETS:
            if asset in found.versions:
                version = found.versions[asset]
                metadata = received_metadata(folder, asset, version, training, self._files)
                yield from self._report(asset, metadata)

    def _report(self, asset: str, metadata: Metadata) -> Iterator[Any]:
        """An asset recurs if a file changes under the build, but Dagster takes one result of it."""
        is_first = asset not in self._made
        self._made[asset] = metadata
        if is_first and asset in self._chosen:
            yield self._result(asset)

    def _result(self, asset: str) -> dg.MaterializeResult[Any]:
        metadata = self._made[asset]
        version = dg.DataVersion(metadata["version"])
        return dg.MaterializeResult(self._ref.key(asset), metadata, data_version=version)

    def _record_the_others(self) -> None:
        """If Dagster now shows anything that was made as other than fresh, record it all again."""
        instance = self._context.instance
        versions = {asset: metadata["version"] for asset, metadata in self._made.items()}
        if not versions or not lagging_assets(self._ref, instance, versions):
            return
        specs = [asset_spec(self._ref, asset) for asset in self._made]

        @dg.multi_asset(
            name=self._ref.name("record"),
            specs=specs,
            check_specs=[
                dg.AssetCheckSpec(str(check.check_name), asset=self._ref.key("zarr_store"))
                for check in self._checks
            ],
        )
        def record() -> Iterator[Any]:
            yield from map(self._result, self._made)
            yield from self._checks

        job = dg.define_asset_job(self._ref.name("build"), [record])
        definitions = dg.Definitions(assets=[record], jobs=[job])
        status = f"records all that run {self._context.run.run_id[:8]} made or found"
        definitions.resolve_job_def(job.name).execute_in_process(
            {"loggers": QUIET_CONSOLE}, instance, tags={STATUS_TAG: status}
        )


def _check_results(ref: DatasetRef, audit: Audit) -> Iterator[dg.AssetCheckResult]:
    for check, findings in audit.lines.items():
        fatal_findings = audit.fatal.get(check)
        metadata = {}
        if findings:
            metadata["findings"] = table([{"finding": line} for line in fatal_findings or findings])
        yield dg.AssetCheckResult(
            asset_key=ref.key("zarr_store"),
            check_name=check,
            passed=not findings,
            severity=dg.AssetCheckSeverity.ERROR if fatal_findings else dg.AssetCheckSeverity.WARN,
            metadata=metadata,
        )
