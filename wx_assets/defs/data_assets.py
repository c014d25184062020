"""The assets from source files and settings to a published dataset, and the audit as checks.

One Dagster step makes any choice of them: see `data_step.py`. That is imported inside the step,
because importing the pipeline is slow and the UI's own process never builds.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.defs.dataset_ref import DatasetRef, running_step
from wx_assets.defs.recorded import parent_keys
from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_assets.pipeline.audit.checks import CHECKS, SUSPECT
from wx_assets.pipeline.execution.revisions import code_version
from wx_catalog.artifacts.folder import DATA_ASSETS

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


class BuildLaunch(dg.Config):
    """What a build can be told at its launch."""

    rehash: bool = Field(default=False, description="Read every source file again to hash it.")


def data_assets(ref: DatasetRef) -> dg.AssetsDefinition:
    """The inputs and the five data assets of one dataset, and the checks of its store."""
    specs = [asset_spec(ref, asset) for asset in (*INPUT_ASSETS, *DATA_ASSETS)]
    # A channel that is blank at every time fails a build whatever the settings say.
    blocking = ("blank", *SUSPECT) if ref.outline.fails_if_suspect else ("blank",)
    check_specs = [
        dg.AssetCheckSpec(
            check, asset=ref.key("zarr_store"), description=description, blocking=check in blocking
        )
        for check, description in CHECKS.items()
    ]

    @dg.multi_asset(name=ref.name("data"), specs=specs, check_specs=check_specs, can_subset=True)
    def build(context: dg.AssetExecutionContext, config: BuildLaunch) -> Iterator[Any]:
        from wx_assets.defs.data_step import DataStep

        with running_step(ref, context, builds=True) as project:
            yield from DataStep(ref, context, project).run(rehash=config.rehash)

    return build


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
