"""Training a run and forecasting with it, for the commands and `Project`."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wx_assets.api.building import build_and_warn
from wx_assets.api.catalog import open_version
from wx_assets.api.messages import note, warn
from wx_assets.config.project import LoadedProject
from wx_assets.defs.launch import run_training
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import parse_overrides, with_overrides


def build_if_needed_and_train(
    project: LoadedProject,
    dataset: str,
    run: str,
    steps: int | None,
    version: str | None,
    *,
    fit: bool = False,
    assignments: Sequence[str] = (),
) -> dict[str, Any]:
    """Train as a Dagster run, after building a dataset that was never built.

    One that is only stale is not built again, but a new run is warned of changed settings.
    `assignments` are training settings, each as KEY=VALUE.
    """
    overrides = parse_overrides(assignments, steps=steps, fit=fit)
    with_overrides(project.dataset(dataset).training, overrides)  # A mistake need not wait.
    settings = project.dataset(dataset).data_settings()
    folder = project.folder(dataset)
    is_new_run = not folder.run(run).exists()
    latest = folder.latest()
    if latest is None and project.is_remote:
        folder.resolve(version)  # Explains that the catalog lacks the dataset.
    elif latest is None:
        note(f"{dataset} is not built yet, so that comes first.")
        build_and_warn(project, dataset)
    elif is_new_run and not version and not project.has_only_name_of(dataset):
        built_with = read_record(folder, latest["record"])["settings"]
        if built_with != settings:
            warn(
                f"wx.yaml has changed since {dataset} was built. This run uses version "
                f"{latest['version']}, made with the old settings: `wx build` makes a new one."
            )
    launch = {"run": run, "steps": steps, "version": version, "fit": fit, "set": list(assignments)}
    return run_training(project, dataset, launch)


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
) -> dict[str, Any]:
    """Forecast in this process, and return what `wx predict --json` prints."""
    from wx_training.evaluate.forecast_file import check_destination
    from wx_training.evaluate.predict import predict
    from wx_training.evaluate.trained_model import TrainedModel

    if re.match(r"[a-z][a-z0-9+]+:/", str(to)):
        raise WxError("--to takes a path, not an address. Write the forecast here, then copy it.")
    path = to.expanduser().absolute()
    check_destination(path)
    if path.exists() and not force:
        raise WxError(f"{to}: is already there. Choose another with --to, or add --force.")
    folder = project.folder(project.single_dataset(dataset))
    with contextlib.chdir(project.root):  # A model of the user's own is imported from there.
        model = TrainedModel(folder, run, checkpoint, warn)
        ds = model.ds if version is None else open_version(project, dataset, version)
        return predict(model, ds, time, lead_hours, path)
