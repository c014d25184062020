"""Jobs that make no asset current: a sweep, and a question about lineage."""

import json
from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.defs.common import DatasetRef, running, table
from wx_assets.defs.data import BuildLaunch
from wx_catalog.errors import WxError


class SweepLaunch(BuildLaunch):
    splits: str | None = Field(default=None, description="YAML in place of `splits` in wx.yaml.")
    stats: str | None = Field(default=None, description="YAML for some keys of `stats`.")


class TraceLaunch(dg.Config):
    run: str | None = Field(default=None, description="Trace this run back to its source files.")
    file: str | None = Field(default=None, description="Or list the runs that used this file.")


def sweep_op(ref: DatasetRef) -> dg.OpDefinition:
    @dg.op(name=ref.name("with_other_settings"), out={})
    def sweep(context: dg.OpExecutionContext, config: SweepLaunch) -> Iterator[Any]:
        from wx_assets.defs.metadata import shown
        from wx_assets.pipeline.build import BuildRequest, build_in_stages

        with running(ref, context) as project:
            overrides = config.model_dump(exclude={"rehash"}, exclude_none=True)
            settings = project.overridden(ref.dataset, overrides)
            request = BuildRequest(project, ref.dataset, config.rehash, other_config=settings)
            for name, build in build_in_stages(request):
                metadata = shown(build, name) | {"sweep": json.dumps(overrides)}
                yield dg.AssetObservation(ref.key(name), metadata=metadata)

    return sweep


def trace_op(ref: DatasetRef) -> dg.OpDefinition:
    @dg.op(name=ref.name("lineage"))
    def trace(context: dg.OpExecutionContext, config: TraceLaunch) -> dg.Output[None]:
        from wx_assets.defs.training import lineage_metadata
        from wx_catalog.upkeep.file_uses import runs_that_used

        with running(ref, context) as project:
            if (config.run is None) == (config.file is None):
                raise WxError("Set one of `run` and `file`.")
            if config.run:
                return dg.Output(
                    None, metadata=lineage_metadata(project.folder(ref.dataset), config.run)
                )
            uses = runs_that_used(
                project.folder(ref.dataset), project.root, project.place(config.file or "")
            )
            return dg.Output(None, metadata={"runs": table(uses)})

    return trace
