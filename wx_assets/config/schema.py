"""Every key of `wx.yaml`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator

from wx_assets.config.splits import Splits
from wx_training.settings import Settings
from wx_training.train.settings import TrainingSettings


class ReadOptions(Settings):
    """What a yearly HDF5 file may lack. Each option overrules the file and its `data.json`."""

    channel_names: list[str] | None = None
    h5_path: str | None = None
    step_hours: float | None = Field(default=None, ge=1 / 3600)
    short_leap_year: Literal["no_feb_29", "no_dec_31"] | None = None
    lat: list[float] | None = None
    lon: list[float] | None = None


class SourceConfig(ReadOptions):
    path: str = Field(min_length=1)

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**self.model_dump(exclude={"path"}))


class StatsConfig(Settings):
    weighting: Literal["area", "none"] = "area"
    strides: Annotated[list[PositiveInt], AfterValidator(lambda s: sorted(set(s)))] = [1]


def _as_sources(given: Any) -> list[Any]:
    entries = given if isinstance(given, list) else [given]
    if not all(isinstance(entry, str | int | dict) for entry in entries):
        raise ValueError("expected a folder, a file, a glob, a mapping with `path`, or a list")
    return [entry if isinstance(entry, dict) else {"path": str(entry)} for entry in entries]


def _as_channels(given: Any) -> Any:
    channels = given if isinstance(given, list) else [given]
    if not all(type(channel) in (str, int) for channel in channels):
        raise ValueError(f"expected a list of channel names or indices, not {given!r}")
    return channels


class DatasetConfig(Settings):
    source: Annotated[list[SourceConfig], BeforeValidator(_as_sources), Field(min_length=1)]
    channels: Annotated[list[str | int], BeforeValidator(_as_channels)] | None = None
    encoding: Literal["float32", "int16"] = "float32"
    splits: Splits | None = None
    stats: StatsConfig = StatsConfig()
    training: TrainingSettings = TrainingSettings()

    def data_settings(self) -> dict[str, Any]:
        """All that a build depends on, besides the files."""
        return self.model_dump(mode="json", exclude={"training"}, exclude_defaults=True)


def identifier(dataset: str) -> str:
    """A dataset's name as Dagster's groups and jobs must spell it."""
    return dataset.replace("-", "_")


class ProjectConfig(Settings):
    catalog: str = Field(default="catalog", min_length=1)
    datasets: dict[str, DatasetConfig] = Field(min_length=1)

    @field_validator("datasets")
    @classmethod
    def _check_names(cls, datasets: dict[str, DatasetConfig]) -> dict[str, DatasetConfig]:
        seen: dict[str, str] = {}
        for name in datasets:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
                raise ValueError(
                    f"{name!r} cannot name a dataset. Use at most 64 letters, digits, '_' and '-', "
                    "starting with a letter or a digit"
                )
            if (twin := seen.setdefault(identifier(name).lower(), name)) != name:
                raise ValueError(f"{twin!r} and {name!r} are too alike. Rename one")
        return datasets
