"""The assets from source files to a published dataset. One step makes any choice of them."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg
from pydantic import Field

from wx_assets.build.audit.checks import CHECKS
from wx_assets.build.outcome import DATA_ASSETS
from wx_assets.build.revisions import code_version
from wx_assets.config.schema import identifier
from wx_assets.defs.common import DATA_VERSION, Home, running, table

if TYPE_CHECKING:
    from wx_assets.build.inputs import Inputs
    from wx_assets.build.pipeline import Build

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


def input_asset(home: Home, name: str) -> Any:
    """Observable, because Dagster ignores the versions of other external assets."""

    def observe() -> dg.DataVersion:
        from wx_assets.build.inputs import Inputs
        from wx_assets.build.stage import Stage

        project = home.load()
        stage = Stage.of(project, home.dataset, project.dataset(home.dataset), dry=True)
        return dg.DataVersion(getattr(Inputs.of(stage), name))

    facts: Any = {"description": INPUTS[name], "group_name": identifier(home.dataset)}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.observable_source_asset(key=home.key(name), **facts)(observe)


def observations(home: Home, inputs: "Inputs", instance: dg.DagsterInstance) -> list[Any]:
    """Of those inputs that differ from what Dagster knows."""
    found = []
    for name, metadata in (
        ("source_files", {"files": inputs.files, "bytes": inputs.bytes}),
        ("settings", {}),
    ):
        known = instance.fetch_observations(home.key(name), 1).records
        tags = {DATA_VERSION: getattr(inputs, name)}
        if not (
            known and (last := known[0].asset_observation) and tags.items() <= last.tags.items()
        ):
            found.append(dg.AssetObservation(home.key(name), metadata=metadata, tags=tags))
    return found


def data_assets(home: Home) -> dg.AssetsDefinition:
    specs = [
        dg.AssetSpec(
            home.key(name),
            deps=map(home.key, _UPSTREAM[name]),
            description=_DESCRIPTIONS[name],
            group_name=identifier(home.dataset),
            code_version=code_version(name),
            skippable=True,
        )
        for name in DATA_ASSETS
    ]
    store = home.key("zarr_store")
    checks = [dg.AssetCheckSpec(name, asset=store, description=d) for name, d in CHECKS.items()]

    @dg.multi_asset(name=home.name("data"), specs=specs, check_specs=checks, can_subset=True)
    def build(context: dg.AssetExecutionContext, config: BuildLaunch) -> Iterator[Any]:
        from wx_assets.build.pipeline import Build  # Slow, and the UI's own process never builds.

        with running(home, context) as project:
            chosen = {key.path[-1] for key in context.selected_asset_keys}
            checked = {key.name for key in context.selected_asset_check_keys}
            last = max(map(DATA_ASSETS.index, chosen | ({"zarr_store"} if checked else set())))
            build = Build(project, home.dataset, rehash=config.rehash)
            for name in DATA_ASSETS[: last + 1]:
                yield from bring_up_to_date(home, build, name, context, is_chosen=name in chosen)
                yield from _check_results(home, build, checked) if name == "zarr_store" else ()

    return build


def bring_up_to_date(
    home: Home, build: "Build", name: str, context: Any, *, is_chosen: bool
) -> Iterator[Any]:
    """An asset that was not chosen is recorded too if it changed, so that Dagster stays right."""
    from wx_assets.defs.shown import shown

    fingerprints = build.file_fingerprints
    outcome = build.outcome(name)
    if build.file_fingerprints is not fingerprints:  # A file changed while it was read.
        yield from bring_up_to_date(home, build, "file_fingerprints", context, is_chosen=False)
    if name == "file_fingerprints":
        yield from observations(home, build.inputs, context.instance)
    for warning in outcome.warnings:
        context.log.warning(warning)
    used = {
        each: getattr(build.inputs, each)
        if each in INPUTS
        else build.outcome(each).artifact.version
        for each in _UPSTREAM[name]
    }
    version = outcome.artifact.version
    tags = home.made_from(**used) | {
        DATA_VERSION: version,
        "dagster/code_version": code_version(name),
    }
    if is_chosen:
        yield dg.MaterializeResult(
            asset_key=home.key(name),
            data_version=dg.DataVersion(version),
            metadata=shown(build, name),
            tags=tags,
        )
        return
    known = context.instance.get_latest_materialization_event(home.key(name))
    if not (known and tags.items() <= known.asset_materialization.tags.items()):
        yield dg.AssetMaterialization(home.key(name), metadata=shown(build, name), tags=tags)


def _check_results(home: Home, build: "Build", checks: set[str]) -> Iterator[dg.AssetCheckResult]:
    for check in sorted(checks):
        lines, fatal = build.audit.lines[check], build.audit.fatal.get(check)
        yield dg.AssetCheckResult(
            asset_key=home.key("zarr_store"),
            check_name=check,
            passed=not lines,
            severity=dg.AssetCheckSeverity.ERROR if fatal else dg.AssetCheckSeverity.WARN,
            metadata={"findings": table([{"finding": line} for line in fatal or lines])}
            if lines
            else {},
        )
