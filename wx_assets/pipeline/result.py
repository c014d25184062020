"""What a build gives: each stage's result, and what the later stages and the UI need of it."""

from dataclasses import dataclass, replace
from typing import Any

from wx_assets.config.schema import DatasetConfig
from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.outcome import Audit
from wx_assets.pipeline.execution.result import StageResult
from wx_assets.pipeline.inputs import InputDigests
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.store import Store


@dataclass(frozen=True)
class AuditedStore:
    """A finished store, with the files that gave its frames and the faults found in its values."""

    store: Store
    origins: Origins
    audit: Audit


@dataclass(frozen=True)
class BuildResult:
    """All that a build has made so far."""

    folder: DatasetFolder
    config: DatasetConfig
    latest_before: dict[str, Any] | None  # The dataset's latest version when the build began.
    inputs: InputDigests  # As they were when the files were fingerprinted.
    surroundings: str  # See `surroundings_of`.
    stages: dict[str, StageResult]  # By the name of the asset, in the order of `DATA_ASSETS`.
    audited: AuditedStore | None = None  # From the stage `zarr_store` on.

    @property
    def version(self) -> str:
        """The dataset version of a build that has ended."""
        return self.stages["dataset"].artifact.version

    @property
    def versions(self) -> dict[str, str]:
        """The version of each input, and of each artifact so far."""
        artifacts = {asset: stage.artifact.version for asset, stage in self.stages.items()}
        return self.inputs.versions_with(artifacts)

    def repeated(self) -> "BuildResult":
        """What the build would give if it were run again."""
        stages = {asset: stage.repeated() for asset, stage in self.stages.items()}
        return replace(self, stages=stages)

    def summary(self) -> dict[str, Any]:
        """What `wx build --json` prints of a build that has ended."""
        stages = self.stages.values()
        artifacts = {}
        for asset, stage in self.stages.items():
            artifacts[asset] = {"version": stage.artifact.version, "reused": stage.reused}
        return {
            "version": self.version,
            "artifacts": artifacts,
            "source_bytes_read": sum(stage.source_bytes_read for stage in stages),
            "store_bytes_read": sum(stage.store_bytes_read for stage in stages),
            "bytes_written": sum(stage.bytes_written for stage in stages),
            "warnings": [warning for stage in stages for warning in stage.warnings],
        }
