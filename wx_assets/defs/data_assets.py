"""The assets from source files and settings to a published dataset, and the audit as checks.

One Dagster step makes any choice of them: see `data_step.py`. That is imported inside the step,
because importing the pipeline is slow and the UI's own process never builds.
"""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.defs.data_specs import asset_spec
from wx_assets.defs.dataset_ref import DatasetRef, running_step
from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_assets.pipeline.audit.checks import CHECKS, SUSPECT
from wx_catalog.artifacts.folder import DATA_ASSETS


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
