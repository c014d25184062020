"""The part of `wx.yaml` that shapes Dagster's definitions, and a copy of it that outlives mistakes.

While `wx.yaml` cannot be read, the copy keeps the assets in the UI and the last version trainable.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import BUILT_ELSEWHERE, AutomationConfig, ProjectConfig
from wx_catalog.errors import WxError
from wx_catalog.hashing import digest
from wx_catalog.settings.base import Settings
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.address import public_settings
from wx_catalog.storage.atomic import write_json


class DatasetOutline(Settings):
    """What the definitions of one dataset depend on."""

    automation: AutomationConfig
    training: TrainingSettings
    fails_if_suspect: bool
    parents: list[str]  # The datasets of this project that are among its sources.


class ProjectOutline(Settings):
    """What all definitions depend on. They must be loaded again when this changes."""

    places: dict[str, Any]  # The settings that say where the catalog and the runs are.
    datasets: dict[str, DatasetOutline]

    @classmethod
    def of(cls, project: LoadedProject) -> Self:
        """The outline of a project's settings, without any password or token."""
        parents = _parents_without_cycles(project)
        datasets = {}
        for name, config in project.config.datasets.items():
            datasets[name] = DatasetOutline(
                automation=config.automation,
                training=config.training,
                fails_if_suspect=config.audit.suspect == "fail",
                parents=parents[name],
            )
        places = project.config.model_dump(include={"catalog", "output", "cache", "cache_limit"})
        return cls(places=public_settings(places), datasets=datasets)

    def as_project(self, path: Path) -> LoadedProject:
        """A project that can open what is built and train on it, but cannot build."""
        datasets = {
            name: {"source": BUILT_ELSEWHERE, "training": dataset.training}
            for name, dataset in self.datasets.items()
        }
        config = ProjectConfig.model_validate(self.places | {"datasets": datasets})
        return LoadedProject(path, config)


def load_outline(path: Path) -> ProjectOutline:
    """The outline of the `wx.yaml` at `path`, or if that has a mistake, its last good one.

    That is kept in the folder DAGSTER_HOME. Without it, the mistake is raised.
    """
    home = os.environ.get("DAGSTER_HOME")
    if not home:
        return ProjectOutline.of(LoadedProject.load(path))
    copy = Path(home) / "outlines" / f"{digest(str(path))}.json"
    last_good = None
    with suppress(OSError, ValueError):
        last_good = ProjectOutline.model_validate(json.loads(copy.read_bytes()))
    try:
        outline = ProjectOutline.of(LoadedProject.load(path))
    except WxError:
        if last_good is None:
            raise
        return last_good
    if outline != last_good:
        with suppress(OSError):  # A deployment's DAGSTER_HOME may be read-only.
            write_json(copy, outline.model_dump(mode="json", exclude_defaults=True))
    return outline


def _parents_without_cycles(project: LoadedProject) -> dict[str, list[str]]:
    """A dataset may read an old version of itself or of its own child. Dagster allows no ring."""
    parents: dict[str, list[str]] = {name: [] for name in project.config.datasets}

    def descends_from(name: str, ancestor: str) -> bool:
        return name == ancestor or any(descends_from(each, ancestor) for each in parents[name])

    for name in parents:
        for parent in project.source_datasets(name):
            if not descends_from(parent, name):
                parents[name].append(parent)
    return parents
