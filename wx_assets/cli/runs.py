"""`wx train`, `wx evaluate` and `wx predict`: training a run, scoring it, and forecasting."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, load_project, print_result
from wx_assets.cli.output import show_table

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
    fit: Annotated[
        bool, typer.Option("--fit", help="Fit a new run's schedule to its steps.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A training setting. Repeatable."),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command again resumes."""
    from wx_assets.api.runs import build_if_needed_and_train

    result = build_if_needed_and_train(
        load_project(config), dataset, run, steps, version, fit=fit, assignments=assignments or ()
    )
    print_result(result, _show_training, as_json=as_json)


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
    from wx_assets.api.runs import write_forecast

    result = write_forecast(
        load_project(config),
        dataset,
        run,
        to,
        time=time,
        lead_hours=lead_hours,
        version=version,
        checkpoint=checkpoint,
        force=force,
    )
    print_result(result, _show_forecast, as_json=as_json)


def _show_forecast(result: dict[str, Any]) -> None:
    print("Wrote {steps} steps from {start} until {end} to {path}.".format_map(result))
