"""The resource that the assets of one Dagster run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
from pydantic import Field

from wx_assets.config.project import Project
from wx_training.errors import WxError

if TYPE_CHECKING:
    from wx_assets.build.pipeline import Build

RESOURCE = "wx"


class BuildOptions(dg.Config):
    rehash: bool = Field(default=False, description="Read every source file again to hash it.")
    splits: str | None = Field(
        default=None,
        description="YAML in place of `splits` in wx.yaml. The result does not become the latest.",
    )
    stats: str | None = Field(
        default=None,
        description="YAML for keys of `stats` in wx.yaml. The result does not become the latest.",
    )


class Builds:
    """Reads `wx.yaml` once in a run, and keeps each dataset's finished stages for the next asset.

    An asset that runs alone, or in a process of its own, redoes the stages before it from the
    catalog's caches, so it is never built on an outdated input.
    """

    def __init__(self, config_path: Path, options: BuildOptions) -> None:
        self._config_path, self._options = config_path, options
        self._builds: dict[str, Build] = {}

    @cached_property
    def project(self) -> Project:
        return Project.load(self._config_path)

    def of(self, dataset: str) -> "Build":
        from wx_assets.build.pipeline import Build  # Slow, and the UI's own process never builds.

        if dataset not in self._builds:
            overrides = self._options.model_dump(include={"splits", "stats"}, exclude_none=True)
            config = self.project.overridden(dataset, overrides) if overrides else None
            rehash = self._options.rehash
            self._builds[dataset] = Build(self.project, dataset, rehash=rehash, config=config)
        return self._builds[dataset]


def builds_resource(config_path: Path) -> dg.ResourceDefinition:
    return dg.ResourceDefinition(
        lambda context: Builds(config_path, BuildOptions(**context.resource_config)),
        config_schema=BuildOptions.to_config_schema(),
    )


@contextmanager
def as_failure() -> Iterator[None]:
    """Show a user's mistake as its message."""
    try:
        yield
    except WxError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
