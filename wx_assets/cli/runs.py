"""`wx train`, `wx evaluate` and `wx predict`: training a run, scoring it, and forecasting."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_assets.cli.build import build_and_warn
from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, load_project, print_result
from wx_assets.cli.output import note, show_table, warn
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject

DatasetName = Annotated[str, typer.Argument(help="A dataset in wx.yaml.")]
RunName = Annotated[str, typer.Option(help="The run's name.")]
CheckpointName = Annotated[str, typer.Option(help="last, best or a step.")]
LeadHours = Annotated[float | None, typer.Option(help="The longest lead. Default: 72.")]


def train(
    dataset: DatasetName,
    run: RunName,
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    version: Annotated[
        str | None, typer.Option(help="The dataset version of a new run. Default: the latest.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command again resumes."""
    result = build_if_needed_and_train(load_project(config), dataset, run, steps, version)
    print_result(result, _show_training, as_json=as_json)


def build_if_needed_and_train(
    project: "LoadedProject", dataset: str, run: str, steps: int | None, version: str | None
) -> dict[str, Any]:
    """Train as a Dagster run, after building a dataset that was never built.

    One that is only stale is not built again, but a new run is warned of changed settings.
    """
    from wx_assets.defs.launch import run_training
    from wx_catalog.artifacts.provenance import read_record

    settings = project.dataset(dataset).data_settings()
    folder = project.folder(dataset)
    is_new_run = not folder.run(run).exists()
    latest = folder.latest()
    if latest is None:
        note(f"{dataset} is not built yet, so that comes first.")
        build_and_warn(project, dataset)
    elif is_new_run and not version:
        built_with = read_record(folder, latest["record"])["settings"]
        if built_with != settings:
            warn(
                f"wx.yaml has changed since {dataset} was built. This run uses version "
                f"{latest['version']}, made with the old settings: `wx build` makes a new one."
            )
    return run_training(project, dataset, {"run": run, "steps": steps, "version": version})


def _show_training(result: dict[str, Any]) -> None:
    print(
        f"Run {result['run']} is at step {result['step']} with loss {result['loss']:.4f}, "
        f"on dataset version {result['dataset_version']}."
    )
    print(f"It waited for data {result['data_wait']:.1%} of the time.")
    print(f"Weights: {result['path']}")


def evaluate(
    dataset: DatasetName,
    run: RunName,
    split: Annotated[str | None, typer.Option(help="Default: test, else val.")] = None,
    checkpoint: CheckpointName = "last",
    lead_hours: LeadHours = None,
    start_hour: Annotated[
        list[int] | None, typer.Option(min=0, max=23, help="Start at this hour only. Repeatable.")
    ] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Score a run beside persistence and climatology, and write a report."""
    from wx_assets.defs.launch import run_scoring

    options = {
        "run": run,
        "split": split,
        "checkpoint": checkpoint,
        "lead_hours": lead_hours,
        "start_hours": start_hour or None,
    }
    result = run_scoring(load_project(config), dataset, options)
    print_result(result, show_scores, as_json=as_json)


def show_scores(result: dict[str, Any]) -> None:
    """Print each channel's RMSE at 6 hours, 24 hours and the longest lead."""
    print(f"RMSE of run {result['run']} at step {result['step']}, on the split {result['split']}:")
    longest_lead = max(score["lead_hours"] for score in result["scores"])
    # The scores of one channel and lead come in the order of the table's last three columns.
    rows: dict[tuple[str, str], list[str]] = {}
    for score in result["scores"]:
        if score["lead_hours"] not in (6, 24, longest_lead):
            continue
        channel = f"{score['channel']} ({score['units']})" if score["units"] else score["channel"]
        lead = f"{score['lead_hours']:g} h"
        row = rows.setdefault((channel, lead), [channel, lead])
        row.append(f"{score['rmse']:.4g}")
    show_table(("channel", "lead", "model", "persistence", "climatology"), rows.values())
    print(f"Report: {result['report']}")


def predict(
    dataset: DatasetName,
    run: RunName,
    time: Annotated[
        str | None, typer.Option(help="The start, UTC. Default: the last step.")
    ] = None,
    lead_hours: LeadHours = None,
    to: Annotated[Path, typer.Option(help="The file to write: .nc or .zarr.")] = Path(
        "forecast.nc"
    ),
    version: Annotated[
        str | None, typer.Option(help="Start from this version's data. Default: the run's.")
    ] = None,
    checkpoint: CheckpointName = "last",
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Write a run's forecast from one time as CF NetCDF or Zarr."""
    from wx_training import open_dataset
    from wx_training.evaluate.forecast_file import check_destination
    from wx_training.evaluate.predict import predict as write_forecast
    from wx_training.evaluate.trained_model import TrainedModel
    from wx_training.train.monitor import TrainingMonitor

    project = load_project(config)
    if re.match(r"[a-z][a-z0-9+]+:/", str(to)):
        raise WxError("--to takes a path, not an address. Write the forecast here, then copy it.")
    path = to.expanduser().absolute()
    check_destination(path)
    if path.exists() and not force:
        raise WxError(f"{to}: is already there. Choose another with --to, or add --force.")
    os.chdir(project.root)  # A model of the user's own is imported from there.
    folder = project.folder(project.single_dataset(dataset))
    model = TrainedModel(folder, run, checkpoint, TrainingMonitor().warn)
    ds = model.ds if version is None else open_dataset(project.catalog, dataset, version)
    result = write_forecast(model, ds, time, lead_hours, path)
    print_result(result, _show_forecast, as_json=as_json)


def _show_forecast(result: dict[str, Any]) -> None:
    print("Wrote {steps} steps from {start} until {end} to {path}.".format_map(result))
