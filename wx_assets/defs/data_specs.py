"""A dataset's inputs and data assets as nodes of Dagster's graph."""

import dagster as dg

from wx_assets.defs.dataset_ref import DatasetRef
from wx_assets.pipeline.asset_graph import parents_of
from wx_assets.pipeline.execution.revisions import code_version

_KINDS_AND_DESCRIPTIONS = {
    "source_files": ("file", "The files that `source` names in wx.yaml, as last listed."),
    "store_settings": ("yaml", "The settings that decide the values: channels, grid and period."),
    "index_settings": ("yaml", "Those of the store, and `splits`, `embargo`, `audit`, `events`."),
    "stats_settings": ("yaml", "Those of the index, and `stats`."),
    "settings": ("yaml", "All that wx.yaml says of this dataset's data, with the files it names."),
    "file_fingerprints": ("json", "A hash of each source file's content."),
    "zarr_store": ("zarr", "All values as one sharded Zarr array, by time and channel."),
    "event_index": ("numpy", "The split of each usable time step, episodes and named events."),
    "normalization_stats": ("numpy", "Each channel's statistics over the training split."),
    "dataset": ("dataset", "A store, index and statistics, pinned: what `open_dataset` opens."),
}


def asset_spec(ref: DatasetRef, asset: str) -> dg.AssetSpec:
    """An input or a data asset as a node of the graph."""
    kind, description = _KINDS_AND_DESCRIPTIONS[asset]
    return dg.AssetSpec(
        ref.key(asset),
        deps=parent_keys(ref, asset),
        description=description,
        group_name=ref.group(),
        kinds={kind},
        code_version=code_version(asset),
        skippable=True,
    )


def parent_keys(ref: DatasetRef, asset: str) -> list[dg.AssetKey]:
    """An asset's parents in the graph. Those of `source_files` are other datasets."""
    if asset == "source_files":
        return [dg.AssetKey([parent, "dataset"]) for parent in ref.outline.parents]
    return [ref.key(parent) for parent in parents_of(asset)]
