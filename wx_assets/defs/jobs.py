"""The jobs that make no asset current: a sweep over settings, a trace, and a comparison of runs.

The answer of a trace or a comparison is the page of an asset of its own. Only its job makes that,
so "Materialize all" leaves it out.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.config.project import LoadedProject
from wx_assets.defs.data_assets import BuildLaunch
from wx_assets.defs.dataset_ref import DatasetRef, running_step, show_status
from wx_assets.defs.metadata_values import Metadata, PageFiles, table
from wx_assets.defs.supervisor import run_trainer
from wx_assets.defs.training_metadata import lineage_metadata
from wx_catalog.errors import WxError, listing
from wx_catalog.upkeep.file_uses import trace_file


class SweepLaunch(BuildLaunch):
    """Settings to try in place of those in wx.yaml."""

    splits: str | None = Field(default=None, description="YAML in place of `splits` in wx.yaml.")
    stats: str | None = Field(default=None, description="YAML for some keys of `stats`.")


class TraceLaunch(dg.Config):
    """What to trace: a run or a file. The Launchpad shows the keys that have a default."""

    run: str | None = Field(default="", description="Trace this run back to its source files.")
    file: str | None = Field(
        default="", description="Or list the versions and runs that hold this file or folder."
    )


class CompareLaunch(dg.Config):
    """Which runs to compare, and on what."""

    runs: list[str] = Field(default=[], description="Two or more runs, such as [first, wider].")
    split: str | None = Field(None, description="Default: test, else val.")
    checkpoint: str = Field(default="last", description="last, best or a step.")
    lead_hours: float | None = Field(None, description="The longest lead. Default: 72 h.")
    version: str | None = Field(None, description="The dataset version to score all on.")


def answer_assets(ref: DatasetRef) -> list[dg.AssetSpec]:
    """The assets whose pages show the last trace and the last comparison."""
    return [
        dg.AssetSpec(
            ref.key(asset),
            deps=[ref.key("model")],
            description=f"{description} Launch the job `{ref.name(action)}` to ask again.",
            group_name=ref.group("training"),
            kinds={"report"},
        )
        for asset, action, description in (
            ("trace", "trace", "The files behind a run, or the versions and runs with a file."),
            ("comparison", "compare", "Runs side by side: their scores, and how they differ."),
        )
    ]


def sweep_job(ref: DatasetRef) -> dg.JobDefinition:
    """The job that builds with other splits or statistics. Its result is not the latest, so it is
    recorded as observations, and not as materializations."""

    @dg.op(name=ref.name("with_other_settings"), out={})
    def sweep(context: dg.OpExecutionContext, config: SweepLaunch) -> Iterator[Any]:
        from wx_assets.defs.data_metadata import stage_metadata
        from wx_assets.pipeline.build import BuildRequest, build_in_stages

        with running_step(ref, context, builds=True) as project:
            files = PageFiles(project, context.instance)
            overrides = config.model_dump(exclude={"rehash"}, exclude_none=True)
            other_config = project.overridden(ref.dataset, overrides)
            request = BuildRequest(project, ref.dataset, config.rehash, other_config)
            for asset, result in build_in_stages(request):
                metadata = stage_metadata(result, asset, files) | {"sweep": json.dumps(overrides)}
                yield dg.AssetObservation(ref.key(asset), metadata=metadata)
            show_status(context, f"version {result.version}, beside the latest")
            ref.on_result(result)

    description = "Builds with other splits or statistics, beside the latest."
    return _job_of(sweep, ref.name("sweep"), description)


def trace_job(ref: DatasetRef) -> dg.JobDefinition:
    """The job that does what `wx lineage` does."""

    @dg.op(name=ref.name("lineage"), out={})
    def trace(context: dg.OpExecutionContext, config: TraceLaunch) -> Iterator[Any]:
        with running_step(ref, context) as project:
            if bool(config.run) == bool(config.file):
                raise WxError("Set one of `run` and `file`.")
            if config.run:
                metadata = _trace_of_run(project, ref.dataset, config.run)
            else:
                metadata = _trace_of_file(project, config.file or "")
            yield dg.AssetMaterialization(ref.key("trace"), metadata=metadata)
            show_status(context, metadata["answer"])

    description = "Traces a run to its files, or a file to the versions and runs that hold it."
    return _job_of(trace, ref.name("trace"), description)


def compare_job(ref: DatasetRef) -> dg.JobDefinition:
    """The job that does what `wx compare` does."""

    @dg.op(name=ref.name("comparison"), out={})
    def compare(context: dg.OpExecutionContext, config: CompareLaunch) -> Iterator[Any]:
        with running_step(ref, context) as project:
            show_status(context, "starting to compare", ", ".join(config.runs))
            options = config.model_dump(exclude={"runs"}, exclude_none=True)
            request = {"action": "compare", "runs": config.runs, "options": options}
            launcher = project.dataset(ref.dataset).training.launcher
            result = yield from run_trainer(context, ref, project, launcher, request)
            metadata = _comparison(result, PageFiles(project, context.instance))
            yield dg.AssetMaterialization(ref.key("comparison"), metadata=metadata)
            show_status(context, f"compared on {result['split']}")

    description = "Scores two or more runs alike, and sets them side by side in a report."
    return _job_of(compare, ref.name("compare"), description)


def _trace_of_run(project: LoadedProject, dataset: str, run: str) -> Metadata:
    metadata = lineage_metadata(project.folder(dataset), run)
    return {"run": run, "answer": f"source files: {metadata['source_file_count']:,}", **metadata}


def _trace_of_file(project: LoadedProject, file: str) -> Metadata:
    """Every dataset of the project is searched, as the question is often whether it may go."""
    folders = [project.folder(name) for name in project.config.datasets]
    traces = trace_file(folders, project.root, project.resolve_path(file))
    versions: list[dict[str, Any]] = []
    runs: list[dict[str, Any]] = []
    for dataset, trace in traces.items():
        versions += [{**row, "dataset": dataset} for row in trace.versions]
        runs += [{**row, "dataset": dataset} for row in trace.runs]
    version_count = len({(row["dataset"], row["version"]) for row in versions})
    run_names = listing(dict.fromkeys(row["run"] for row in runs))
    answer = f"versions that hold it: {version_count}; runs: {run_names}"
    metadata = {"file": file, "answer": answer, "versions": table(versions)}
    return metadata | {"runs": table(runs)} if runs else metadata


def _comparison(result: dict[str, Any], files: PageFiles) -> Metadata:
    runs = result["runs"]
    settings = [
        {"training setting": name, **dict(zip(runs, map(json.dumps, values), strict=True))}
        for name, values in result["settings"].items()
    ]
    return {
        **files.report(Path(result["report"])),
        "runs": ", ".join(runs),
        "scored_on": f"{result['split']} of {result['dataset_version']}",
        "settings_that_differ": table(settings) if settings else "none",
        "scorecard": table(result["scorecard"]),
    }


def _job_of(op: dg.OpDefinition, name: str, description: str) -> dg.JobDefinition:
    graph = dg.GraphDefinition(name, node_defs=[op])
    return graph.to_job(description=description, executor_def=dg.in_process_executor)
