"""Which of a dataset's Dagster runs are still under way, and which have died without a word."""

import time

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.defs.dataset_ref import DatasetRef, alive_lock
from wx_catalog.storage.locks import is_held

_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
_TIME_TO_START = 40  # Seconds in which a live run logs something or takes its lock.


def is_under_way(ref: DatasetRef, instance: dg.DagsterInstance, action: str, asset: str) -> bool:
    """Whether a run of the job `action`, or one with `asset` chosen, is known to live.

    Those whose process has died are marked as failed.
    """
    records = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
    runs = [
        run
        for run in (record.dagster_run for record in records)
        if run.job_name == ref.name(action) or ref.key(asset) in (run.asset_selection or ())
    ]
    return bool(runs and _fail_dead_runs(runs, ref.load_last_good(), instance))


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
