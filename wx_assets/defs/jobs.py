"""The two jobs that make no asset current: a sweep over settings, and a question about lineage."""

import json
from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.defs.data_assets import BuildLaunch
from wx_assets.defs.dataset_ref import DatasetRef, running_step
from wx_assets.defs.metadata_values import table
from wx_assets.defs.training_metadata import lineage_metadata
from wx_catalog.errors import WxError
from wx_catalog.upkeep.file_uses import runs_that_used


class SweepLaunch(BuildLaunch):
    """Settings to try in place of those in wx.yaml."""

    splits: str | None = Field(default=None, description="YAML in place of `splits` in wx.yaml.")
    stats: str | None = Field(default=None, description="YAML for some keys of `stats`.")


class TraceLaunch(dg.Config):
    """What to trace: a run or a file."""

    run: str | None = Field(default=None, description="Trace this run back to its source files.")
    file: str | None = Field(default=None, description="Or list the runs that used this file.")


def sweep_job(ref: DatasetRef) -> dg.JobDefinition:
    """The job that builds with other splits or statistics. Its result is not the latest, so it is
    recorded as observations, and not as materializations."""

    @dg.op(name=ref.name("with_other_settings"), out={})
    def sweep(context: dg.OpExecutionContext, config: SweepLaunch) -> Iterator[Any]:
        from wx_assets.defs.data_metadata import stage_metadata
        from wx_assets.pipeline.build import BuildRequest, build_in_stages

        with running_step(ref, context.run.run_id) as project:
            overrides = config.model_dump(exclude={"rehash"}, exclude_none=True)
            other_config = project.overridden(ref.dataset, overrides)
            request = BuildRequest(project, ref.dataset, config.rehash, other_config)
            for asset, result in build_in_stages(request):
                metadata = stage_metadata(result, asset) | {"sweep": json.dumps(overrides)}
                yield dg.AssetObservation(ref.key(asset), metadata=metadata)
            ref.on_result(result)

    description = "Builds with other splits or statistics, beside the latest."
    return _job_of(sweep, ref.name("sweep"), description)


def trace_job(ref: DatasetRef) -> dg.JobDefinition:
    """The job that does what `wx lineage` does. Its answer is the metadata of its output."""

    @dg.op(name=ref.name("lineage"))
    def trace(context: dg.OpExecutionContext, config: TraceLaunch) -> dg.Output[None]:
        with running_step(ref, context.run.run_id) as project:
            if (config.run is None) == (config.file is None):
                raise WxError("Set one of `run` and `file`.")
            folder = project.folder(ref.dataset)
            if config.run:
                return dg.Output(None, metadata=lineage_metadata(folder, config.run))
            uses = runs_that_used(folder, project.root, project.resolve_path(config.file or ""))
            return dg.Output(None, metadata={"runs": table(uses)})

    return _job_of(trace, ref.name("trace"), "Traces a run to its files, or a file to its runs.")


def _job_of(op: dg.OpDefinition, name: str, description: str) -> dg.JobDefinition:
    graph = dg.GraphDefinition(name, node_defs=[op])
    return graph.to_job(description=description, executor_def=dg.in_process_executor)
