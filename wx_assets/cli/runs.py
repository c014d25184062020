"""The commands that train a run, and that use one."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from wx_assets.cli.options import HERE, AsJson, Config, OneDataset, each_dataset, print_result

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="Runs")

Dataset = Annotated[str, typer.Argument(help="A dataset in wx.yaml.")]
Run = Annotated[str, typer.Option(help="The run's name.")]
Checkpoint = Annotated[str, typer.Option(help="last, best or a step.")]
LeadHours = Annotated[float | None, typer.Option(help="The longest lead. Default: 72.")]


@command(epilog="Example: wx train era5 --run first --steps 500")
def train(
    dataset: Dataset,
    run: Run,
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    version: Annotated[
        str | None, typer.Option(help="The dataset version of a new run. Default: the latest.")
    ] = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Train a model. The same command again resumes."""
    from wx_assets.cli.actions import train_run
    from wx_assets.cli.output import show_training
    from wx_assets.config.project import Project

    result = train_run(Project.load(config), dataset, run, steps, version)
    print_result(result, show_training, as_json=as_json)


@command(epilog="Example: wx evaluate era5 --run first --split val")
def evaluate(
    dataset: Dataset,
    run: Run,
    split: Annotated[str | None, typer.Option(help="Default: test, else val.")] = None,
    checkpoint: Checkpoint = "last",
    lead_hours: LeadHours = None,
    start_hour: Annotated[
        list[int] | None, typer.Option(min=0, max=23, help="Start at this hour only. Repeatable.")
    ] = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Score a run beside persistence and climatology, and write a report."""
    from wx_assets.cli.output import show_scores
    from wx_assets.config.project import Project
    from wx_assets.defs.launch import run_scoring

    launch = {"run": run, "split": split, "checkpoint": checkpoint, "lead_hours": lead_hours}
    result = run_scoring(
        Project.load(config), dataset, launch | {"start_hours": start_hour or None}
    )
    print_result(result, show_scores, as_json=as_json)


@command(epilog="Example: wx predict era5 --run first --time 2024-07-01T00")
def predict(
    dataset: Dataset,
    run: Run,
    time: Annotated[
        str | None, typer.Option(help="The start, UTC. Default: the last step.")
    ] = None,
    lead_hours: LeadHours = None,
    to: Annotated[Path, typer.Option(help="The NetCDF file to write.")] = Path("forecast.nc"),
    version: Annotated[
        str | None, typer.Option(help="Start from this version's data. Default: the run's.")
    ] = None,
    checkpoint: Checkpoint = "last",
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Write a run's forecast from one time as CF NetCDF."""
    from wx_assets.config.project import Project
    from wx_training import WxError, open_dataset
    from wx_training.evaluate.predict import predict
    from wx_training.evaluate.trained import TrainedModel
    from wx_training.train.listener import TrainingMonitor

    project, path = Project.load(config), to.absolute()
    if path.exists() and not force:
        raise WxError(f"{to}: is already there. Choose another with --to, or add --force.")
    os.chdir(project.root)  # A model of the user's own is imported from there.
    trained = TrainedModel(
        project.folder(project.only(dataset)), run, checkpoint, TrainingMonitor().warn
    )
    source = open_dataset(project.catalog, dataset, version) if version else trained.ds
    result = predict(trained, source, time, lead_hours, path)
    message = "Wrote {steps} steps from {start} until {end} to {path}.".format_map(result)
    print(json.dumps(result) if as_json else message)


@command(epilog="Examples: wx lineage first; wx lineage --file data/2020.nc")
def lineage(
    run: Annotated[str | None, typer.Argument(help="The run to trace.")] = None,
    file: Annotated[Path | None, typer.Option(help="Or list the runs that used a file.")] = None,
    dataset: OneDataset = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Trace a run back to each source file's hash, or a file forward to its runs."""
    from wx_assets.cli.output import show_lineage, show_uses
    from wx_assets.config.project import Project
    from wx_catalog.artifacts.runs import lineage
    from wx_catalog.errors import WxError
    from wx_catalog.upkeep.file_uses import runs_that_used

    if file and not run:
        each_dataset(
            config,
            dataset,
            lambda project, name: runs_that_used(project.folder(name), project.root, file),
            show_uses,
            as_json=as_json,
        )
        return
    if file or not run:
        raise WxError("Name either a run, or a file with --file.")
    project = Project.load(config)
    holders = [name for name in project.names(dataset) if project.folder(name).run(run).exists()]
    name = holders[0] if len(holders) == 1 else project.only(dataset)
    print_result(lineage(project.folder(name), run), show_lineage, as_json=as_json)
