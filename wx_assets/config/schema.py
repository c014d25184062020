"""The keys of `wx.yaml`, from `ProjectConfig` for the whole file to `DatasetConfig` for a dataset.

The larger groups of keys have modules of their own. Each class describes its keys under
`Attributes`, from which `make docs` writes docs/reference/settings.md.

A new setting needs a default that means the behaviour without it. It then changes no version
until a user sets it: see `Settings.non_defaults`.
"""

import re
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, PositiveInt, field_validator, model_validator

from wx_assets.config.dates import Dates, Duration
from wx_assets.config.events import Events
from wx_assets.config.selection import Selection
from wx_assets.config.sources import Sources
from wx_assets.config.splits import Splits
from wx_assets.config.stats import StatsConfig
from wx_catalog.settings.base import Settings
from wx_catalog.settings.places import check_places
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.address import public_settings
from wx_catalog.storage.url import is_url

BUILT_ELSEWHERE = "built-elsewhere"  # The `source` of a dataset whose own settings are not known.


class ExecutorConfig(Settings):
    """The setting `executor`: where and how widely a build runs. None of it changes a result.

    Attributes:
        dask: The address of a Dask scheduler to build on. By default the build runs on this
            machine.
        workers: The most tasks that run at once. By default about the number of cores.
        memory: The most memory for values that are being worked on, such as `8GB`. By default a
            quarter of what the machine or the job has.
    """

    dask: str | None = Field(default=None, min_length=1, repr=False)  # It may hold a secret.
    workers: PositiveInt | None = None
    memory: ByteSize | None = Field(default=None, gt=0)


