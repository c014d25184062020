"""What one stage of a build gave, and what it cost."""

from dataclasses import dataclass, field

from wx_catalog.artifacts.manifest import Artifact


@dataclass(frozen=True)
class StageResult:
    artifact: Artifact
    reused: bool
    source_bytes_read: int = 0
    pool_bytes_written: int = 0
    store_bytes_read: int = 0
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def bytes_written(self) -> int:
        """New shards, and the artifact's own files. Links to the pool cost nothing."""
        own = () if self.reused else self.artifact.inventory.own.values()
        return self.pool_bytes_written + sum(size for size, _ in own)
