"""The assets from source files to a published dataset."""

from typing import Any

import dagster as dg

from wx_assets.build.outcome import DATA_ASSETS
from wx_assets.config.schema import identifier
from wx_assets.defs.builds import RESOURCE, as_failure

_DESCRIPTIONS = {
    "file_fingerprints": "A hash of each source file's content.",
    "zarr_store": "All values as one sharded Zarr array (time, channel, lat, lon).",
    "event_index": "The split of each usable time step, and the episodes that they form.",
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
    )
    def materialize(context: dg.AssetExecutionContext) -> dg.MaterializeResult[Any]:
        with as_failure():
            outcome = context.resources.wx.of(dataset).outcome(name)
        for warning in outcome.warnings:
            context.log.warning(warning)
        return dg.MaterializeResult(
            data_version=dg.DataVersion(outcome.artifact.version),
            metadata={
                "version": outcome.artifact.version,
                "reused": outcome.reused,
                "path": outcome.artifact.path,
                "source_bytes_read": outcome.source_bytes_read,
                "bytes_written": outcome.bytes_written,
                "warnings": dg.MetadataValue.json(list(outcome.warnings)),
            },
        )

    return materialize
