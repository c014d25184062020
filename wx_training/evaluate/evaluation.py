"""Evaluating a run: publishing its `scores` artifact, and writing its report."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.runs import lineage, record_result, result_name
from wx_catalog.errors import WxError, listing
from wx_catalog.storage.atomic import atomic_write, explaining_write_faults, write_json
from wx_catalog.storage.locks import locked
from wx_catalog.times import DAY
from wx_training.evaluate.report import render_report
from wx_training.evaluate.score_definitions import REVISION
from wx_training.evaluate.skill import longest_lead, measure_skill
from wx_training.evaluate.trained_model import TrainedModel, lead_steps
from wx_training.train.monitor import TrainingMonitor

_SCORES_FILE = "scores.json"
_MAPS_FILE = "maps.npz"


def evaluate(
    folder: DatasetFolder,
    run: str,
    monitor: TrainingMonitor,
    *,
    split: str | None = None,
    checkpoint: str = "last",
    lead_hours: float | None = None,
    start_hours: list[int] | None = None,
) -> dict[str, Any]:
    """Score a run's checkpoint on a split, and write the report. Returns what `wx evaluate` prints.

    Scores that the catalog already holds for these weights and options are not measured again.
    Without `lead_hours`, the longest lead is 72 h, or as much of that as the split allows.
    """
    model = TrainedModel(folder, run, checkpoint, monitor.warn)
    split = split or _default_split(model)
    if split == "train":
        monitor.warn("These scores are on the data that the model was trained on.")
    leads = lead_steps(lead_hours, artifacts_of(model.ds).store.times.step_hours, monitor.warn)
    if lead_hours is None:
        leads = longest_lead(model, split, leads)
    hours = _hours_with_starts(model, split, leads, start_hours, monitor)

    def measure_and_write(staging: Path) -> dict[str, Any]:
        skill = measure_skill(model, split, leads, hours, monitor.should_stop)
        write_json(staging / _SCORES_FILE, {"scores": skill.scores, "by_event": skill.by_event})
        np.savez(staging / _MAPS_FILE, allow_pickle=False, **skill.maps)
        return {}

    facts = {
        "dataset_version": model.facts["dataset_version"],
        "step": model.facts["step"],
        "params_hash": model.facts["params_hash"],
        "split": split,
        "leads": leads,
        "start_hours": start_hours,
    }
    settings = model.facts["settings"]
    identity = {"kind": "scores", "algorithm": REVISION, "settings": settings, **facts}
    artifact_dir = folder.results.artifact_dir("scores")
    lock = folder.results.lock(f"scores-{facts['params_hash']}")
    with explaining_write_faults(artifact_dir), locked(lock):
        artifact, _ = publish(artifact_dir, identity, measure_and_write)

    report_path = folder.run(run) / f"{result_name('report', split)}.html"
    summary = {"run": run, "version": artifact.version, **facts}
    pointer = summary | {"report": report_path.name}
    with explaining_write_faults(folder.run(run)):
        record_result(folder, run, result_name("scores", split), pointer)
    scores = json.loads(artifact.verified_path(_SCORES_FILE).read_bytes())
    result = {**summary, "report": str(report_path), **scores}
    page = render_report(model, result, artifact.arrays(_MAPS_FILE), lineage(folder, run))
    with explaining_write_faults(report_path), atomic_write(report_path) as file:
        file.write(page.encode())
    return result


def _default_split(model: TrainedModel) -> str:
    splits = model.ds.splits
    held_out = [split for split in splits if split != "train"]
    for name in ("test", "val", *reversed(held_out)):
        if name in splits:
            return name
    return "train"


def _hours_with_starts(
    model: TrainedModel, split: str, leads: int, hours: list[int] | None, monitor: TrainingMonitor
) -> list[int] | None:
    """Those of the hours at which a forecast can start. The others get a warning."""
    artifacts = artifacts_of(model.ds)
    times = artifacts.store.times
    inputs_before = model.settings.history - 1
    starts = artifacts.index.window_starts(split, inputs_before + leads) + inputs_before
    if not len(starts):
        raise WxError(
            f"No window of split {split!r} fits: a lead of {times.duration(leads)} takes "
            f"{inputs_before + 1 + leads} steps in a row. Lower --lead-hours, or change --split."
        )
    if hours is None:
        return None
    possible = (np.unique(times.seconds[starts] % DAY) / 3600).tolist()
    matched = [hour for hour in hours if hour in possible]
    message = (
        f"No window of split {split!r} starts at the hours {sorted(set(hours) - set(matched))}. "
        f"Choose --start-hour from: {listing(f'{hour:g}' for hour in possible)}."
    )
    if not matched:
        raise WxError(message)
    if matched != hours:
        monitor.warn(message)
    return matched
