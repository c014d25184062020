"""Running a project's jobs from the command line, recorded in the same history as the UI's."""

from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.defs.instance import open_instance
from wx_assets.defs.project import build_definitions, job_name
from wx_training.errors import WxError

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

Metadata = dict[str, dict[str, Any]]  # By the last part of the asset's key.


def run_build(project: Project, dataset: str) -> dict[str, Any]:
    assets = _run(project, dataset, "build", {})
    return {
        "version": assets["dataset"]["version"],
        "artifacts": {
            name: {"version": each["version"], "reused": each["reused"]}
            for name, each in assets.items()
        },
        "source_bytes_read": sum(each["source_bytes_read"] for each in assets.values()),
        "bytes_written": sum(each["bytes_written"] for each in assets.values()),
        "warnings": [warning for each in assets.values() for warning in each["warnings"]],
    }


def run_training(project: Project, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    step = dg.AssetKey([dataset, "model"]).to_python_identifier()
    return _run(project, dataset, "train", {"ops": {step: {"config": launch}}})["model"]


def _run(project: Project, dataset: str, action: str, config: dict[str, Any]) -> Metadata:
    job = build_definitions(project.path).resolve_job_def(job_name(dataset, action))
    with open_instance(project.catalog) as instance:
        result = job.execute_in_process(
            {**_QUIET, **config}, instance, raise_on_error=False, tags={"wx/launched_by": "cli"}
        )
    if not result.success:
        raise _failure(result)
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        event.asset_key.path[-1]: {key: entry.value for key, entry in event.metadata.items()}
        for event in events
    }


def _failure(result: dg.ExecuteInProcessResult) -> BaseException:
    for event in result.get_step_failure_events():
        data = event.step_failure_data
        if data.user_failure_data:
            return WxError(data.user_failure_data.description)
        if data.error and data.error.cls_name != "DagsterExecutionInterruptedError":
            cause = data.error.cause or data.error
            if cause.cls_name == "DagsterPipesExecutionError":
                return WxError(
                    f"The trainer died ({cause.message.strip()}). If it ran out of memory, lower "
                    "`batch_size` in a new run. Otherwise the same command resumes it."
                )
            return RuntimeError(f"{event.step_key} failed:\n{cause.to_string()}")
    return KeyboardInterrupt()
