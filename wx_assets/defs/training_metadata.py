"""What the UI shows for a model and its scores: the loss curve, RMSE, and lineage."""

import csv
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.defs.metadata_values import Metadata, image, table
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.runs import METRICS, lineage

_MAX_FILES = 200


def model_metadata(folder: DatasetFolder, training: dict[str, Any]) -> Metadata:
    """The metadata of `model`, from what the trainer returned."""
    run = training["run"]
    return {
        **training,
        "path": Path(training["path"]),
        "loss_curve": image(_draw_loss_curve(folder.run(run) / METRICS)),
        **lineage_metadata(folder, run),
    }


def scores_metadata(folder: DatasetFolder, scoring: dict[str, Any]) -> Metadata:
    """The metadata of `scores`: what was scored, and RMSE at 6 h, 24 h and the longest lead."""
    longest_lead = max(score["lead_hours"] for score in scoring["scores"])
    rows: dict[tuple[str, float], dict[str, Any]] = {}
    for score in scoring["scores"]:
        channel, lead = score["channel"], score["lead_hours"]
        if lead in (6, 24, longest_lead):
            labels = {"channel": channel, "units": score["units"], "lead (h)": lead}
            row = rows.setdefault((channel, lead), labels)
            row[f"RMSE {score['forecast']}"] = f"{score['rmse']:.4g}"
    keys = ("run", "version", "split", "step", "params_hash", "dataset_version")
    return {
        **{key: scoring[key] for key in keys},
        "rmse": table(list(rows.values())),
        "report": Path(scoring["report"]),
        **lineage_metadata(folder, scoring["run"]),
    }


def lineage_metadata(folder: DatasetFolder, run: str) -> Metadata:
    """The versions, source files and settings that a run came from."""
    trace = lineage(folder, run)
    versions = [
        {"asset": asset, "version": version}
        for asset, version in reversed(trace["artifacts"].items())
    ]
    files = []
    for file in trace["files"][:_MAX_FILES]:
        files.append({key: file.get(key, "") for key in ("file", "first", "last", "hash")})
    checkpoint = trace["checkpoint"] or {}
    return {
        "lineage": table(versions),
        "source_files": table(files),
        "source_file_count": len(trace["files"]),
        "git_revision": trace["started"]["git_revision"] or "none",
        "dataset_settings": dg.MetadataValue.json(trace["build"]["settings"]),
        "training_settings": dg.MetadataValue.json(checkpoint.get("settings", {})),
    }


def _draw_loss_curve(metrics_file: Path) -> str:
    from wx_training.evaluate.plots import picture

    with metrics_file.open(newline="") as file:
        rows = list(csv.DictReader(file))
    curves = (("loss", "training", {"lw": 0.7}), ("val_loss", "validation", {"marker": "o"}))
    with picture() as drawn:
        axes = drawn.axes[0]
        for column, label, style in curves:
            steps = [int(row["step"]) for row in rows if row[column]]
            losses = [float(row[column]) for row in rows if row[column]]
            if steps:
                axes.plot(steps, losses, label=label, **style)
        axes.set(xlabel="Step", ylabel="Loss", ylim=(0, None))
        axes.legend()
    return drawn.address
