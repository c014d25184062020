"""The `scores` artifact of a run, and its report."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.runs import lineage, note_result, result_name
from wx_catalog.storage.atomic import atomic_write, write_json
from wx_catalog.storage.locks import locked
from wx_training.evaluate.report import report
from wx_training.evaluate.skill import longest_lead, measure
from wx_training.evaluate.trained import TrainedModel, lead_steps
from wx_training.train.listener import TrainingMonitor

ALGORITHM = 1
SCORES, MAPS = "scores.json", "maps.npz"


def evaluate(
    folder: DatasetFolder,
    run: str,
    listener: TrainingMonitor,
    *,
    split: str | None = None,
    checkpoint: str = "last",
    lead_hours: float | None = None,
    start_hours: list[int] | None = None,
) -> dict[str, Any]:
    trained = TrainedModel(folder, run, checkpoint, listener.warn)
    ds = trained.ds
    split = split or next(name for name in ("test", "val", *ds.splits[::-1]) if name in ds.splits)
    if split == "train":
        listener.warn("These scores are on the data that the model was trained on.")
    leads = lead_steps(lead_hours, artifacts_of(ds).store.times.step_hours)
    leads = longest_lead(trained, split, leads) if lead_hours is None else leads

    def write(staging: Path) -> dict[str, Any]:
        skill = measure(trained, split, leads, start_hours, listener.should_stop)
        by_event = {kind: skill.rows(1 + at, trained) for at, kind in enumerate(skill.kinds)}
        write_json(staging / SCORES, {"scores": skill.rows(0, trained), "by_event": by_event})
        np.savez(staging / MAPS, allow_pickle=False, **skill.maps)
        return {}

    facts = {key: trained.facts[key] for key in ("dataset_version", "step", "params_hash")}
    facts |= {"split": split, "leads": leads, "start_hours": start_hours}
    identity = {
        "kind": "scores",
        "algorithm": ALGORITHM,
        "settings": trained.facts["settings"],
        **facts,
    }
    with locked(folder.results.lock(f"scores-{trained.facts['params_hash']}")):
        artifact, _ = publish(folder.results.artifact_dir("scores"), identity, write)
    path = folder.run(run) / f"{result_name('report', split)}.html"
    result = {"run": run, "version": artifact.version, **facts, "report": str(path)}
    note_result(folder, run, result_name("scores", split), result | {"report": path.name})
    result |= json.loads(artifact.checked(SCORES).read_bytes())
    with atomic_write(path) as file:
        file.write(report(trained, result, artifact.arrays(MAPS), lineage(folder, run)).encode())
    return result
