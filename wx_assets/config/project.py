"""A loaded `wx.yaml`, and the places that it names."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

from wx_assets.config.schema import DatasetConfig, ExecutorConfig, Overrides, ProjectConfig
from wx_assets.config.stats import StatsConfig
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.errors import WxError, listing, suggestion
from wx_catalog.settings.yaml_file import load_document, parse_document

DEMO_FOLDER = Path("wx-demo")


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
                f"{path}: no such file. Name another with --config or WX_CONFIG, write one with "
                "`wx init FOLDER`, or try `wx demo`."
            )
        return cls(path, load_document(path, ProjectConfig))

    @property
    def root(self) -> Path:
        """Where relative paths start."""
        return self.path.parent

    @property
    def catalog(self) -> Path:
        return self.place(self.config.catalog).resolve()

    @property
    def output(self) -> Path:
        """Where runs, models, scores and Dagster's history go."""
        return self.place(self.config.output or self.config.catalog).resolve()

    def place(self, path: str) -> Path:
        return self.root / Path(path).expanduser()

    def dataset(self, name: str) -> DatasetConfig:
        known = self.config.datasets
        if name not in known:
            raise WxError(f"{self.path}: has no dataset {name!r}. {suggestion(name, known)}")
        return known[name]

    def folder(self, name: str) -> DatasetFolder:
        return DatasetFolder(self.catalog, name, self.output)

    def executor(self, config: DatasetConfig) -> ExecutorConfig:
        """The project's `executor`, with the keys that a dataset sets in place of its own."""
        if config.executor is None:
            return self.config.executor
        return self.config.executor.model_copy(update=config.executor.model_dump(exclude_none=True))

    def versions_in_use(self, name: str) -> list[tuple[str, str]]:
        """Each version or tag of a dataset that wx.yaml refers to, with what it is used for."""
        in_use = []
        for other, config in self.config.datasets.items():
            if config.stats.version and (config.stats.dataset or other) == name:
                in_use.append((config.stats.version, f"statistics of {other}"))
        return in_use

    def overridden(self, name: str, overrides: dict[str, str]) -> DatasetConfig:
        """For a sweep: YAML that replaces `splits`, or some keys of `stats`."""
        config = self.dataset(name)
        for key, text in overrides.items():
            indented = textwrap.indent(text, " ").lstrip()
            content = f"{key}: {indented}" if indented[:1] in "{[" else f"{key}:\n {indented}"
            value = getattr(parse_document(content, f"--{key}", Overrides), key)
            if key == "stats":
                merged = config.stats.model_dump() | value.model_dump(exclude_unset=True)
                value = parse_document(json.dumps(merged), "--stats", StatsConfig)
            config = config.model_copy(update={key: value})
        return config

    def names(self, chosen: str | None) -> list[str]:
        """The chosen dataset, or all."""
        if chosen is not None:
            self.dataset(chosen)
        return list(self.config.datasets) if chosen is None else [chosen]

    def only(self, chosen: str | None, version: str | None = None) -> str:
        """The chosen dataset, else the only one, or the only one that has `version`."""
        names = self.names(chosen)
        holders = [name for name in names if version and self._holds(name, version)]
        if len(holders) != 1 and len(names) != 1:
            raise WxError(f"{self.path}: has several datasets. Name one of {listing(names)}.")
        return (holders or names)[0]

    def _holds(self, name: str, version: str) -> bool:
        try:
            return bool(self.folder(name).resolve(version))
        except WxError:
            return False
