"""What the report of a run says besides its scores: what was scored, and where it came from."""

import json
from collections.abc import Iterator
from typing import Any

from wx_training.evaluate.page import folded, heading, table
from wx_training.evaluate.trained_model import TrainedModel

_MAX_UNFOLDED_FILES = 50


def run_introduction(model: TrainedModel, result: dict[str, Any]) -> Iterator[str]:
    """Yield sentences on which weights were scored, and what true values they were given."""
    yield f"The checkpoint of step {result['step']}."
    if result["dataset_version"] != result["trained_on"]:
        yield (
            f"It was trained on version {result['trained_on']}, and is scored on version "
            f"{result['dataset_version']}."
        )
    yield from given_truth(model)


def given_truth(model: TrainedModel) -> Iterator[str]:
    """Yield a sentence for each kind of true values that a model's forecasts are given."""
    rim = model.settings.rim
    if rim:
        yield f"Run {model.run} was given the truth on a rim of {rim} points, which is not scored."
    input_only = [name for name in model.ds.channels if name not in model.description.predicted]
    if input_only:
        yield f"Run {model.run} was given the true {', '.join(input_only)} at every lead."


def run_lineage(model: TrainedModel, result: dict[str, Any]) -> Iterator[str]:
    """Yield the HTML of the versions, the settings and the source files."""
    lineage = model.lineage()
    versions = {
        "scores": result["version"],
        "weights": result["params_hash"],
        **dict(reversed(lineage["artifacts"].items())),
        "git revision of the run": lineage["started"]["git_revision"] or "none",
        "git revision of the build": lineage["build"]["git_revision"] or "none",
        "dataset settings": json.dumps(lineage["build"]["settings"], ensure_ascii=False),
        "training settings": json.dumps(model.facts["settings"], ensure_ascii=False),
    }
    yield heading("Lineage")
    yield table([], versions.items())

    columns = ("file", "first", "last", "hash")
    files = [[file.get(column, "") for column in columns] for file in lineage["files"]]
    yield folded("Source files", table(columns, files), is_open=len(files) <= _MAX_UNFOLDED_FILES)
