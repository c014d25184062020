"""Automation: building when files or settings change, retraining when the training data does,
and hashing all files again on a schedule."""

import json
import time
from dataclasses import asdict
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import AutomationConfig
from wx_assets.defs.data_assets import input_observations
from wx_assets.defs.dataset_ref import DatasetRef, alive_lock
from wx_assets.defs.rebuild_policy import SensorCursor, decide
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.errors import WxError
from wx_catalog.storage.locks import is_held

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
_TIME_TO_START = 40  # Seconds in which a live run logs something or takes its lock.


def watch_sensor(
    ref: DatasetRef, job: Any, config: AutomationConfig, *, start_enabled: bool
) -> Any:
    """The sensor that launches the build `job` when the dataset's inputs have changed."""

    @dg.sensor(
        name=ref.name("watch"),
        job=job,
        minimum_interval_seconds=config.poll_seconds,
        default_status=_sensor_status(start_enabled and config.watch),
        description="Builds what is missing, and then whenever files or settings change.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from wx_assets.pipeline.inputs import InputDigests

        instance = context.instance
        try:
            project = ref.load()
            builds = _unfinished_runs(ref, instance, "build", "dataset")
            is_building = bool(_fail_dead_runs(builds, project, instance))
            inputs = InputDigests.current(project, ref.dataset)
            is_in_history = bool(instance.get_latest_materialization_event(ref.key("dataset")))
            is_built = is_in_history and inputs.is_built(project.folder(ref.dataset))
        except WxError as error:
            return dg.SensorResult(skip_reason=str(error))
        decision = decide(
            SensorCursor(**json.loads(context.cursor or "{}")),
            inputs.source_files + inputs.settings,
            time.time(),
            project.dataset(ref.dataset).automation.settle_seconds,
            is_built=is_built,
            is_building=is_building,
        )
        return dg.SensorResult(
            run_requests=[] if decision.skip_reason else [dg.RunRequest()],
            skip_reason=decision.skip_reason,
            cursor=json.dumps(asdict(decision.cursor)),
            asset_events=input_observations(ref, inputs, instance),
        )

    return watch


def retrain_sensor(
    ref: DatasetRef, job: Any, config: AutomationConfig, *, start_enabled: bool
) -> Any:
    """The sensor that launches the training `job` when no run has the latest training data."""

    @dg.sensor(
        name=ref.name("retrain"),
        job=job,
        minimum_interval_seconds=config.poll_seconds,
        default_status=_sensor_status(start_enabled),
        description="Trains and scores a new run when the training split's data has changed.",
    )
    def retrain(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            return _retrain_or_skip(ref, context.instance)
        except WxError as error:
            return dg.SkipReason(str(error))

    return retrain


def rehash_schedule(
    ref: DatasetRef, job: Any, cron: str, *, start_enabled: bool
) -> dg.ScheduleDefinition:
    """The schedule that launches the build `job` with `rehash`."""
    status = dg.DefaultScheduleStatus.RUNNING if start_enabled else dg.DefaultScheduleStatus.STOPPED
    return dg.ScheduleDefinition(
        ref.name("rehash"),
        job=job,
        cron_schedule=cron,
        execution_timezone="UTC",
        run_config={"ops": {ref.name("data"): {"config": {"rehash": True}}}},
        default_status=status,
        description="Hashes every source file again, to find changes that left no trace.",
    )


def _sensor_status(start_enabled: bool) -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if start_enabled else dg.DefaultSensorStatus.STOPPED


def _retrain_or_skip(
    ref: DatasetRef, instance: dg.DagsterInstance
) -> dg.RunRequest | dg.SkipReason:
    project = ref.load()
    folder = project.folder(ref.dataset)
    latest = folder.latest()
    if latest is None:
        return dg.SkipReason("The dataset is not built yet.")
    training_data = read_record(folder, latest["record"])["train"]
    for run, pin in pins(folder).items():
        if read_record(folder, pin["record"])["train"]["digest"] == training_data["digest"]:
            return dg.SkipReason(f"Run {run} already has this training data.")
    if training_data["suspect_steps"]:
        return dg.SkipReason(
            f"{training_data['suspect_steps']} training steps fail a check. Correct them, or "
            "exclude or accept them under `audit` in wx.yaml."
        )
    trainings = _unfinished_runs(ref, instance, "train", "model")
    if _fail_dead_runs(trainings, project, instance):
        return dg.SkipReason("A training is under way.")
    launch = {"run": f"auto-{training_data['digest'][:8]}", "version": latest["version"]}
    return dg.RunRequest(
        run_key=latest["record"],  # Keeps a launch that fails from being made again and again.
        run_config={"ops": {ref.name("model"): {"config": launch}}},
    )


def _unfinished_runs(
    ref: DatasetRef, instance: dg.DagsterInstance, action: str, asset: str
) -> list[dg.DagsterRun]:
    """The runs that Dagster counts as unfinished, of the job `action` or with `asset` chosen."""
    return [
        run
        for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))
        if run.job_name == ref.name(action) or ref.key(asset) in (run.asset_selection or ())
    ]


def _fail_dead_runs(
    runs: list[dg.DagsterRun], project: LoadedProject, instance: dg.DagsterInstance
) -> list[dg.DagsterRun]:
    """Mark the runs whose process has died as failed, and return those that are known to live."""
    live_runs = []
    for run in runs:
        lock = alive_lock(project, run.run_id)
        is_queued = run.status == dg.DagsterRunStatus.QUEUED
        if is_queued or _has_just_logged(instance, run) or (lock.exists() and is_held(lock)):
            live_runs.append(run)
        elif lock.exists():  # No lock file proves nothing: steps that users wrote take none.
            instance.report_run_failed(run, "The process of this run has died.")
            lock.unlink(missing_ok=True)
    return live_runs


def _has_just_logged(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    records = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return bool(records) and time.time() - records[0].timestamp < _TIME_TO_START
