"""Forecasting with a run, and exporting its model, for the commands and `Project`."""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wx_assets.api.catalog import open_version
from wx_assets.api.messages import warn
from wx_assets.config.project import LoadedProject
from wx_assets.config.sources import SourceConfig
from wx_assets.outside.analysis import read_analysis
from wx_assets.outside.source import GivenSource, parse_source, with_option_advice
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    from wx_training.evaluate.predict import InitialStates
    from wx_training.evaluate.trained_model import TrainedModel


def write_forecast(
    project: LoadedProject,
    dataset: str,
    run: str,
    to: Path,
    *,
    time: Any,
    lead_hours: float | None,
    version: str | None,
    checkpoint: str,
    force: bool,
    members: int | None,
    analysis: GivenSource | None,
    split: str | None,
) -> dict[str, Any]:
    """Forecast in this process, and return what `wx predict --json` prints."""
    from wx_training.evaluate.forecast_file import check_destination
    from wx_training.evaluate.predict import predict, predict_split
    from wx_training.evaluate.windows import ForecastWindows

    if analysis is not None and (version, split) != (None, None):
        raise WxError("--from gives the initial state. Leave --version and --split out.")
    if split is not None and time is not None:
        raise WxError("--split starts from all of its times. Leave --time out.")
    path = _local_path(to)
    check_destination(path)
    _check_is_new(path, to, force=force)
    model = _trained_model(project, dataset, run, checkpoint)
    if analysis is not None:
        states = _initial_states(project, model, analysis, time, lead_hours)
        return predict(model, states, time, lead_hours, path, members)

    ds = model.ds if version is None else open_version(project, dataset, version)
    if split is None:
        return predict(model, ds, time, lead_hours, path, members)
    model.check_fits(ds, "Leave --version out.")
    history = model.settings.history
    windows = ForecastWindows.choose(
        ds, history, warn, split=split, lead_hours=lead_hours, start_hours=None
    )
    return predict_split(model, windows, path, members)


def export_model(
    project: LoadedProject,
    dataset: str | None,
    run: str,
    to: Path | None,
    *,
    checkpoint: str,
    force: bool,
) -> dict[str, Any]:
    """Write a run's model as one file, and return what `wx export --json` prints."""
    to = to or Path(f"{run}.wxmodel")
    path = _local_path(to)
    if path.is_dir():
        raise WxError(f"{to}: is a folder. Name a file with --to, such as {to}/{run}.wxmodel.")
    _check_is_new(path, to, force=force)
    model = _trained_model(project, dataset, run, checkpoint)
    model.export(path)
    facts = {key: model.facts[key] for key in ("step", "params_hash", "dataset_version")}
    return {"files": [str(path)], "run": run, **facts, "warnings": []}


def _local_path(to: Path) -> Path:
    if re.match(r"[a-z][a-z0-9+]+:/", str(to)):
        raise WxError("--to takes a path, not an address. Write the file here, then copy it.")
    return to.expanduser().absolute()


def _check_is_new(path: Path, typed: Path, *, force: bool) -> None:
    if path.exists() and not force:
        raise WxError(f"{typed}: is already there. Choose another with --to, or add --force.")


def _trained_model(
    project: LoadedProject, dataset: str | None, run: str, checkpoint: str
) -> "TrainedModel":
    from wx_training.evaluate.trained_model import TrainedModel

    folder = project.folder(project.single_dataset(dataset))
    with contextlib.chdir(project.root):  # A model of the user's own is imported from there.
        return TrainedModel(folder, run, checkpoint, warn)


def _initial_states(
    project: LoadedProject,
    model: "TrainedModel",
    analysis: GivenSource,
    time: Any,
    lead_hours: float | None,
) -> "InitialStates":
    from wx_training.evaluate.predict import InitialStates
    from wx_training.model.description import lead_steps

    description = model.description
    leads = lead_steps(lead_hours, description.times_from(0).step_hours, lambda _: None)
    steps_around = description.history - 1, leads if description.given else 0
    source = parse_source(analysis, "--from", SourceConfig)
    try:
        states = read_analysis(project, model.ds, source, description.seen, time, steps_around)
    except WxError as error:
        raise with_option_advice(error, "--from") from None
    warn(*states.notes)
    return InitialStates(states.times, states.read, {"input": states.label})
