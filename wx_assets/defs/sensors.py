"""Building when files or settings change, and retraining when the training data does."""

import json
import time
from dataclasses import asdict
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.config.schema import AutomationConfig
from wx_assets.defs.common import DatasetRef, alive_lock
from wx_assets.defs.data import observations
from wx_assets.defs.watch import Memory, decide
from wx_catalog.artifacts.pins import pins
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.errors import WxError
from wx_catalog.storage.locks import is_held

_UNFINISHED = [
    dg.DagsterRunStatus[n] for n in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]
_TIME_TO_START = 40  # Seconds in which a live run logs something or takes its lock.


def watch_sensor(ref: DatasetRef, job: Any, config: AutomationConfig, *, running: bool) -> Any:
    @dg.sensor(
        name=ref.name("watch"),
        job=job,
        minimum_interval_seconds=config.poll_seconds,
        default_status=_status(running and config.watch),
        description="Builds what is missing, and then whenever files or settings change.",
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        from wx_assets.pipeline.inputs import InputDigests

        try:
            project = ref.load()
            is_building = _is_under_way(ref, project, context.instance, "dataset")
            inputs = InputDigests.current(project, ref.dataset)
            is_known = context.instance.get_latest_materialization_event(ref.key("dataset"))
            is_built = bool(is_known) and inputs.is_built(project.folder(ref.dataset))
        except WxError as error:
            return dg.SensorResult(skip_reason=str(error))
        memory, reason = decide(
            Memory(**json.loads(context.cursor or "{}")),
            inputs.source_files + inputs.settings,
            time.time(),
            project.dataset(ref.dataset).automation.settle_seconds,
            is_built=is_built,
            is_building=is_building,
        )
        return dg.SensorResult(
            run_requests=[] if reason else [dg.RunRequest()],
            skip_reason=reason,
            cursor=json.dumps(asdict(memory)),
            asset_events=observations(ref, inputs, context.instance),
        )

    return watch


def retrain_sensor(ref: DatasetRef, job: Any, config: AutomationConfig, *, running: bool) -> Any:
    @dg.sensor(
        name=ref.name("retrain"),
        job=job,
        minimum_interval_seconds=config.poll_seconds,
        default_status=_status(running),
        description="Trains and scores a new run when the training split's data has changed.",
    )
    def retrain(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            folder = (project := ref.load()).folder(ref.dataset)
            if (latest := folder.latest()) is None:
                return dg.SkipReason("The dataset is not built yet.")
            train = read_record(folder, latest["record"])["train"]
            for run, pin in pins(folder).items():
                if read_record(folder, pin["record"])["train"]["digest"] == train["digest"]:
                    return dg.SkipReason(f"Run {run} already has this training data.")
        except WxError as error:
            return dg.SkipReason(str(error))
        if train["suspect_steps"]:
            return dg.SkipReason(
                f"{train['suspect_steps']} training steps fail a check. Correct them, or exclude "
                "or accept them under `audit` in wx.yaml."
            )
        if _is_under_way(ref, project, context.instance, "model"):
            return dg.SkipReason("A training is under way.")
        launch = {"run": f"auto-{train['digest'][:8]}", "version": latest["version"]}
        # The key keeps a launch that fails from being made again and again.
        return dg.RunRequest(latest["record"], {"ops": {ref.name("model"): {"config": launch}}})

    return retrain


def rehash_schedule(
    ref: DatasetRef, job: Any, cron: str, *, running: bool
) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        ref.name("rehash"),
        job=job,
        cron_schedule=cron,
        execution_timezone="UTC",
        run_config={"ops": {ref.name("data"): {"config": {"rehash": True}}}},
        default_status=dg.DefaultScheduleStatus["RUNNING" if running else "STOPPED"],
        description="Hashes every source file again, to find changes that left no trace.",
    )


def _status(running: bool) -> dg.DefaultSensorStatus:
    return dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED


def _is_under_way(
    ref: DatasetRef, project: Project, instance: dg.DagsterInstance, asset: str
) -> bool:
    """A run whose process has died would otherwise count for ever."""
    job = ref.name("build" if asset == "dataset" else "train")
    found = False
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        if run.job_name != job and ref.key(asset) not in (run.asset_selection or ()):
            continue
        lock = alive_lock(project, run.run_id)
        last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        is_recent = bool(last) and time.time() - last[0].timestamp < _TIME_TO_START
        if (
            is_recent
            or run.status == dg.DagsterRunStatus.QUEUED
            or (lock.exists() and is_held(lock))
        ):
            found = True
        elif lock.exists():  # A step removes it as it ends. Without one, a team's own step may run.
            instance.report_run_failed(run, "The process of this run has died.")
            lock.unlink(missing_ok=True)
    return found
