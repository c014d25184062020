"""`wx train`, `evaluate`, `compare` and `predict`: training runs, scoring them, and forecasting."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, load_project, print_result
from wx_assets.cli.output import show_table
from wx_catalog.errors import listing

DatasetName = Annotated[str, typer.Argument(help="A dataset in wx.yaml.")]
RunName = Annotated[str, typer.Option(help="The run's name.")]
CheckpointName = Annotated[str, typer.Option(help="The checkpoint: last, best or a step.")]
LeadHours = Annotated[
    float | None, typer.Option(help="The longest lead time, in hours. Default: 72.")
]
ScoredSplit = Annotated[
    str | None, typer.Option(help="The split to score. Default: test, else val.")
]
StartHours = Annotated[
    list[int] | None, typer.Option(min=0, max=23, help="Start at this hour only. Repeatable.")
]
Members = Annotated[
    int | None, typer.Option(min=1, help="An ensemble's size. Default: as in training.")
]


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
    run: Annotated[str | None, typer.Option(help="The run to score.")] = None,
    forecasts: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Score these forecasts: a file, folder, pattern or URL."),
    ] = None,
    split: ScoredSplit = None,
    checkpoint: CheckpointName = "last",
    lead_hours: LeadHours = None,
    start_hour: StartHours = None,
    version: Annotated[
        str | None, typer.Option(help="The data to score on. Default: the run's, or the latest.")
    ] = None,
    members: Members = None,
    region: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=S,N,W,E", help="Score this box apart, too. Repeatable."),
    ] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Score a run, or anyone's forecasts, beside persistence and climatology, with a report."""
    from wx_assets.api.runs import score_run_or_files

    result = score_run_or_files(
        load_project(config),
        dataset,
        run,
        forecasts,
        split=split,
        checkpoint=checkpoint,
        lead_hours=lead_hours,
        start_hours=start_hour or None,
        version=version,
        members=members,
        regions=region or None,
    )
    print_result(result, show_scores, as_json=as_json)


def show_scores(result: dict[str, Any]) -> None:
    """Print each channel's RMSE at the shortest lead, 24 hours and the longest."""
    subject = result.get("forecasts") or f"run {result['run']} at step {result['step']}"
    print(f"RMSE of {subject}, on the split {result['split']}:")
    header = ["channel", "lead", "model", "persistence", "climatology"]
    # The scores of one channel and lead come in the order of those last three columns.
    rows: dict[tuple[str, str], list[str]] = {}
    of_ensemble: dict[tuple[str, str], list[str]] = {}
    for labels, score in _headlines(result["scores"]):
        rows.setdefault(labels, list(labels)).append(_number(score["rmse"]))
        if "crps" in score and score["forecast"] == "model":
            of_ensemble[labels] = [_number(score["crps"]), _number(score["spread_skill"])]
    if of_ensemble:
        header += ["model's CRPS", "spread/skill"]
    show_table(header, (row + of_ensemble.get(labels, []) for labels, row in rows.items()))
    print(f"Report: {result['report']}")


def _headlines(rows: list[dict[str, Any]]) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
    """The rows of a few leads, each with the labels of its channel and its lead."""
    leads = [row["lead_hours"] for row in rows]
    shown = (min(leads), 6, 24, max(leads))
    for row in rows:
        if row["lead_hours"] in shown:
            channel = f"{row['channel']} ({row['units']})" if row["units"] else row["channel"]
            yield (channel, f"{row['lead_hours']:g} h"), row


def _number(value: float | None, form: str = ".4g") -> str:
    return "" if value is None else format(value, form)


def compare(
    dataset: DatasetName,
    runs: Annotated[list[str], typer.Argument(help="Two or more. The first is the reference.")],
    split: ScoredSplit = None,
    checkpoint: CheckpointName = "last",
    lead_hours: LeadHours = None,
    start_hour: StartHours = None,
    version: Annotated[
        str | None, typer.Option(help="The data to score on. Default: the first run's.")
    ] = None,
    members: Members = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Show what differs between runs, and which differences in their scores are real."""
    from wx_assets.api.runs import compare_runs

    result = compare_runs(
        load_project(config),
        dataset,
        runs,
        split=split,
        checkpoint=checkpoint,
        lead_hours=lead_hours,
        start_hours=start_hour or None,
        version=version,
        members=members,
    )
    print_result(result, _show_comparison, as_json=as_json)


def _show_comparison(result: dict[str, Any]) -> None:
    print(f"Settings that differ: {listing(result['settings'])}.")
    print(f"Data that differs: {listing(result['data'])}.")
    print(f"RMSE against run {result['runs'][0]}, on the split {result['split']}:")
    rows = []
    for labels, row in _headlines([row for row in result["scorecard"] if row["score"] == "rmse"]):
        change, low, high = (_number(row[key], "+.1%") for key in ("change", "low", "high"))
        interval = f"{low} to {high}" if low and high else ""
        rows.append([row["run"], *labels, _number(row["value"]), change, interval, row["verdict"]])
    show_table(("run", "channel", "lead", "RMSE", "change", "95% interval", ""), rows)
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
    analysis: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE", help="Start from this analysis, not the dataset."),
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="Start from this version's data. Default: the run's.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="Start from every time of this split.")] = None,
    members: Members = None,
    checkpoint: CheckpointName = "last",
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Write a run's forecast from one time, or from a whole split, as CF NetCDF or Zarr."""
    from wx_assets.api.forecasts import write_forecast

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
        members=members,
        analysis=analysis,
        split=split,
    )
    print_result(result, _show_forecast, as_json=as_json)


def _show_forecast(result: dict[str, Any]) -> None:
    what = f"{result['starts']} forecasts of " if "starts" in result else ""
    what += f"{result['steps']} steps"
    if result["members"] > 1:
        what += f" and {result['members']} members"
    print(f"Wrote {what} from {result['start']} until {result['end']} to {result['path']}.")
