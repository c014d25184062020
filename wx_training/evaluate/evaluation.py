"""Evaluating a run: publishing its `scores` artifact, and writing its report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.runs import record_result, result_name
from wx_catalog.storage.atomic import explaining_write_faults, write_json
from wx_catalog.storage.locks import locked
from wx_training.evaluate.page import write_page
from wx_training.evaluate.regions import parse_regions
from wx_training.evaluate.report import render_report
from wx_training.evaluate.run_forecasts import measure_skill
from wx_training.evaluate.run_report import run_introduction, run_lineage
from wx_training.evaluate.score_definitions import REVISION
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.evaluate.windows import ForecastWindows
from wx_training.train.monitor import TrainingMonitor

_SCORES_FILE = "scores.json"
_MAPS_FILE = "maps.npz"
_BY_START_FILE = "by_start.npz"


@dataclass(frozen=True)
class ScoredRun:
    """A model's `scores` artifact, and what was scored."""

    model: TrainedModel
    ds: Dataset  # The version that gave the initial states and the truth.
    facts: dict[str, Any]
    artifact: Artifact

    def tables(self) -> dict[str, Any]:
        """Read `Skill.tables`."""
        return json.loads(self.artifact.verified_path(_SCORES_FILE).read_bytes())

    def by_start(self) -> dict[str, Any]:
        """Read `Skill.by_start`."""
        return self.artifact.arrays(_BY_START_FILE)


def evaluate(
    folder: DatasetFolder,
    run: str,
    monitor: TrainingMonitor,
    *,
    checkpoint: str = "last",
    version: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a run's checkpoint on a split, and write the report. Returns what `wx evaluate` prints.

    The data is that of `version`, or else the run's own. `options` are those of `score_run`.
    """
    model = TrainedModel(folder, run, checkpoint, monitor.warn)
    ds = model.ds
    if version is not None:
        ds = Dataset(folder, folder.resolve(version))
        model.check_fits(ds, "Leave --version out.")
    scored = score_run(model, ds, monitor, **options)

    # Scores on another version stand beside those on the run's own.
    subject = scored.facts["split"] + ("" if ds.version == model.ds.version else f"-{ds.version}")
    report_path = folder.run(run) / f"{result_name('report', subject)}.html"
    summary = {"run": run, "version": scored.artifact.version, **scored.facts}
    pointer = summary | {"report": report_path.name}
    with explaining_write_faults(folder.run(run)):
        record_result(folder, run, result_name("scores", subject), pointer)
    result = {**summary, "report": str(report_path), **scored.tables()}
    page = render_report(
        f"Run {run} on {ds.name}",
        run_introduction(model, result),
        ds,
        result,
        scored.artifact.arrays(_MAPS_FILE),
        run_lineage(model, result),
    )
    write_page(report_path, page)
    return result


def score_run(
    model: TrainedModel,
    ds: Dataset,
    monitor: TrainingMonitor,
    *,
    split: str | None = None,
    lead_hours: float | None = None,
    start_hours: list[int] | None = None,
    members: int | None = None,
    regions: Sequence[str] | None = None,
) -> ScoredRun:
    """Score a model on a version that fits it, unless the catalog already holds those scores."""
    own_regions = parse_regions(regions or ())
    size = model.description.ensemble_size(members)
    windows = ForecastWindows.choose(
        ds,
        model.settings.history,
        monitor.warn,
        split=split,
        lead_hours=lead_hours,
        start_hours=start_hours,
    )
    _warn_of_training_data(model, windows, monitor)

    def measure_and_write(staging: Path) -> dict[str, Any]:
        skill = measure_skill(model, windows, size, own_regions, monitor)
        write_json(staging / _SCORES_FILE, skill.tables)
        np.savez(staging / _MAPS_FILE, allow_pickle=False, **skill.maps)
        np.savez(staging / _BY_START_FILE, allow_pickle=False, **skill.by_start)
        return {}

    facts = {
        "dataset_version": ds.version,
        "trained_on": model.ds.version,
        "step": model.facts["step"],
        "params_hash": model.facts["params_hash"],
        "split": windows.split,
        "leads": windows.leads,
        "start_hours": windows.start_hours,
        "members": size,
        "regions": {name: region.model_dump(mode="json") for name, region in own_regions.items()},
    }
    settings = model.facts["settings"]
    identity = {"kind": "scores", "algorithm": REVISION, "settings": settings, **facts}
    results = artifacts_of(ds).folder.results
    artifact_dir = results.artifact_dir("scores")
    with (
        explaining_write_faults(artifact_dir),
        locked(results.lock(f"scores-{facts['params_hash']}")),
    ):
        artifact, _ = publish(artifact_dir, identity, measure_and_write)
    return ScoredRun(model, ds, facts, artifact)


def _warn_of_training_data(
    model: TrainedModel, windows: ForecastWindows, monitor: TrainingMonitor
) -> None:
    """In another version, a split of any name may hold times that the model was trained on."""
    own = artifacts_of(model.ds)
    trained_at = own.store.times.seconds[own.index.frames("train")]
    scored_at = artifacts_of(windows.ds).store.times.seconds[windows.starts + 1]
    seen = int(np.isin(scored_at, trained_at).sum())
    if seen == len(scored_at):
        monitor.warn("These scores are on the data that the model was trained on.")
    elif seen:
        monitor.warn(
            f"Run {model.run!r} was trained on the times of {seen} of the {len(scored_at)} "
            f"forecasts in split {windows.split!r} of version {windows.ds.version}, which flatters "
            "its scores."
        )
