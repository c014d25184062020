"""Automation: building when files or settings change, retraining when the training data does,
and hashing all files again on a schedule."""

import json
import time
from dataclasses import asdict
from itertools import takewhile
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs.dataset_ref import RUN_TAG, DatasetRef
from wx_assets.defs.live_runs import is_under_way
from wx_assets.defs.rebuild_policy import SensorCursor, Situation, decide, pause_after
from wx_assets.defs.recorded import lagging_assets
from wx_assets.pipeline.asset_graph import INPUT_ASSETS
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest


def watch_sensor(ref: DatasetRef, job: Any, *, start_enabled: bool) -> Any:
    """The sensor that launches the build `job` when the dataset's inputs have changed."""

    @dg.sensor(
        name=ref.name("watch"),
        job=job,
        minimum_interval_seconds=ref.outline.automation.poll_seconds,
        default_status=_sensor_status(start_enabled),
        description="Builds what is missing, and then whenever files or settings change.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        automation = ref.outline.automation
        try:
            project = ref.load()
            automation = project.dataset(ref.dataset).automation
            found = _situation(ref, project, context.instance)
        except WxError as error:  # A run reports it, so that it shows in red.
            found = Situation(digest(str(error)), obstacle=str(error))
        found = found._replace(is_building=is_under_way(ref, context.instance, "build", "dataset"))
        cursor = SensorCursor(**json.loads(context.cursor or "{}"))
        decision = decide(cursor, found, time.time(), automation)
        inputs = [ref.key(name) for name in INPUT_ASSETS]
        request = dg.RunRequest(asset_selection=inputs if decision.launch == "report" else None)
        return dg.SensorResult(
            run_requests=[request] if decision.launch else [],
            skip_reason=decision.skip_reason,
            cursor=json.dumps(asdict(decision.cursor)),
        )

    return watch


def retrain_sensor(ref: DatasetRef, job: Any, *, start_enabled: bool) -> Any:
    """The sensor that launches the training `job` when no run has the latest training data."""

    @dg.sensor(
        name=ref.name("retrain"),
        job=job,
        minimum_interval_seconds=ref.outline.automation.poll_seconds,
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


def _situation(ref: DatasetRef, project: LoadedProject, instance: dg.DagsterInstance) -> Situation:
    """Compare the inputs with the catalog and with Dagster, without reading any source file."""
    from wx_assets.pipeline.inputs import InputDigests, is_built_elsewhere

    folder = project.folder(ref.dataset)
    try:
        inputs = InputDigests.current(project, ref.dataset)
    except WxError:
        if not is_built_elsewhere(project, ref.dataset):
            raise
        state = digest([folder.latest(), project.dataset(ref.dataset).data_settings()])
        return Situation(state, obstacle="It was built elsewhere, and its sources are not here.")
    versions = inputs.built_versions(folder)
    return Situation(
        digest(asdict(inputs)),
        is_built=versions is not None,
        is_shown=versions is not None and not lagging_assets(ref, instance, versions),
        has_history=instance.has_asset_key(ref.key("file_fingerprints")),
    )


def _retrain_or_skip(
    ref: DatasetRef, instance: dg.DagsterInstance
) -> dg.RunRequest | dg.SkipReason:
    folder = ref.load().folder(ref.dataset)
    latest = folder.latest()
    if latest is None:
        return dg.SkipReason("The dataset is not built yet.")
    if is_under_way(ref, instance, "train", "model"):
        return dg.SkipReason("A training is under way.")
    training_data = read_record(folder, latest["record"])["train"]
    run = f"auto-{training_data['digest'][:8]}"
    launches = instance.get_run_records(
        dg.RunsFilter(job_name=ref.name("train"), tags={RUN_TAG: run})
    )
    failures = list(takewhile(lambda record: record.dagster_run.is_failure, launches))
    is_terminated = (
        bool(launches) and launches[0].dagster_run.status == dg.DagsterRunStatus.CANCELED
    )
    if is_terminated:
        return dg.SkipReason(f"Run {run} was terminated. Launch it yourself to resume it.")

    pinned = pins(folder)
    is_unfinished = bool(failures) or not (folder.run(run) / "results/model.json").exists()
    for name, pin in pinned.items():
        has_data = read_record(folder, pin["record"])["train"]["digest"] == training_data["digest"]
        if has_data and not (name == run and is_unfinished):
            return dg.SkipReason(f"Run {name} already has this training data.")
    if training_data["suspect_steps"]:
        return dg.SkipReason(
            f"{training_data['suspect_steps']} training steps fail a check. Correct them, or "
            "exclude or accept them under `audit` in wx.yaml."
        )
    if failures:
        left = failures[0].update_timestamp.timestamp() + pause_after(len(failures)) - time.time()
        if left > 0:
            return dg.SkipReason(f"Run {run} failed. Trying again in {left:.0f} s.")
    launch = {"run": run, "version": pinned.get(run, latest)["version"]}
    return dg.RunRequest(
        run_config={"ops": {ref.name("model"): {"config": launch}}}, tags={RUN_TAG: run}
    )
