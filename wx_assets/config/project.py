"""A project: a loaded `wx.yaml`, with its datasets and the folders that it names."""

import json
import os
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wx_assets.config.schema import (
    BUILT_ELSEWHERE,
    DatasetConfig,
    ExecutorConfig,
    Overrides,
    ProjectConfig,
)
from wx_assets.config.sources import SourceConfig
from wx_assets.config.stats import StatsConfig
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.remote_folder import open_folder
from wx_catalog.errors import WxError, listing, suggestion
from wx_catalog.settings.yaml_file import load_document, parse_document
from wx_catalog.storage.url import is_url

DEMO_FOLDER = Path("wx-demo")
_MAPPING = "The project"  # What messages call settings that are in no file.


@dataclass(frozen=True)
class LoadedProject:
    """The settings of a `wx.yaml`, and the path of that file."""

    path: Path
    config: ProjectConfig
    in_file: bool = True  # If not, the settings came from Python, and `path` only gives the root.

    @classmethod
    def load(cls, path: Path) -> "LoadedProject":
        """Read a file of settings, or the `wx.yaml` in a folder."""
        path = settings_file(path)
        if not path.exists():
            raise WxError(
                f"{path}: no such file. Name another with --config or WX_CONFIG, write one with "
                "`wx init FOLDER`, or try `wx demo`."
            )
        return cls(path, load_document(path, ProjectConfig))

    @classmethod
    def from_mapping(cls, settings: Mapping[str, Any], root: Path) -> "LoadedProject":
        """Take settings as if they stood in a `wx.yaml` in the folder `root`."""
        root = root.expanduser().absolute()
        if not root.is_dir():
            raise WxError(f"{root}: no such folder. `root` is where relative paths start.")
        try:
            config = parse_document(as_yaml(settings), _MAPPING, ProjectConfig)
        except WxError as error:
            raise WxError(re.sub(rf"(?<={_MAPPING}), line \d+", "", str(error))) from None
        return cls(root / "wx.yaml", config, in_file=False)

    def afresh(self) -> "LoadedProject":
        """The project as its file has it now."""
        return self.load(self.path) if self.in_file else self

    @property
    def origin(self) -> str:
        """Where the settings are from, for messages."""
        return str(self.path) if self.in_file else _MAPPING

    @property
    def root(self) -> Path:
        """The folder of `wx.yaml`, where its relative paths start."""
        return self.path.parent

    @property
    def is_remote(self) -> bool:
        """Whether the catalog is in a bucket or on a web server, where it is only read."""
        return is_url(self.config.catalog)

    @property
    def cache(self) -> Path | None:
        """The folder that keeps what is fetched from a remote catalog, if there is one."""
        return self.resolve_path(self.config.cache) if self.config.cache else None

    @property
    def catalog(self) -> Path:
        """The folder that holds the built datasets. A remote catalog is refused."""
        if self.is_remote:
            raise WxError(
                f"{self.origin}: `catalog` is remote, and is only read. For this, set it to a "
                "folder, and fill that with `wx build` or `wx pull`."
            )
        return self.resolve_path(self.config.catalog).resolve()

    @property
    def output(self) -> Path:
        """The folder for runs, models, scores and Dagster's history. By default, the catalog."""
        return self.resolve_path(self.config.output or self.config.catalog).resolve()

    def resolve_path(self, path: str) -> Path:
        """The absolute form of a path that is written in `wx.yaml`."""
        return self.root / Path(path).expanduser()

    def dataset(self, name: str) -> DatasetConfig:
        """The settings of a dataset. An unknown name is refused with a suggestion."""
        datasets = self.config.datasets
        if name not in datasets:
            raise WxError(f"{self.origin}: has no dataset {name!r}. {suggestion(name, datasets)}")
        return datasets[name]

    def folder(self, name: str) -> DatasetFolder:
        """A dataset's folder in the catalog, whether or not it has been built."""
        if self.is_remote:
            limit = self.config.cache_limit
            return open_folder(
                self.config.catalog, name, self.output, cache=self.cache, cache_limit=limit
            )
        return DatasetFolder(self.catalog, name, self.output)

    def has_only_name_of(self, name: str) -> bool:
        """Whether the settings say nothing of how a dataset was built elsewhere."""
        if self.dataset(name).data_settings().keys() != {"source"}:
            return False
        return [source.path for source in self.dataset(name).source] == [BUILT_ELSEWHERE]

    def executor(self, config: DatasetConfig) -> ExecutorConfig:
        """The project's `executor`, with the keys that a dataset sets in place of its own."""
        if config.executor is None:
            return self.config.executor
        return self.config.executor.model_copy(update=config.executor.non_defaults())

    def versions_in_use(self, name: str) -> list[tuple[str, str]]:
        """Each version or tag of a dataset that wx.yaml refers to, with what it is used for."""
        in_use = []
        for other, config in self.config.datasets.items():
            if config.stats.version and (config.stats.dataset or other) == name:
                in_use.append((config.stats.version, f"statistics of {other}"))
            for source in config.source:
                if self._names_dataset(source, name) and self._has_version(name, source.version):
                    in_use.append((source.version or "latest", f"source of {other}"))
        return in_use

    def source_datasets(self, name: str) -> list[str]:
        """The datasets of this project that one of them has among its sources, built or not."""
        sources = [] if self.is_remote else self.dataset(name).source
        return [
            other
            for other in self.config.datasets
            if any(self._names_dataset(source, other) for source in sources)
        ]

    def former_datasets(self) -> list[str]:
        """The datasets that are built in the catalog, and that wx.yaml does not list."""
        built = {path.parents[1].name for path in self.catalog.glob("datasets/*/dataset/[!.]*")}
        return sorted(built - self.config.datasets.keys())

    def overridden(self, name: str, overrides: dict[str, str]) -> DatasetConfig:
        """A dataset's settings as a sweep changes them.

        `overrides` holds YAML text for "splits", which replaces that setting, and for "stats",
        which replaces only the keys that it names.
        """
        config = self.dataset(name)
        for key, text in overrides.items():
            value = getattr(_parse_override(key, text), key)
            if key == "stats":
                merged = config.stats.model_dump() | value.model_dump(exclude_unset=True)
                value = parse_document(json.dumps(merged), "--stats", StatsConfig)
            config = config.model_copy(update={key: value})
        return config

    def names(self, chosen: str | None) -> list[str]:
        """The datasets that a command works on: the chosen one, or else all."""
        if chosen is None:
            return list(self.config.datasets)
        self.dataset(chosen)  # Only to refuse an unknown name.
        return [chosen]

    def single_dataset(self, chosen: str | None, version: str | None = None) -> str:
        """The dataset that a command for one dataset works on.

        That is the chosen one, else the only one, else the only one that has `version`.
        """
        names = self.names(chosen)
        with_version = [name for name in names if version and self._has_version(name, version)]
        if len(with_version) == 1:
            return with_version[0]
        if len(names) == 1:
            return names[0]
        raise WxError(f"{self.origin}: has several datasets. Name one of {listing(names)}.")

    def _names_dataset(self, source: SourceConfig, name: str) -> bool:
        """Whether a source is a dataset of this catalog: its folder, or the catalog."""
        if is_url(source.path):
            return False
        path = self.resolve_path(source.path).resolve()
        if path == self.catalog:
            return source.dataset in (name, None)
        return path == self.folder(name).path.resolve()

    def _has_version(self, name: str, version: str | None) -> bool:
        try:
            return bool(self.folder(name).resolve(version))
        except WxError:
            return False


def settings_file(path: Path) -> Path:
    """The absolute path of a file of settings, or of the `wx.yaml` in a folder."""
    path = path.expanduser().absolute()
    return path / "wx.yaml" if path.is_dir() else path


def as_yaml(settings: Mapping[str, Any]) -> str:
    """Python's values as YAML on one line. They may hold paths, dates, ranges and NumPy's types."""
    return json.dumps(_plain(settings), ensure_ascii=False)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range) or np.ndim(value):
        return [_plain(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.datetime64) or hasattr(value, "timetuple"):
        return str(value).replace(" ", "T")
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return json.loads(str(value).lower()) if np.isfinite(value) else float(value.item())
    raise WxError(
        f"A {type(value).__name__} cannot be a setting. Use text, numbers, lists and mappings, as "
        "in wx.yaml. Code of your own goes in a module, named as 'module:name'."
    )


def _parse_override(key: str, text: str) -> Overrides:
    """Read the YAML of one flag, either in brackets on one line or as lines of `key: value`."""
    indented = textwrap.indent(text, " ").lstrip()
    is_inline = not indented or indented.startswith(("{", "["))
    document = f"{key}: {indented}" if is_inline else f"{key}:\n {indented}"
    return parse_document(document, f"--{key}", Overrides)
