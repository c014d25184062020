"""Evaluating a run: publishing its `scores` artifact, and writing its report."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.runs import lineage, record_result, result_name
from wx_catalog.storage.atomic import atomic_write, write_json
from wx_catalog.storage.locks import locked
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
    split = split or _default_split(model.ds)
    if split == "train":
        monitor.warn("These scores are on the data that the model was trained on.")
    leads = lead_steps(lead_hours, artifacts_of(model.ds).store.times.step_hours)
    if lead_hours is None:
        leads = longest_lead(model, split, leads)

    def measure_and_write(staging: Path) -> dict[str, Any]:
        skill = measure_skill(model, split, leads, start_hours, monitor.should_stop)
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
    with locked(folder.results.lock(f"scores-{facts['params_hash']}")):
        artifact, _ = publish(folder.results.artifact_dir("scores"), identity, measure_and_write)

    report_path = folder.run(run) / f"{result_name('report', split)}.html"
    summary = {"run": run, "version": artifact.version, **facts}
    record_result(folder, run, result_name("scores", split), summary | {"report": report_path.name})
    scores = json.loads(artifact.verified_path(_SCORES_FILE).read_bytes())
    result = {**summary, "report": str(report_path), **scores}
    page = render_report(model, result, artifact.arrays(_MAPS_FILE), lineage(folder, run))
    with atomic_write(report_path) as file:
        file.write(page.encode())
    return result


def _default_split(ds: Dataset) -> str:
    for name in ("test", "val"):
        if name in ds.splits:
            return name
    return ds.splits[-1]
