"""`python -m wx_training`: the trainer without Dagster, as a scheduler's job runs it."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel

from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.errors import WxError, suggestion
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import load_document
from wx_training.train.listener import TrainingMonitor

STOPPED = 143  # As if SIGTERM had ended it, so that a job script can tell this from a failure.


class _Dataset(BaseModel):
    training: TrainingSettings = TrainingSettings()


class _Project(BaseModel):
    """The keys of wx.yaml that training needs."""

    catalog: str = "catalog"
    output: str | None = None
    datasets: dict[str, _Dataset]


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(epilog="Example: srun python -m wx_training era5 --run first")
def main(
    dataset: Annotated[str, typer.Argument(help="A built dataset.")],
    run: Annotated[str, typer.Option(help="The run's name. An existing run resumes.")],
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    version: Annotated[str | None, typer.Option(help="For a new run. Default: the latest.")] = None,
    config: Annotated[Path, typer.Option(envvar="WX_CONFIG", help="The wx.yaml.")] = Path(
        "wx.yaml"
    ),
) -> None:
    """Train or resume a run, and print the result as JSON. SIGTERM saves it and exits with 143."""
    listener = TrainingMonitor()
    listener.stop_on_signals()
    from wx_training.train import hosts
    from wx_training.train.run import StoppedError, train

    try:
        project = load_document(config, _Project)
        if dataset not in project.datasets:
            raise WxError(
                f"{config}: has no dataset {dataset!r}. {suggestion(dataset, project.datasets)}"
            )
        os.chdir(config.absolute().parent)
        settings = project.datasets[dataset].training
        settings = settings.model_copy(update={"steps": steps or settings.steps})
        hosts.join()
        listener.is_quiet = not hosts.is_first()
        folder = DatasetFolder.at(project.catalog, dataset, project.output)
        result = train(folder, run, settings, listener, version)
    except StoppedError as error:
        listener.say(str(error))
        sys.exit(STOPPED)
    except (WxError, OSError) as error:
        sys.exit(f"error: {error}")
    if hosts.is_first():
        print(json.dumps(result))


if __name__ == "__main__":
    app(prog_name="python -m wx_training")
