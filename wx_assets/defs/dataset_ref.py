"""How an asset, job or sensor refers to its dataset, and what it holds while it runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import identifier
from wx_catalog.errors import WxError
from wx_catalog.storage.locks import locked


@dataclass(frozen=True)
class DatasetRef:
    """One dataset of one `wx.yaml`. Each run and each sensor tick reads that file afresh."""

    config_path: Path
    dataset: str
    # For a caller in the same process, such as `wx build`: gets the value that a step ends with.
    on_result: Callable[[Any], None] = lambda _: None
    # For that caller too: the settings as it has them, which need not be in a file.
    loaded: LoadedProject | None = None

    def load(self) -> LoadedProject:
        """Read `wx.yaml`, which must still have this dataset."""
        project = self.loaded or LoadedProject.load(self.config_path)
        project.dataset(self.dataset)
        return project

    def key(self, asset: str) -> dg.AssetKey:
        """The key of one of this dataset's assets."""
        return dg.AssetKey([self.dataset, asset])

    def name(self, action: str) -> str:
        """The name of one of this dataset's jobs, ops or sensors, such as `build_era5`."""
        return f"{action}_{identifier(self.dataset)}"

    def input_version_tags(self, **versions: str) -> dict[str, str]:
        """Tags that say which version of each upstream asset was really used.

        Without them, Dagster would assume the versions that it recorded last.
        """
        prefix = f"dagster/input_data_version/{self.dataset}"
        return {f"{prefix}/{asset}": version for asset, version in versions.items()}


def alive_lock(project: LoadedProject, run_id: str) -> Path:
    """The lock that a Dagster run holds while one of wx's steps is running in it."""
    return project.output / "dagster" / "alive" / f"{run_id}.lock"


@contextmanager
def running_step(ref: DatasetRef, run_id: str) -> Iterator[LoadedProject]:
    """Give a step its project, and show a user's mistake as a message without a stack trace.

    The lock that is held meanwhile tells a sensor that the run's process still lives.
    """
    try:
        project = ref.load()
        lock = alive_lock(project, run_id)
        with locked(lock):
            try:
                yield project
            finally:
                lock.unlink(missing_ok=True)
    except WxError as error:
        # Dagster records the errors behind this one, which may quote a secret of wx.yaml.
        error.__cause__ = error.__context__ = None
        raise dg.Failure(str(error), allow_retries=False) from None
