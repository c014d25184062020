"""How an asset, job or sensor refers to its dataset, and what it holds while it runs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.outline import DatasetOutline, ProjectOutline
from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import identifier
from wx_catalog.errors import WxError
from wx_catalog.storage.locks import locked

StepContext = dg.AssetExecutionContext | dg.OpExecutionContext

# Tags of a Dagster run, which the Runs list shows: the name of the training run, and a line on
# how far it is or how it ended.
RUN_TAG = "wx/run"
STATUS_TAG = "wx/status"
_LONGEST_STATUS = 300


@dataclass(frozen=True)
class DatasetRef:
    """One dataset of one `wx.yaml`. Each run and each sensor tick reads that file afresh."""

    config_path: Path
    dataset: str
    project_outline: ProjectOutline  # As of when the definitions were loaded.
    # For a caller in the same process, such as `wx build`: gets the value that a step ends with.
    on_result: Callable[[Any], None] = lambda _: None
    # For that caller too: the settings as it has them, which need not be in a file.
    loaded: LoadedProject | None = None

    @property
    def outline(self) -> DatasetOutline:
        """What shapes this dataset's definitions."""
        return self.project_outline.datasets[self.dataset]

    def load(self) -> LoadedProject:
        """Read `wx.yaml`, which must still have this dataset."""
        project = self.loaded or LoadedProject.load(self.config_path)
        project.dataset(self.dataset)
        return project

    def load_last_good(self, warn: Callable[[str], Any] = lambda _: None) -> LoadedProject:
        """Read `wx.yaml` for work on what is built, which a mistake in that file need not stop."""
        try:
            return self.load()
        except WxError as error:
            warn(f"{error}\nThis goes on with the settings from before that mistake.")
            return self.project_outline.as_project(self.config_path)

    def key(self, asset: str) -> dg.AssetKey:
        """The key of one of this dataset's assets."""
        return dg.AssetKey([self.dataset, asset])

    def name(self, action: str) -> str:
        """The name of one of this dataset's jobs, ops or sensors, such as `build_era5`."""
        return f"{action}_{identifier(self.dataset)}"

    def group(self, part: str = "") -> str:
        """The name of one of this dataset's groups of assets, such as `era5_training`."""
        return f"{identifier(self.dataset)}_{part}" if part else identifier(self.dataset)


def alive_lock(project: LoadedProject, run_id: str) -> Path:
    """The lock that a Dagster run holds while one of wx's steps is running in it."""
    return project.output / "dagster" / "alive" / f"{run_id}.lock"


def show_status(context: StepContext, status: str, run: str | None = None) -> None:
    """Put a line, and perhaps the name of a training run, beside this run in the Runs list."""
    tags = {STATUS_TAG: status.partition("\n")[0][:_LONGEST_STATUS]}
    if run is not None:
        tags[RUN_TAG] = run[:_LONGEST_STATUS]
    context.instance.add_run_tags(context.run.run_id, tags)


@contextmanager
def running_step(
    ref: DatasetRef, context: StepContext, *, builds: bool = False
) -> Iterator[LoadedProject]:
    """Give a step its project, and end it with a plain message after a mistake or a Terminate.

    Only a step that `builds` needs `wx.yaml` to be right. The lock that is held meanwhile tells a
    sensor that the run's process still lives.
    """
    try:
        project = ref.load() if builds else ref.load_last_good(context.log.warning)
        lock = alive_lock(project, context.run.run_id)
        with locked(lock):
            try:
                yield project
            finally:
                lock.unlink(missing_ok=True)
    except WxError as error:
        show_status(context, str(error).removeprefix(f"{ref.config_path.parent}/"))
        # Dagster records the errors behind this one, which may quote a secret of wx.yaml.
        error.__cause__ = error.__context__ = None
        raise dg.Failure(str(error), allow_retries=False) from None
    except dg.DagsterExecutionInterruptedError:
        run = context.instance.get_run_by_id(context.run.run_id)
        if run is None or run.status != dg.DagsterRunStatus.CANCELING:
            raise
        # Dagster shows the stack of whatever ends a run. This process ends with its run.
        sys.tracebacklimit = 0
        message = "Stopped on request. Finished work is kept: launch it again to go on."
        raise dg.DagsterExecutionInterruptedError(message) from None
