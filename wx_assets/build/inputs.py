"""A quick digest of all that a build reads, from file status alone, to tell when one is due."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from wx_assets.build.fingerprints import SourceFile, known_files
from wx_assets.build.outcome import DATA_ASSETS
from wx_assets.build.side_files import side_files
from wx_assets.build.stage import Stage
from wx_assets.catalog.cache import LASTING
from wx_training.artifacts.manifest import MANIFEST, digest

_KEY = "built from"


@dataclass(frozen=True)
class Inputs:
    source_files: str
    settings: str
    files: int
    bytes: int

    @classmethod
    def of(cls, stage: Stage, files: Sequence[SourceFile] | None = None) -> "Inputs":
        if files is None:
            files = known_files(stage)
        return cls(
            digest([[file.label, file.content.status, file.reading] for file in files]),
            digest([stage.config.data_settings(), side_files(stage)]),
            len(files),
            sum(file.size for file in files),
        )

    def mark_built(self, stage: Stage, artifacts: dict[str, str]) -> None:
        stage.cache.put_json(LASTING, _KEY, [asdict(self), artifacts])

    def is_built(self, stage: Stage) -> bool:
        """Whether the latest version came from exactly these, and is still there."""
        inputs, artifacts = stage.cache.get_json(LASTING, _KEY) or [None, None]
        latest = stage.folder.latest()
        if inputs != asdict(self) or not latest or latest["version"] != artifacts["dataset"]:
            return False
        return all((stage.folder.shelf(a) / artifacts[a] / MANIFEST).exists() for a in DATA_ASSETS)
