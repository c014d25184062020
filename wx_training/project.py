"""Reading the part of wx.yaml that training needs, without the package that builds datasets."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from wx_catalog.errors import WxError, suggestion
from wx_catalog.settings.places import CatalogPlaces, check_places
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.settings.yaml_file import load_document

# All keys of the file and of a dataset. A test holds them to the schema in `wx_assets`.
PROJECT_KEYS = ("catalog", "output", "cache", "cache_limit", "executor", "datasets")
DATASET_KEYS = (
    "accumulate",
    "audit",
    "automation",
    "channels",
    "coarsen",
    "convert",
    "derive",
    "embargo",
    "encoding",
    "events",
    "executor",
    "fingerprint",
    "hold",
    "levels",
    "member",
    "period",
    "region",
    "regrid",
    "rename",
    "source",
    "splits",
    "static",
    "stats",
    "step",
    "training",
)


class _DatasetSection(BaseModel):
    model_config = ConfigDict(extra="allow")

    training: TrainingSettings = TrainingSettings()


class TrainingProject(CatalogPlaces):
    """The keys of wx.yaml that training needs. Of the others, only the names are checked."""

    datasets: dict[str, _DatasetSection]

    @field_validator("datasets", mode="before")
    @classmethod
    def _allow_names_alone(cls, datasets: Any) -> Any:
        if not isinstance(datasets, dict):
            return datasets
        return {name: {} if section is None else section for name, section in datasets.items()}

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        check_places(self.catalog, self.output, self.cache, self.cache_limit)
        return self

    @classmethod
    def load(cls, config: Path, dataset: str) -> "TrainingProject":
        """Read a wx.yaml, which must have this dataset."""
        project = load_document(config, cls)
        if dataset not in project.datasets:
            advice = suggestion(dataset, project.datasets)
            raise WxError(f"{config}: has no dataset {dataset!r}. {advice}")
        return project

    def unknown_key_warnings(self, dataset: str) -> list[str]:
        """A warning for each key, at the top or under this dataset, that wx does not know."""
        at_top = _unknown(self.model_extra, PROJECT_KEYS, "")
        extra = self.datasets[dataset].model_extra
        return at_top + _unknown(extra, DATASET_KEYS, f"datasets.{dataset}: ")


def _unknown(keys: Mapping[str, object] | None, known: Collection[str], place: str) -> list[str]:
    notes = []
    for key in keys or ():
        if key in known:
            continue
        advice = suggestion(key, known)
        if key in TrainingSettings.model_fields:
            advice = "Move it under the dataset's `training:`."
        elif key in DATASET_KEYS:
            advice = "Move it under the dataset."
        notes.append(f"{place}unknown key {key!r} is ignored. {advice}")
    return notes
