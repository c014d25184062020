"""Running a project's jobs from the command line, recorded in the same history as the UI's."""

import json
import signal
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.defs.common import DatasetRef
from wx_assets.defs.instance import history_faults, open_instance
from wx_assets.defs.project import load_definitions
from wx_catalog.errors import WxError

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_TRAINED = (
    "run",
    "step",
    "dataset_version",
    "loss",
    "params_hash",
    "best",
    "model_version",
    "path",
    "data_wait",
)

Metadata = dict[str, dict[str, Any]]  # By the last part of the asset's key.


def run_build(project: Project, dataset: str, options: dict[str, Any]) -> dict[str, Any]:
    """`options` are those of `SweepLaunch`."""
    job, op = ("sweep", "with_other_settings") if options.keys() - {"rehash"} else ("build", "data")
    assets = _run(project, dataset, job, op, options)
    tables = (each["warnings"] for name, each in assets.items() if "warnings" in each)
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
        "warnings": [row.data["warning"] for table in tables for row in table.records],
    }


def run_training(project: Project, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    shown = _run(project, dataset, "train", "model", launch)["model"]
    return {key: shown[key] for key in _TRAINED}


def run_scoring(project: Project, dataset: str, launch: dict[str, Any]) -> dict[str, Any]:
    shown = _run(project, dataset, "train", "scores", launch)["scores"]
    keys = ("run", "version", "split", "step", "params_hash", "dataset_version", "report")
    artifact = project.folder(dataset).results.artifact("scores", shown["version"])
    return {key: shown[key] for key in keys} | json.loads(
        artifact.checked("scores.json").read_bytes()
    )


def _run(project: Project, dataset: str, action: str, op: str, config: dict[str, Any]) -> Metadata:
    project.dataset(dataset)
    ref = DatasetRef(project.path, dataset)
    job = load_definitions(project.path).resolve_job_def(ref.name(action))
    # A scheduler's SIGTERM then ends the run as Ctrl-C does, after the trainer has saved.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with history_faults(project.output), open_instance(project.output) as instance:
        result = job.execute_in_process(
            _QUIET | {"ops": {ref.name(op): {"config": config}}},
            instance,
            raise_on_error=False,
            asset_selection=[ref.key(op)] if action == "train" else None,
            tags={"wx/launched_by": "cli"},
        )
    if not result.success:
        raise _failure(result)
    events: list[Any] = [e.materialization for e in result.get_asset_materialization_events()]
    if action == "sweep":
        events = [
            e.asset_observation_data.asset_observation
            for e in result.get_asset_observation_events()
        ]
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
            return RuntimeError(
                f"{event.step_key} failed:\n{(data.error.cause or data.error).to_string()}"
            )
    return KeyboardInterrupt()
