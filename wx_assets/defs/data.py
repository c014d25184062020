"""The assets from source files to a published dataset."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from wx_assets.build.audit.checks import CHECKS
from wx_assets.build.outcome import DATA_ASSETS, Outcome
from wx_assets.config.schema import identifier
from wx_assets.defs.builds import RESOURCE, as_failure

if TYPE_CHECKING:
    from wx_assets.build.pipeline import Build

_DATA_VERSION = "dagster/data_version"
_DESCRIPTIONS = {
    "file_fingerprints": "A hash of each source file's content.",
    "zarr_store": "All values as one sharded Zarr array (time, channel, lat, lon).",
    "event_index": "The split of each usable time step, episodes and named events.",
    "normalization_stats": "Each channel's statistics over the training split.",
    "dataset": "One store, index and statistics, pinned together. What `open_dataset` opens.",
}


def data_assets(dataset: str) -> list[dg.AssetsDefinition]:
    upstreams = (None, *DATA_ASSETS[:-1])
    return [_asset(dataset, *pair) for pair in zip(DATA_ASSETS, upstreams, strict=True)]


def _asset(dataset: str, name: str, upstream: str | None) -> dg.AssetsDefinition:
    @dg.asset(
        key=[dataset, name],
        deps=[dg.AssetKey([dataset, upstream])] if upstream else [],
        group_name=identifier(dataset),
        description=_DESCRIPTIONS[name],
        required_resource_keys={RESOURCE},
        check_specs=_check_specs(dataset) if name == "zarr_store" else None,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with as_failure():
            build = context.resources.wx.of(dataset)
            yield from _materialize(context, build, dataset, name)

    return materialize


def _check_specs(dataset: str) -> list[dg.AssetCheckSpec]:
    key = dg.AssetKey([dataset, "zarr_store"])
    return [dg.AssetCheckSpec(name, asset=key, description=text) for name, text in CHECKS.items()]


def _materialize(
    context: dg.AssetExecutionContext, build: "Build", dataset: str, name: str
) -> Iterator[Any]:
    fingerprints = build.file_fingerprints
    outcome = build.outcome(name)
    if (renewed := build.file_fingerprints) is not fingerprints:  # A file changed meanwhile.
        key, tags = [dataset, "file_fingerprints"], {_DATA_VERSION: renewed.artifact.version}
        context.log_event(dg.AssetMaterialization(key, metadata=_metadata(renewed), tags=tags))
    for warning in outcome.warnings:
        context.log.warning(warning)
    yield dg.MaterializeResult(
        data_version=dg.DataVersion(outcome.artifact.version), metadata=_metadata(outcome)
    )
    for check in CHECKS if name == "zarr_store" else ():
        lines, fatal = build.audit.lines[check], build.audit.fatal.get(check)
        yield dg.AssetCheckResult(
            check_name=check,
            passed=not lines,
            severity=dg.AssetCheckSeverity.ERROR if fatal else dg.AssetCheckSeverity.WARN,
            metadata={"findings": dg.MetadataValue.json(list(fatal or lines))},
        )


def _metadata(outcome: Outcome) -> dict[str, Any]:
    return {
        "version": outcome.artifact.version,
        "reused": outcome.reused,
        "path": outcome.artifact.path,
        "source_bytes_read": outcome.source_bytes_read,
        "store_bytes_read": outcome.store_bytes_read,
        "bytes_written": outcome.bytes_written,
        "warnings": dg.MetadataValue.json(list(outcome.warnings)),
    }
