"""`python -m wx_training`: train a run without Dagster, for example in a Slurm job."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.errors import WxError
from wx_catalog.runtime.command import Command
from wx_catalog.settings.overrides import parse_overrides, with_overrides
from wx_training.project import TrainingProject
from wx_training.train.monitor import TrainingMonitor

EXIT_STOPPED = 143  # As if SIGTERM had ended it, so that a job script can tell this from a failure.


ConfigOption = Annotated[Path, typer.Option(envvar="WX_CONFIG", help="The wx.yaml.")]
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(cls=Command, epilog="Example: srun python -m wx_training era5 --run first")
def main(
    dataset: Annotated[str, typer.Argument(help="A built dataset.")],
    run: Annotated[str, typer.Option(help="The run's name. An existing run resumes.")],
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    version: Annotated[
        str | None, typer.Option(help="The dataset version of a new run. Default: the latest.")
    ] = None,
    fit: Annotated[bool, typer.Option("--fit", help="Fit a new run's schedule to steps.")] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A training setting. Repeatable."),
    ] = None,
    config: ConfigOption = Path("wx.yaml"),
) -> None:
    """Train or resume a run, and print the result as JSON. SIGTERM saves it and exits with 143."""
    monitor = TrainingMonitor()
    monitor.stop_on_signals()
    # JAX takes seconds to import, so it comes after the signals are taken care of.
    from wx_training.train import hosts
    from wx_training.train.run import StoppedError, train

    try:
        config = config.expanduser()
        if config.is_dir():
            config /= "wx.yaml"
        project = TrainingProject.load(config, dataset)
        os.chdir(config.absolute().parent)
        settings = project.datasets[dataset].training
        overrides = parse_overrides(assignments or (), steps=steps, fit=fit)
        hosts.join()
        monitor.is_quiet = not hosts.is_first()
        for note in project.unknown_key_warnings(dataset):
            monitor.warn(f"{config}: {note}")
        if with_overrides(settings, overrides).launcher and hosts.is_alone():
            monitor.warn("`launcher` is only for `wx train`. Put it in front of this command.")
        folder = open_folder(
            project.catalog,
            dataset,
            project.output,
            cache=project.cache,
            cache_limit=project.cache_limit,
        )
        result = train(folder, run, settings, monitor, version, overrides)
    except StoppedError as error:
        monitor.say(str(error))
        sys.exit(EXIT_STOPPED)
    except (WxError, OSError) as error:
        sys.exit(f"error: {error}")
    if hosts.is_first():
        print(json.dumps(result))


if __name__ == "__main__":
    app(prog_name="python -m wx_training")
