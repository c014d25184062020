"""Trimming Dagster's history of a dataset's runs, as `wx gc` does."""

import re
import shutil
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import identifier
from wx_assets.defs.dataset_ref import RUN_TAG, alive_lock
from wx_assets.defs.instance import dagster_home, explaining_history_errors, open_instance
from wx_assets.defs.served_files import all_pictures
from wx_catalog.storage.locks import is_held

_ACTIONS = ("build", "train", "sweep", "trace", "compare")
_EVENTS_WITH_PICTURES = 10_000  # Of one asset. The pictures of older ones go.


def trim_history(
    project: LoadedProject, dataset: str, keep_days: float, *, dry_run: bool
) -> dict[str, int]:
    """Delete the dataset's runs that ended over `keep_days` ago, and say how many and how large.

    Those stay that the UI's colours and pages come from, and the last launch of each training run.
    """
    cutoff = datetime.now(UTC) - timedelta(days=min(keep_days, 100_000))
    home = dagster_home(project.output)
    with explaining_history_errors(project.output), open_instance(project.output) as instance:
        needed = _needed_runs(instance, project, dataset)
        old_runs = [
            record.dagster_run.run_id
            for record in instance.get_run_records(dg.RunsFilter(updated_before=cutoff))
            if record.dagster_run.run_id not in needed
            and _is_of_dataset(record.dagster_run, dataset)
            and _has_ended(record.dagster_run, project)
        ]
        own_files = [path for run_id in old_runs for path in _files_of_run(home, run_id)]
        if dry_run:
            return {"runs": len(old_runs), "bytes": sum(map(_size, own_files))}
        size_before = _size(home)
        for run_id in old_runs:
            instance.delete_run(run_id)
            alive_lock(project, run_id).unlink(missing_ok=True)
            for path in _files_of_run(home, run_id):  # Dagster only empties them.
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink(missing_ok=True)
        if old_runs:
            _compact_databases(home)
        if not (project.output / "dagster/hosts").exists():  # Their histories may show any.
            _remove_unshown_pictures(instance, project.output, cutoff)
    return {"runs": len(old_runs), "bytes": max(0, size_before - _size(home))}


def _needed_runs(instance: dg.DagsterInstance, project: LoadedProject, dataset: str) -> set[Any]:
    needed = set()
    for record in instance.get_asset_records():
        entry = record.asset_entry
        needed.add(entry.last_run_id)
        if entry.last_materialization:
            needed.add(entry.last_materialization.run_id)
    for run in project.folder(dataset).results.path.glob("runs/*"):
        launches = dg.RunsFilter(job_name=f"train_{identifier(dataset)}", tags={RUN_TAG: run.name})
        needed.update(each.dagster_run.run_id for each in instance.get_run_records(launches, 1))
    return needed


def _is_of_dataset(run: dg.DagsterRun, dataset: str) -> bool:
    if run.job_name in (f"{action}_{identifier(dataset)}" for action in _ACTIONS):
        return True
    keys = [
        *(run.asset_selection or ()),
        *(key.asset_key for key in run.asset_check_selection or ()),
    ]
    return run.job_name.startswith("__") and any(key.path[0] == dataset for key in keys)


def _has_ended(run: dg.DagsterRun, project: LoadedProject) -> bool:
    """A run that was killed stays unfinished for Dagster, but has left its lock behind."""
    lock = alive_lock(project, run.run_id)
    return run.is_finished or (lock.exists() and not is_held(lock))


def _files_of_run(home: Path, run_id: str) -> list[Path]:
    """A run's database of events, and what its steps printed."""
    return [*home.glob(f"history/runs/{run_id}.db*"), *home.glob(f"storage/{run_id}")]


def _compact_databases(home: Path) -> None:
    """SQLite keeps the pages of deleted rows. If it is busy or short of space, it reuses them."""
    for path in (*home.glob("history/runs.db"), *home.glob("history/runs/index.db")):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")


def _remove_unshown_pictures(instance: dg.DagsterInstance, output: Path, cutoff: datetime) -> None:
    shown = set()
    for key in instance.get_asset_keys():
        for fetch in (instance.fetch_materializations, instance.fetch_observations):
            for record in fetch(key, _EVENTS_WITH_PICTURES).records:
                event = record.asset_materialization or record.asset_observation
                for value in event.metadata.values() if event else ():
                    if isinstance(value, dg.MarkdownMetadataValue):
                        shown.update(re.findall(r"[0-9a-f]+\.png", value.value or ""))
    for path in all_pictures(output):
        if path.name not in shown and path.stat().st_mtime < cutoff.timestamp():
            path.unlink()


def _size(path: Path) -> int:
    size = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(OSError):  # SQLite's journals come and go.
            size += file.stat().st_size if file.is_file() else 0
    return size
