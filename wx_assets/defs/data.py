"""The assets from source files to a published dataset. One step makes any choice of them."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from wx_assets.config.schema import identifier
from wx_assets.defs.common import DATA_VERSION, DatasetRef, running, table
from wx_assets.pipeline.audit.checks import CHECKS
from wx_assets.pipeline.execution.revisions import code_version
from wx_catalog.artifacts.folder import DATA_ASSETS

if TYPE_CHECKING:
    from wx_assets.pipeline.inputs import InputDigests
    from wx_assets.pipeline.result import BuildResult

INPUTS = {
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
    rehash: bool = Field(default=False, description="Read every source file again to hash it.")


def input_asset(ref: DatasetRef, name: str) -> Any:
    """Observable, because Dagster ignores the versions of other external assets."""

    def observe() -> dg.DataVersion:
        from wx_assets.pipeline.inputs import InputDigests

        project = ref.load()
        return dg.DataVersion(getattr(InputDigests.current(project, ref.dataset), name))

    facts: Any = {"description": INPUTS[name], "group_name": identifier(ref.dataset)}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.observable_source_asset(key=ref.key(name), **facts)(observe)


def observations(
    ref: DatasetRef, inputs: "InputDigests", instance: dg.DagsterInstance
) -> list[Any]:
    """Of those inputs that differ from what Dagster knows."""
    found = []
    for name, metadata in (
        ("source_files", {"files": inputs.files, "bytes": inputs.bytes}),
        ("settings", {}),
    ):
        known = instance.fetch_observations(ref.key(name), 1).records
        tags = {DATA_VERSION: getattr(inputs, name)}
        if not (
            known and (last := known[0].asset_observation) and tags.items() <= last.tags.items()
        ):
            found.append(dg.AssetObservation(ref.key(name), metadata=metadata, tags=tags))
    return found


def data_assets(ref: DatasetRef) -> dg.AssetsDefinition:
    specs = [
        dg.AssetSpec(
            ref.key(name),
            deps=map(ref.key, _UPSTREAM[name]),
            description=_DESCRIPTIONS[name],
            group_name=identifier(ref.dataset),
            code_version=code_version(name),
            skippable=True,
        )
        for name in DATA_ASSETS
    ]
    store = ref.key("zarr_store")
    checks = [dg.AssetCheckSpec(name, asset=store, description=d) for name, d in CHECKS.items()]

    @dg.multi_asset(name=ref.name("data"), specs=specs, check_specs=checks, can_subset=True)
    def build(context: dg.AssetExecutionContext, config: BuildLaunch) -> Iterator[Any]:
        from wx_assets.pipeline.build import BuildRequest, build_in_stages

        with running(ref, context) as project:
            chosen = {key.path[-1] for key in context.selected_asset_keys}
            checked = {key.name for key in context.selected_asset_check_keys}
            last = max(map(DATA_ASSETS.index, chosen | ({"zarr_store"} if checked else set())))
            for name, build in build_in_stages(BuildRequest(project, ref.dataset, config.rehash)):
                yield from bring_up_to_date(ref, build, name, context, is_chosen=name in chosen)
                yield from _check_results(ref, build, checked) if name == "zarr_store" else ()
                if name == DATA_ASSETS[last]:
                    break
                chosen.discard(name)

    return build


def bring_up_to_date(
    ref: DatasetRef, build: "BuildResult", name: str, context: Any, *, is_chosen: bool
) -> Iterator[Any]:
    """An asset that was not chosen is recorded too if it changed, so that Dagster stays right."""
    from wx_assets.defs.metadata import shown

    outcome = build.stages[name]
    if name == "file_fingerprints":
        yield from observations(ref, build.inputs, context.instance)
    for warning in outcome.warnings:
        context.log.warning(warning)
    used = {
        each: getattr(build.inputs, each) if each in INPUTS else build.stages[each].artifact.version
        for each in _UPSTREAM[name]
    }
    version = outcome.artifact.version
    tags = ref.made_from(**used) | {
        DATA_VERSION: version,
        "dagster/code_version": code_version(name),
    }
    if is_chosen:
        yield dg.MaterializeResult(
            asset_key=ref.key(name),
            data_version=dg.DataVersion(version),
            metadata=shown(build, name),
            tags=tags,
        )
        return
    known = context.instance.get_latest_materialization_event(ref.key(name))
    if not (known and tags.items() <= known.asset_materialization.tags.items()):
        yield dg.AssetMaterialization(ref.key(name), metadata=shown(build, name), tags=tags)


def _check_results(
    ref: DatasetRef, build: "BuildResult", checks: set[str]
) -> Iterator[dg.AssetCheckResult]:
    for check in sorted(checks):
        lines, fatal = build.audited.audit.lines[check], build.audited.audit.fatal.get(check)
        yield dg.AssetCheckResult(
            asset_key=ref.key("zarr_store"),
            check_name=check,
            passed=not lines,
            severity=dg.AssetCheckSeverity.ERROR if fatal else dg.AssetCheckSeverity.WARN,
            metadata={"findings": table([{"finding": line} for line in fatal or lines])}
            if lines
            else {},
        )
