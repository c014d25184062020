"""Comparing runs: what differs between them, and a scorecard of each against the first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.runs import shared_report
from wx_catalog.errors import WxError, listing
from wx_training.evaluate.bootstrap import FEWEST_BLOCKS, block_length, paired_means
from wx_training.evaluate.comparison_report import render_comparison
from wx_training.evaluate.evaluation import ScoredRun, score_run
from wx_training.evaluate.page import write_page
from wx_training.evaluate.sums import json_number
from wx_training.evaluate.trained_model import TrainedModel
from wx_training.train.monitor import TrainingMonitor

_MAX_RUNS = 12


def compare(
    folder: DatasetFolder,
    runs: Sequence[str],
    monitor: TrainingMonitor,
    *,
    checkpoint: str = "last",
    version: str | None = None,
    members: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score the runs if need be, and write their page. Returns what `wx compare` prints.

    All are scored on `version`, or else on the first run's. `options` are those of `score_run`.
    """
    if len(set(runs)) < len(runs) or not 2 <= len(runs) <= _MAX_RUNS:
        raise WxError(f"Name 2 to {_MAX_RUNS} runs to compare, each once, not: {listing(runs)}.")
    notes: list[str] = []

    def warn(note: str) -> None:
        if note not in notes:
            notes.append(note)
            monitor.warn(note)

    models = [TrainedModel(folder, run, checkpoint, warn) for run in runs]
    if members is not None and all(model.settings.members == 1 for model in models):
        raise WxError("None of the runs is an ensemble. Leave --members out.")
    shared = models[0].ds if version is None else Dataset(folder, folder.resolve(version))
    scored: list[ScoredRun] = []
    for model in models:
        ds = _version_to_score_on(model, shared, warn, is_required=version is not None)
        size = members if model.settings.members > 1 else None
        scored.append(score_run(model, ds, monitor, members=size, **options))
        options["split"] = scored[0].facts["split"]

    reference, *others = scored
    subject = {each.model.run: each.artifact.version for each in scored}
    path = shared_report(folder, "-vs-".join(runs), list(subject.items()))
    result = {
        "report": str(path),
        "runs": list(runs),
        "split": reference.facts["split"],
        "dataset_version": reference.ds.version,
        "settings": _differing([_settings_of(each) for each in scored]),
        "data": _differing([_data_of(model) for model in models]),
        "scorecard": [row for other in others for row in _scorecard(reference, other, warn)],
    }
    write_page(path, render_comparison(result, scored, notes))
    return result


def _version_to_score_on(
    model: TrainedModel, shared: Dataset, warn: Callable[[str], None], *, is_required: bool
) -> Dataset:
    advice = "Leave --version out." if is_required else "So that run is scored on its own version."
    try:
        model.check_fits(shared, advice)
    except WxError as error:
        if is_required:
            raise
        warn(str(error))
        return model.ds
    return shared


def _settings_of(scored: ScoredRun) -> dict[str, Any]:
    settings = scored.model.settings
    values = settings.model_dump(mode="json", exclude=settings.CHANGEABLE)
    return {"step": scored.facts["step"], **values}


def _data_of(model: TrainedModel) -> dict[str, Any]:
    """What a run was trained on. Its source files are listed by their hashes."""
    artifacts = artifacts_of(model.ds)
    lineage = model.lineage()
    train = artifacts.index.artifact.details["splits"]["train"]
    return {
        "version": model.ds.version,
        "training split": f"{train['first']} to {train['last']}",
        "training steps": len(artifacts.index.frames("train")),
        "channels": list(model.ds.channels),
        "grid": str(artifacts.store.grid),
        **{f"setting {name}": value for name, value in lineage["build"]["settings"].items()},
        **{f"file {file['file']}": file.get("hash", "unknown")[:12] for file in lineage["files"]},
    }


def _differing(of_each_run: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each run's value, or None, of every key on which they do not all agree."""
    keys = dict.fromkeys(key for values in of_each_run for key in values)
    rows = {key: [values.get(key) for values in of_each_run] for key in keys}
    return {key: row for key, row in rows.items() if any(value != row[0] for value in row)}


def _scorecard(
    reference: ScoredRun, other: ScoredRun, warn: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    """A row for each score, channel and lead that both have, over the start times of both."""
    names = reference.model.run, other.model.run
    ours, theirs = _in_common(reference, other, warn)
    block = block_length(ours["starts"], ours["lead_hours"].max())
    if len(ours["starts"]) < FEWEST_BLOCKS * block:
        warn(
            f"There are no intervals, which take {FEWEST_BLOCKS * block} start times, and not "
            f"{len(ours['starts'])}. Score on a longer split."
        )
    has_ensemble = max(reference.facts["members"], other.facts["members"]) > 1
    scores = [("rmse", "mse", 0.5), ("crps" if has_ensemble else "mae", "crps", 1)]
    for score, statistic, power in scores:
        means = paired_means(ours[statistic], theirs[statistic], block)
        for channel, lead in np.ndindex(means.starts.T.shape):
            if not means.starts[lead, channel]:
                continue
            before, after, low, high = (float(each[lead, channel]) ** power for each in means[:4])
            yield {
                "run": names[1],
                "reference": names[0],
                "score": score,
                "channel": str(ours["channels"][channel]),
                "units": str(ours["units"][channel]),
                "lead_hours": json_number(ours["lead_hours"][lead]),
                "value": json_number(after),
                "reference_value": json_number(before),
                "change": json_number(after / before - 1) if before else None,
                "low": json_number(low - 1),
                "high": json_number(high - 1),
                "verdict": "better" if high < 1 else "worse" if low > 1 else "unclear",
                "starts": int(means.starts[lead, channel]),
            }


def _in_common(
    reference: ScoredRun, other: ScoredRun, warn: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Both runs' `by_start`, cut to the start times, leads and channels that they share."""
    pair = [reference.by_start(), other.by_start()]
    both = f"Runs {reference.model.run!r} and {other.model.run!r}"
    for each in pair:  # A channel in other units is another one.
        each["fields"] = np.char.add(np.char.add(each["channels"], " in "), each["units"])
    chosen = []
    for axis, what in (("starts", "start time"), ("lead_hours", "lead"), ("fields", "channel")):
        _, first, second = np.intersect1d(pair[0][axis], pair[1][axis], return_indices=True)
        if not len(first):
            raise WxError(f"{both} have no {what} in common, so they cannot be compared.")
        order = np.argsort(first)
        chosen.append((first[order], second[order]))
    unshared = np.setxor1d(pair[0]["fields"], pair[1]["fields"]).tolist()
    if unshared:
        warn(f"{both} do not both forecast {listing(unshared)}, which the scorecard leaves out.")
    ours, theirs = reference.model.description, other.model.description
    if ours.grid.digest != theirs.grid.digest or not np.array_equal(ours.interior, theirs.interior):
        warn(f"{both} are scored at different points, so their scores differ by more than skill.")

    cut = []
    for number, each in enumerate(pair):
        starts, leads, channels = (indices[number] for indices in chosen)
        labels = {"starts": starts, "lead_hours": leads, "channels": channels, "units": channels}
        values = {name: each[name][np.ix_(starts, leads, channels)] for name in ("mse", "crps")}
        cut.append(values | {name: each[name][indices] for name, indices in labels.items()})
    return cut
