"""What every stage of a build works with, whatever it makes."""

from dataclasses import dataclass

from wx_assets.config.schema import ExecutorConfig
from wx_assets.pipeline.execution.workers import Workers
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.reuse.cache import Cache


@dataclass(frozen=True)
class BuildContext:
    """Where a stage publishes its artifact, its cache, and the workers that run its tasks.

    Settings are not part of it: each stage takes those that it needs as arguments. Each stage
    gets a context of its own, so that `gc` learns which cache entries its artifact needs.
    """

    folder: DatasetFolder
    cache: Cache
    workers: Workers

    @classmethod
    def for_building(cls, folder: DatasetFolder, executor: ExecutorConfig) -> "BuildContext":
        """The context of a stage that writes to the catalog."""
        return cls(folder, Cache(folder), Workers(executor, folder.path))

    @classmethod
    def for_inspecting(cls, folder: DatasetFolder, executor: ExecutorConfig) -> "BuildContext":
        """A context that writes nothing and uses no cluster, as for `wx status` and `wx init`."""
        on_this_machine = executor.model_copy(update={"dask": None})
        return cls(folder, Cache(folder, writable=False), Workers(on_this_machine, folder.path))
