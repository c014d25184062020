"""What every stage of a build works with."""

from dataclasses import dataclass

from wx_assets.build.workers import Workers
from wx_assets.catalog.cache import Cache
from wx_assets.config.project import Project
from wx_assets.config.schema import DatasetConfig
from wx_assets.sources.discover import find_files
from wx_assets.sources.found import FoundFile
from wx_training.artifacts.layout import DatasetFolder


@dataclass(frozen=True)
class Stage:
    project: Project
    folder: DatasetFolder
    config: DatasetConfig
    cache: Cache  # Its own, so that `gc` learns which entries this stage's artifact needs.
    workers: Workers

    @classmethod
    def of(
        cls, project: Project, name: str, config: DatasetConfig, *, dry: bool = False
    ) -> "Stage":
        folder, executor = project.folder(name), project.config.executor
        if config.executor:
            executor = executor.model_copy(update=config.executor.model_dump(exclude_none=True))
        if dry:
            executor = executor.model_copy(update={"dask": None})
        return cls(project, folder, config, Cache(folder, not dry), Workers(executor, folder.path))

    def find(self, *, only_describe: bool = False) -> list[FoundFile]:
        project, selection = self.project, None if only_describe else self.config
        own = {project.catalog, project.output}
        return find_files(self.config.source, selection, project.root, own)
