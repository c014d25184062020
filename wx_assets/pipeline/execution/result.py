"""What one stage of a build gave, and what it cost."""

from dataclasses import dataclass, field

from wx_catalog.artifacts.manifest import Artifact


@dataclass(frozen=True)
class StageResult:
    """A stage's artifact, with the reading, writing and time that this build spent on it."""

    artifact: Artifact
    reused: bool  # The artifact was there already.
    source_bytes_read: int = 0
    pool_bytes_written: int = 0  # New shards and table segments.
    store_bytes_read: int = 0
    warnings: list[str] = field(default_factory=list)
    news: list[str] = field(default_factory=list)  # Those of the warnings that are given only once.
    seconds: float = 0.0

    def repeated(self) -> "StageResult":
        """What the stage would give if it were run again."""
        warnings = [warning for warning in self.warnings if warning not in self.news]
        return StageResult(self.artifact, reused=True, warnings=warnings)

    @property
    def bytes_written(self) -> int:
        """The bytes of new files in the pool and in the artifact. Links to the pool cost none."""
        if self.reused:
            return self.pool_bytes_written
        own_bytes = sum(size for size, _ in self.artifact.inventory.own.values())
        return self.pool_bytes_written + own_bytes
