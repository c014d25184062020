"""Running a project's jobs from the command line, recorded in the same history as the UI's."""

import sqlite3
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.defs.builds import RESOURCE
from wx_assets.defs.instance import dagster_home, open_instance
from wx_assets.defs.project import build_definitions, job_name
from wx_training.errors import WxError

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

Metadata = dict[str, dict[str, Any]]  # By the last part of the asset's key.


def run_build(project: Project, dataset: str, options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of `BuildOptions`."""
    assets = _run(project, dataset, "build", {"resources": {RESOURCE: {"config": options}}})
    return {
        "version": assets["dataset"]["version"],
        "artifacts": {
            name: {"version": each["version"], "reused": each["reused"]}
            for name, each in assets.items()
        },
        **{
            amount: sum(each[amount] for each in assets.values())
            for amount in ("source_bytes_read", "store_bytes_read", "bytes_written")
        },
        "warnings": [warning for each in assets.values() for warning in each["warnings"]],
    }


def run_training(project: Project, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    step = dg.AssetKey([dataset, "model"]).to_python_identifier()
    return _run(project, dataset, "train", {"ops": {step: {"config": launch}}})["model"]


def _run(project: Project, dataset: str, action: str, config: dict[str, Any]) -> Metadata:
    job = build_definitions(project.path).resolve_job_def(job_name(dataset, action))
    try:
        with open_instance(project.output) as instance:
            tags = {"wx/launched_by": "cli"}
            result = job.execute_in_process(
                _QUIET | config, instance, raise_on_error=False, tags=tags
            )
    except Exception as error:
        if cause := _database_fault(error):
            raise WxError(
                f"{dagster_home(project.output)}: cannot be written ({cause}). Free some space, "
                "which `wx gc` can do, or fix the permissions. Finished work is kept."
            ) from error
        raise
    if not result.success:
        raise _failure(result)
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        event.asset_key.path[-1]: {key: entry.value for key, entry in event.metadata.items()}
        for event in events
    }


def _database_fault(error: BaseException | None) -> BaseException | None:
    while error and not isinstance(error, sqlite3.OperationalError):
        error = error.__cause__ or error.__context__
    return error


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
