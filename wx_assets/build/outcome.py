"""What one stage of a build gave, and what it cost."""

from dataclasses import dataclass, field

from wx_training.artifacts.manifest import Artifact

DATA_ASSETS = ("file_fingerprints", "zarr_store", "event_index", "normalization_stats", "dataset")


@dataclass(frozen=True)
class Outcome:
    artifact: Artifact
    reused: bool
    source_bytes_read: int = 0
    pool_bytes_written: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def bytes_written(self) -> int:
        """New shards, and the artifact's own files. Links to the pool cost nothing."""
        if self.reused:
            return self.pool_bytes_written
        own = (path.lstat() for path in self.artifact.path.rglob("*") if not path.is_dir())
        return self.pool_bytes_written + sum(file.st_size for file in own if file.st_nlink == 1)
