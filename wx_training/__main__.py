"""`python -m wx_training`: train a run without Dagster, for example in a Slurm job."""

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
from wx_training.train.monitor import TrainingMonitor

EXIT_STOPPED = 143  # As if SIGTERM had ended it, so that a job script can tell this from a failure.


class _DatasetKeys(BaseModel):
    """The keys of a dataset in wx.yaml that training needs. All others are ignored."""

    training: TrainingSettings = TrainingSettings()


class _ProjectKeys(BaseModel):
    """The top-level keys of wx.yaml that training needs. All others are ignored."""

    catalog: str = "catalog"
    output: str | None = None
    datasets: dict[str, _DatasetKeys]


ConfigOption = Annotated[Path, typer.Option(envvar="WX_CONFIG", help="The wx.yaml.")]
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(epilog="Example: srun python -m wx_training era5 --run first")
def main(
    dataset: Annotated[str, typer.Argument(help="A built dataset.")],
    run: Annotated[str, typer.Option(help="The run's name. An existing run resumes.")],
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    version: Annotated[str | None, typer.Option(help="For a new run. Default: the latest.")] = None,
    config: ConfigOption = Path("wx.yaml"),
) -> None:
    """Train or resume a run, and print the result as JSON. SIGTERM saves it and exits with 143."""
    monitor = TrainingMonitor()
    monitor.stop_on_signals()
    # JAX takes seconds to import, so it comes after the signals are taken care of.
    from wx_training.train import hosts
    from wx_training.train.run import StoppedError, train

    try:
        project = _load_project(config, dataset)
        os.chdir(config.absolute().parent)
        settings = project.datasets[dataset].training
        if steps is not None:
            settings = settings.model_copy(update={"steps": steps})
        hosts.join()
        monitor.is_quiet = not hosts.is_first()
        folder = DatasetFolder.at(project.catalog, dataset, project.output)
        result = train(folder, run, settings, monitor, version)
    except StoppedError as error:
        monitor.say(str(error))
        sys.exit(EXIT_STOPPED)
    except (WxError, OSError) as error:
        sys.exit(f"error: {error}")
    if hosts.is_first():
        print(json.dumps(result))


def _load_project(config: Path, dataset: str) -> _ProjectKeys:
    project = load_document(config, _ProjectKeys)
    if dataset not in project.datasets:
        advice = suggestion(dataset, project.datasets)
        raise WxError(f"{config}: has no dataset {dataset!r}. {advice}")
    return project


if __name__ == "__main__":
    app(prog_name="python -m wx_training")
