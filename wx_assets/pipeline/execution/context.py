"""What every stage of a build works with, whatever it makes."""

from dataclasses import dataclass, replace

from wx_assets.config.schema import ExecutorConfig
from wx_assets.pipeline.execution.workers import Workers
from wx_assets.sources.remote.downloads import Downloads
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.reuse.cache import Cache
from wx_catalog.storage.atomic import TEMPORARY_PREFIX

_DOWNLOADS = f"{TEMPORARY_PREFIX}downloads"  # With this prefix, `gc` removes it after a kill.
_LEAST_RECENT_BYTES = 2 << 30


@dataclass(frozen=True)
class BuildContext:
    """Where a stage publishes its artifact, its cache, and the workers that run its tasks.

    Settings are not part of it: each stage takes those that it needs as arguments. Each stage
    gets a context of its own, so that `gc` learns which cache entries its artifact needs.
    """

    folder: DatasetFolder
    cache: Cache
    workers: Workers
    downloads: Downloads | None = None  # For the stages that read source files.

    @classmethod
    def for_building(cls, folder: DatasetFolder, executor: ExecutorConfig) -> "BuildContext":
        """The context of a stage that writes to the catalog."""
        return cls(folder, Cache(folder), Workers(executor, folder.path))

    @classmethod
    def for_inspecting(cls, folder: DatasetFolder, executor: ExecutorConfig) -> "BuildContext":
        """A context that writes nothing and uses no cluster, as for `wx status` and `wx init`."""
        on_this_machine = executor.model_copy(update={"dask": None})
        return cls(folder, Cache(folder, writable=False), Workers(on_this_machine, folder.path))

    def with_new_downloads(self) -> "BuildContext":
        """A copy with an empty folder for fetched bytes. The dataset's lock must be held."""
        recent_bytes = max(self.workers.budget, _LEAST_RECENT_BYTES)
        return replace(self, downloads=Downloads.begin(self.folder.path / _DOWNLOADS, recent_bytes))

    def take_bytes_fetched(self) -> int:
        """What the workers have fetched from remote source files since this was last asked."""
        return self.downloads.take_count() if self.downloads else 0
