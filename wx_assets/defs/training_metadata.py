"""What the UI shows for a model and its scores: the loss curve, RMSE, and lineage."""

from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.defs.metadata_values import Metadata, PageFiles, table
from wx_assets.defs.pictures import draw_loss_curve
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.runs import METRICS, lineage

_MAX_FILES = 200
_MAX_PLOTTED_CHANNELS = 12


def model_metadata(folder: DatasetFolder, training: dict[str, Any], files: PageFiles) -> Metadata:
    """The metadata of `model`, from what the trainer returned."""
    run = training["run"]
    metrics = folder.run(run) / METRICS
    key = ["loss", folder.name, run, training["params_hash"]]
    metadata = {
        "run": run,
        "step": training["step"],
        "loss_curve": files.picture(key, lambda: draw_loss_curve(metrics, run)),
        **training,
    }
    if "path" in training:
        metadata["path"] = Path(training["path"])
    return metadata | lineage_metadata(folder, run)


def scores_metadata(folder: DatasetFolder, scoring: dict[str, Any], files: PageFiles) -> Metadata:
    """The metadata of `scores`: what was scored, and RMSE at 6 h, 24 h and the longest lead."""
    scores = scoring["scores"]
    longest_lead = max(score["lead_hours"] for score in scores)
    rows: dict[tuple[str, float], dict[str, Any]] = {}
    for score in scores:
        channel, lead = score["channel"], score["lead_hours"]
        if lead in (6, 24, longest_lead):
            labels = {"channel": channel, "lead": f"{lead:g} h"}
            row = rows.setdefault((channel, lead), labels)
            row[score["forecast"]] = f"{score['rmse']:.4g}"
    units = {score["channel"]: score["units"] for score in scores}
    starts = max(score["starts"] for score in scores)
    keys = ("run", "step", "split", "dataset_version", "params_hash", "version")
    return {
        **files.report(Path(scoring["report"])),
        "scored_on": f"{starts:,} starts in {scoring['split']} of {scoring['dataset_version']}",
        **{key: scoring[key] for key in keys},
        "rmse": table([row | {"units": units[row["channel"]]} for row in rows.values()]),
        **_plotted_scores(scoring, leads=(24, longest_lead)),
        **lineage_metadata(folder, scoring["run"]),
    }


def _plotted_scores(scoring: dict[str, Any], leads: tuple[float, ...]) -> dict[str, float]:
    """The model's RMSE as numbers. Each name has its lead and split, so a plot mixes no others."""
    of_model = [score for score in scoring["scores"] if score["forecast"] == "model"]
    channels = list(dict.fromkeys(score["channel"] for score in of_model))[:_MAX_PLOTTED_CHANNELS]
    numbers = {}
    for score in of_model:
        if score["channel"] in channels and score["lead_hours"] in leads:
            name = f"rmse {score['channel']} {score['lead_hours']:g}h {scoring['split']}"
            numbers[name] = float(f"{score['rmse']:.6g}")
    return numbers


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
