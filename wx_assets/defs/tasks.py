"""Jobs that make no asset current: a sweep, and a question about lineage."""

import json
from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.build.outcome import DATA_ASSETS
from wx_assets.defs.common import Home, running, table
from wx_assets.defs.data import BuildLaunch
from wx_training.errors import WxError


class SweepLaunch(BuildLaunch):
    splits: str | None = Field(default=None, description="YAML in place of `splits` in wx.yaml.")
    stats: str | None = Field(default=None, description="YAML for some keys of `stats`.")


class TraceLaunch(dg.Config):
    run: str | None = Field(default=None, description="Trace this run back to its source files.")
    file: str | None = Field(default=None, description="Or list the runs that used this file.")


def sweep_op(home: Home) -> dg.OpDefinition:
    @dg.op(name=home.name("with_other_settings"), out={})
    def sweep(context: dg.OpExecutionContext, config: SweepLaunch) -> Iterator[Any]:
        from wx_assets.build.pipeline import Build
        from wx_assets.defs.shown import shown

        with running(home, context) as project:
            overrides = config.model_dump(exclude={"rehash"}, exclude_none=True)
            settings = project.overridden(home.dataset, overrides)
            build = Build(project, home.dataset, rehash=config.rehash, config=settings)
            for name in DATA_ASSETS:
                metadata = shown(build, name) | {"sweep": json.dumps(overrides)}
                yield dg.AssetObservation(home.key(name), metadata=metadata)

    return sweep


def trace_op(home: Home) -> dg.OpDefinition:
    @dg.op(name=home.name("lineage"))
    def trace(context: dg.OpExecutionContext, config: TraceLaunch) -> dg.Output[None]:
        from wx_assets.defs.training import lineage_metadata
        from wx_assets.upkeep.uses import runs_that_used

        with running(home, context) as project:
            if (config.run is None) == (config.file is None):
                raise WxError("Set one of `run` and `file`.")
            if config.run:
                return dg.Output(
                    None, metadata=lineage_metadata(project.folder(home.dataset), config.run)
                )
            uses = runs_that_used(project, home.dataset, project.place(config.file or ""))
            return dg.Output(None, metadata={"runs": table(uses)})

    return trace