class AutomationConfig(Settings):
    """The setting `automation`: what Dagster's sensors and schedules start by themselves.

    Attributes:
        watch: Whether `wx ui` builds the dataset again when its files or settings change.
        poll_seconds: How often it looks at the files.
        settle_seconds: How long changed files must stay the same before a build starts.
        rehash: A cron schedule, in UTC, on which every file is hashed again. By default never.
        retrain: Whether new training data starts a training run.
    """

    watch: bool = True
    poll_seconds: PositiveInt = 10
    settle_seconds: float = Field(default=20, ge=0)
    rehash: str | None = None
    retrain: bool = False

    @field_validator("rehash")
    @classmethod
    def _check_cron(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        import dagster as dg

        try:
            dg.ScheduleDefinition(job_name="any", cron_schedule=cron)
        except dg.DagsterInvalidDefinitionError:
            raise ValueError(f"{cron!r} is not a cron schedule, such as '0 3 * * 0'") from None
        return cron


class AuditConfig(Settings):
    """The setting `audit`: what to do with times whose values look wrong.

    Attributes:
        suspect: What a suspect field leads to: `warn` keeps its time step, `exclude` leaves that
            step out, and `fail` stops the build.
        exclude: Dates and ranges of dates that are never used.
        accept: Dates and ranges of dates whose suspect fields are in fact right.
    """

    suspect: Literal["warn", "exclude", "fail"] = "warn"
    exclude: Dates = []
    accept: Dates = []


class DatasetConfig(Selection):
    """All settings of one dataset. Those that choose its channels, times and grid are inherited.

    Attributes:
        source: Where the files are: a folder, file, pattern or URL, a mapping with `path` and
            options, or a list of these.
        encoding: How values are stored: `float32`, `compact`, `lz4` or `int16`.
        fingerprint: How a changed file is recognized: by a hash of its `content`, or with `stat` by
            its size and times alone.
        splits: The dates of each split, or fractions to draw at random. By default the source's
            folders decide, or else the record is cut 80/10/10.
        embargo: A duration. Time steps that follow another split this closely are dropped.
        stats: How statistics are measured and channels are normalized.
        audit: What to do about fields that look wrong.
        events: Kinds of event, such as storms, each with a rule or a CSV file.
        executor: Overrules keys of the project's `executor` for this dataset.
        automation: What `wx ui` starts by itself.
        training: The settings of `wx train`.
    """

    source: Sources
    encoding: Literal["float32", "lz4", "compact", "int16"] = "float32"
    fingerprint: Literal["content", "stat"] = "content"
    splits: Splits | None = None
    embargo: Duration | None = None
    stats: StatsConfig = StatsConfig()
    audit: AuditConfig = AuditConfig()
    events: Events = {}
    executor: ExecutorConfig | None = None
    automation: AutomationConfig = AutomationConfig()
    training: TrainingSettings = TrainingSettings()

    def is_categorical(self, channel: str) -> bool:
        """Whether `stats.normalize` says that a channel's values are classes."""
        return self.stats.normalization(channel).method == "categorical"

    def selection_settings(self) -> dict[str, Any]:
        """As a `Selection`'s, with what `stats.normalize` says to `regrid` of classes."""
        settings = super().selection_settings()
        methods = {name: entry.method for name, entry in self.stats.normalize.items()}
        if self.regrid and "categorical" in methods.values():
            settings["normalize"] = methods
        return settings

    def data_settings(self) -> dict[str, Any]:
        """The settings that a build's result depends on, as its provenance records them.

        Those at their defaults are left out, at every depth, so that a record from before a
        setting existed still compares equal. Addresses are without their passwords and tokens.
        """
        not_about_data = {"training", "executor", "automation"}
        settings = self.model_dump(mode="json", exclude=not_about_data, exclude_defaults=True)
        public: dict[str, Any] = public_settings(settings)
        return public


class Overrides(Settings):
    """The settings of a dataset that a sweep may replace."""

    splits: Splits | None = None
    stats: StatsConfig = StatsConfig()


def identifier(dataset: str) -> str:
    """A dataset's name as Dagster's groups and jobs must spell it."""
    return dataset.replace("-", "_")


class ProjectConfig(Settings):
    """The top level of `wx.yaml`.

    Attributes:
        catalog: The folder for all that wx writes. Or the address of a catalog to train from.
        output: A folder for runs, models and Dagster's history, so that the catalog can be
            read-only. By default they go into the catalog.
        cache: If `catalog` is an address, a local folder that keeps what is fetched.
        cache_limit: The most that `cache` may hold, such as `500GB`.
        executor: The workers and the memory that a build may use.
        datasets: Each dataset's settings, under a name of letters, digits, `_` and `-`.
    """

    catalog: str = Field(default="catalog", min_length=1, repr=False)  # May hold a secret.
    output: str | None = Field(default=None, min_length=1)
    cache: str | None = Field(default=None, min_length=1)
    cache_limit: ByteSize | None = Field(default=None, gt=0)
    executor: ExecutorConfig = ExecutorConfig()
    datasets: dict[str, DatasetConfig] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _need_no_source_if_remote(cls, settings: Any) -> Any:
        if not isinstance(settings, dict) or not is_url(settings.get("catalog")):
            return settings
        datasets = settings.get("datasets")
        if not isinstance(datasets, dict):
            return settings
        completed = dict(datasets)
        for name, dataset in datasets.items():
            if dataset is None or isinstance(dataset, dict):
                completed[name] = {"source": BUILT_ELSEWHERE, **(dataset or {})}
        return settings | {"datasets": completed}

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        check_places(self.catalog, self.output, self.cache, self.cache_limit)
        return self

    @field_validator("output", "cache")
    @classmethod
    def _check_local(cls, folder: str | None) -> str | None:
        if is_url(folder):
            raise ValueError("must be a folder. Copy a run to object storage with `wx push --run`")
        return folder

    @field_validator("datasets")
    @classmethod
    def _check_names(cls, datasets: dict[str, DatasetConfig]) -> dict[str, DatasetConfig]:
        """Names must stay apart in Dagster, and on a file system that ignores case."""
        seen: dict[str, str] = {}
        for name in datasets:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
                raise ValueError(
                    f"{name!r} cannot name a dataset. Use at most 64 letters, digits, '_' and '-', "
                    "starting with a letter or a digit"
                )
            spelling = identifier(name).lower()
            if spelling in seen:
                raise ValueError(f"{seen[spelling]!r} and {name!r} are too alike. Rename one")
            seen[spelling] = name
        return datasets
