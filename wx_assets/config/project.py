"""A loaded `wx.yaml`, and the places that it names."""

from dataclasses import dataclass
from pathlib import Path

from wx_assets.config.document import load_document
from wx_assets.config.schema import DatasetConfig, ProjectConfig
from wx_training.artifacts.layout import DatasetFolder
from wx_training.errors import WxError, suggestion

DEMO_FOLDER = Path("wx-demo")
_SMALLEST = "datasets:\n  era5:\n    source: path/to/your/files"


@dataclass(frozen=True)
class Project:
    path: Path
    config: ProjectConfig

    @classmethod
    def load(cls, path: Path) -> "Project":
        path = path.expanduser().absolute()
        if path.is_dir():
            path /= "wx.yaml"
        if not path.exists():
            raise WxError(
                f"{path}: no such file. Name another with --config or WX_CONFIG, try `wx demo`, "
                f"or write one like this:\n\n{_SMALLEST}"
            )
        return cls(path, load_document(path, ProjectConfig))

    @property
    def root(self) -> Path:
        """Where relative paths start."""
        return self.path.parent

    @property
    def catalog(self) -> Path:
        return (self.root / Path(self.config.catalog).expanduser()).resolve()

    def dataset(self, name: str) -> DatasetConfig:
        known = self.config.datasets
        if name not in known:
            raise WxError(f"{self.path}: has no dataset {name!r}. {suggestion(name, known)}")
        return known[name]

    def folder(self, name: str) -> DatasetFolder:
        return DatasetFolder(self.catalog, name)
