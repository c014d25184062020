"""The assets from source files to a published dataset, and the audit as their checks.

One Dagster step runs the pipeline for any choice of them. The pipeline is imported inside that
step, because importing it is slow and the UI's own process never builds.
"""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from wx_assets.config.schema import identifier
from wx_assets.defs.dataset_ref import DatasetRef, running_step
from wx_assets.defs.metadata_values import table
from wx_assets.pipeline.audit.checks import CHECKS
from wx_assets.pipeline.execution.revisions import code_version
from wx_catalog.artifacts.folder import DATA_ASSETS

if TYPE_CHECKING:
    from wx_assets.pipeline.audit.outcome import Audit
    from wx_assets.pipeline.inputs import InputDigests
    from wx_assets.pipeline.result import BuildResult

_DATA_VERSION_TAG = "dagster/data_version"
_CODE_VERSION_TAG = "dagster/code_version"

INPUT_ASSETS = {
    "source_files": "The files that `source` names in wx.yaml, as of their last listing.",
    "settings": "This dataset's part of wx.yaml, with the event lists and statistics it names.",
}
_DESCRIPTIONS = {
    "file_fingerprints": "A hash of each source file's content.",
    "zarr_store": "All values as one sharded Zarr array (time, channel, lat, lon).",
    "event_index": "The split of each usable time step, episodes and named events.",
    "normalization_stats": "Each channel's statistics over the training split.",
    "dataset": "One store, index and statistics, pinned together. What `open_dataset` opens.",
}
_UPSTREAM = {
    "file_fingerprints": ["source_files"],
    "zarr_store": ["file_fingerprints", "settings"],
    "event_index": ["zarr_store"],
    "normalization_stats": ["event_index"],
    "dataset": ["normalization_stats"],
}


class BuildLaunch(dg.Config):
    """What a build can be told at its launch."""

    rehash: bool = Field(default=False, description="Read every source file again to hash it.")


def input_asset(ref: DatasetRef, name: str) -> Any:
    """One of `INPUT_ASSETS`, which wx reads and does not make.

    It is an observable asset, because Dagster ignores the versions of other external assets.
    """

    def observe() -> dg.DataVersion:
        from wx_assets.pipeline.inputs import InputDigests

        inputs = InputDigests.current(ref.load(), ref.dataset)
        return dg.DataVersion(getattr(inputs, name))

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        as_asset = dg.observable_source_asset(
            key=ref.key(name), description=INPUT_ASSETS[name], group_name=identifier(ref.dataset)
        )
        return as_asset(observe)


def input_observations(
    ref: DatasetRef, inputs: "InputDigests", instance: dg.DagsterInstance
) -> list[Any]:
    """An observation of each input asset whose version differs from the last that Dagster saw."""
    metadata: dict[str, dict[str, Any]] = {
        "source_files": {"files": inputs.files, "bytes": inputs.bytes},
        "settings": {},
    }
    observations = []
    for name in INPUT_ASSETS:
        version = getattr(inputs, name)
        records = instance.fetch_observations(ref.key(name), 1).records
        last = records[0].asset_observation if records else None
        if last is None or last.tags.get(_DATA_VERSION_TAG) != version:
            tags = {_DATA_VERSION_TAG: version}
            observations.append(
                dg.AssetObservation(ref.key(name), metadata=metadata[name], tags=tags)
            )
    return observations


def data_assets(ref: DatasetRef) -> dg.AssetsDefinition:
    """The five data assets of one dataset, and the checks of its store."""
    specs = [
        dg.AssetSpec(
            ref.key(asset),
            deps=map(ref.key, _UPSTREAM[asset]),
            description=_DESCRIPTIONS[asset],
            group_name=identifier(ref.dataset),
            code_version=code_version(asset),
            skippable=True,
        )
        for asset in DATA_ASSETS
    ]
    check_specs = [
        dg.AssetCheckSpec(check, asset=ref.key("zarr_store"), description=description)
        for check, description in CHECKS.items()
    ]

    @dg.multi_asset(name=ref.name("data"), specs=specs, check_specs=check_specs, can_subset=True)
    def build(context: dg.AssetExecutionContext, config: BuildLaunch) -> Iterator[Any]:
        from wx_assets.pipeline.build import BuildRequest, build_in_stages

        chosen = {key.path[-1] for key in context.selected_asset_keys}
        checks = {key.name for key in context.selected_asset_check_keys}
        needed = chosen | {"zarr_store"} if checks else chosen
        last_needed = max(needed, key=DATA_ASSETS.index)
        with running_step(ref, context.run.run_id) as project:
            for asset, result in build_in_stages(BuildRequest(project, ref.dataset, config.rehash)):
                yield from _report_stage(ref, result, asset, context, is_chosen=asset in chosen)
                chosen.discard(asset)  # Dagster takes one result for it, but a stage may recur.
                if asset == "zarr_store" and result.audited:
                    yield from _check_results(ref, result.audited.audit, checks)
                if asset == last_needed:
                    ref.on_result(result)
                    return

    return build


def _report_stage(
    ref: DatasetRef,
    result: "BuildResult",
    asset: str,
    context: dg.AssetExecutionContext,
    *,
    is_chosen: bool,
) -> Iterator[Any]:
    """Dagster's events for a stage that has ended.

    An asset that was not chosen is recorded too if it changed, so that Dagster stays right.
    """
    from wx_assets.defs.data_metadata import stage_metadata

    stage = result.stages[asset]
    if asset == "file_fingerprints":
        yield from input_observations(ref, result.inputs, context.instance)
    for warning in stage.warnings:
        context.log.warning(warning)

    upstream = {name: _version_of(result, name) for name in _UPSTREAM[asset]}
    tags = ref.input_version_tags(**upstream)
    tags[_DATA_VERSION_TAG] = stage.artifact.version
    tags[_CODE_VERSION_TAG] = code_version(asset)
    if is_chosen:
        yield dg.MaterializeResult(
            asset_key=ref.key(asset),
            data_version=dg.DataVersion(stage.artifact.version),
            metadata=stage_metadata(result, asset),
            tags=tags,
        )
    elif not _is_recorded(context.instance, ref.key(asset), tags):
        metadata = stage_metadata(result, asset)
        yield dg.AssetMaterialization(ref.key(asset), metadata=metadata, tags=tags)


def _version_of(result: "BuildResult", asset: str) -> str:
    if asset in INPUT_ASSETS:
        return getattr(result.inputs, asset)
    return result.stages[asset].artifact.version


def _is_recorded(instance: dg.DagsterInstance, key: dg.AssetKey, tags: dict[str, str]) -> bool:
    """Whether the asset's last materialization already has these tags."""
    event = instance.get_latest_materialization_event(key)
    if event is None or event.asset_materialization is None:
        return False
    return tags.items() <= (event.asset_materialization.tags or {}).items()


def _check_results(
    ref: DatasetRef, audit: "Audit", checks: set[str]
) -> Iterator[dg.AssetCheckResult]:
    for check in sorted(checks):
        findings = audit.lines[check]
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
