"""The resource that the assets of one Dagster run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from wx_assets.config.project import Project
from wx_training.errors import WxError

if TYPE_CHECKING:
    from wx_assets.build.pipeline import Build

RESOURCE = "wx"


class Builds:
    """Reads `wx.yaml` once in a run, and keeps each dataset's finished stages for the next asset.

    An asset that runs alone, or in a process of its own, redoes the stages before it from the
    catalog's caches, so it is never built on an outdated input.
    """

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        self._builds: dict[str, Build] = {}

    @cached_property
    def project(self) -> Project:
        return Project.load(self._config_path)

    def of(self, dataset: str) -> "Build":
        from wx_assets.build.pipeline import Build  # Slow, and the UI's own process never builds.

        if dataset not in self._builds:
            self._builds[dataset] = Build(self.project, dataset)
        return self._builds[dataset]


@contextmanager
def as_failure() -> Iterator[None]:
    """Show a user's mistake as its message."""
    try:
        yield
    except WxError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
