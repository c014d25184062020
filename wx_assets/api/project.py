"""`Project`: all that the `wx` command does, for a script or a notebook."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import NonNegativeFloat, PositiveInt

from wx_assets.api import catalog, transfer
from wx_assets.api.building import build_and_warn
from wx_assets.api.calls import fresh_modules, with_wx_errors
from wx_assets.api.exporting import export_files
from wx_assets.api.forecasts import write_forecast
from wx_assets.api.runs import build_if_needed_and_train, compare_runs, score_run_or_files
from wx_assets.config.project import LoadedProject, as_yaml
from wx_assets.pipeline.repair import verify
from wx_assets.pipeline.status import status
from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.overrides import as_assignments
from wx_catalog.transfer.copying import CopyOptions
from wx_catalog.upkeep.history import history

FilePath = str | os.PathLike[str]
Report = dict[str, Any]


class Project:
    """The datasets of one `wx.yaml`, to build, train on and look after.

    Each method does what the command of its name does, and returns what that prints with `--json`
    for one dataset, unless it says otherwise. `dataset` may be left out if there is only one.
    Builds and runs show in `wx ui`. A mistake raises `WxError`.

    Args:
        config: A `wx.yaml` or its folder, which is read again at each call. Or a mapping with the
            same keys.
        root: With a mapping, the folder at which its relative paths start. By default the
            working folder.
    """

    @with_wx_errors
    def __init__(
        self, config: FilePath | Mapping[str, Any] = "wx.yaml", *, root: FilePath | None = None
    ) -> None:
        if isinstance(config, Mapping):
            self._loaded = LoadedProject.from_mapping(config, Path(root or "."))
        elif root is None:
            self._loaded = LoadedProject.load(Path(config))
        else:
            raise WxError("`root` goes with a mapping. A file's paths start at its own folder.")

    def __repr__(self) -> str:
        return f"<wx project in {self._loaded.root}: {listing(self._loaded.config.datasets)}>"

    @property
    def datasets(self) -> tuple[str, ...]:
        """The names of the datasets."""
        return tuple(self._loaded.afresh().config.datasets)

    @contextmanager
    def _current(self) -> Iterator[LoadedProject]:
        """The project as its files are now."""
        self._loaded = self._loaded.afresh()
        with fresh_modules(self._loaded.root):
            yield self._loaded

    @with_wx_errors
    def build(
        self,
        dataset: str | None = None,
        *,
        rehash: bool = False,
        splits: Mapping[str, Any] | None = None,
        stats: Mapping[str, Any] | None = None,
        tag: str | None = None,
    ) -> Dataset:
        """Bring a dataset up to date with its files, redoing only what changed, and open it.

        It returns the `Dataset`. With a mapping for `splits` or `stats`, that is a further version
        with those settings, and the latest stays as it is.
        """
        with self._current() as project:
            name = project.single_dataset(dataset)
            result = build_and_warn(
                project,
                name,
                rehash=rehash,
                splits=None if splits is None else as_yaml(splits),
                stats=None if stats is None else as_yaml(stats),
                tag=tag,
            )
            return catalog.open_version(project, name, result["version"])

    @with_wx_errors
    def open(self, dataset: str | None = None, version: str | None = None) -> Dataset:
        """Open a version or a tag as a `Dataset`, without building. By default, the latest."""
        return catalog.open_version(self._loaded.afresh(), dataset, version)

    @with_wx_errors
    def train(
        self,
        dataset: str | None = None,
        *,
        run: str,
        steps: PositiveInt | None = None,
        version: str | None = None,
        fit: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> Report:
        """Train a model in a process of its own, up to the step `steps`. The same call resumes.

        `fit` fits a new run's schedule to its steps. `settings` take the place of those under
        `training:`, as with `--set`: for example {"ema": 0.99, "model_options.width": 64}.

        Returns:
            Among others, `step`, `loss`, `dataset_version` and the `path` of the weights.
        """
        assignments = as_assignments(settings or {})
        with self._current() as project:
            name = project.single_dataset(dataset)
            return build_if_needed_and_train(
                project, name, run, steps, version, fit=fit, assignments=assignments
            )

    @with_wx_errors
    def evaluate(
        self,
        dataset: str | None = None,
        *,
        run: str | None = None,
        forecasts: FilePath | Mapping[str, Any] | None = None,
        split: str | None = None,
        checkpoint: str | int = "last",
        lead_hours: float | None = None,
        start_hours: list[int] | None = None,
        version: str | None = None,
        members: PositiveInt | None = None,
        regions: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Score a run, or anyone's `forecasts`, beside persistence and climatology.

        `forecasts` is a path, or a mapping as under `source:`. `regions` are as in
        {"alps": {"lat": [44, 48], "lon": [5, 16]}}.

        Returns:
            A DataFrame with a row for each forecast, channel and lead, in physical units. Its
            `attrs` hold the rest of the result, such as the path of the `report`.
        """
        from wx_training.evaluate.regions import regions_as_text
        from wx_training.using import as_table

        options = {
            "split": split,
            "checkpoint": str(checkpoint),
            "lead_hours": lead_hours,
            "start_hours": start_hours,
            "version": version,
            "members": members,
            "regions": regions_as_text(regions or {}),
        }
        with self._current() as project:
            name = project.single_dataset(dataset)
            return as_table(score_run_or_files(project, name, run, forecasts, **options))

    @with_wx_errors
    def compare(
        self,
        dataset: str | None = None,
        *,
        runs: list[str],
        split: str | None = None,
        checkpoint: str | int = "last",
        lead_hours: float | None = None,
        start_hours: list[int] | None = None,
        version: str | None = None,
        members: PositiveInt | None = None,
    ) -> pd.DataFrame:
        """Compare runs with the first of them, and return the scorecard as a DataFrame.

        Its `attrs` hold the path of the `report`, and the `settings` and the `data` that differ.
        """
        from wx_training.using import as_table

        with self._current() as project:
            result = compare_runs(
                project,
                project.single_dataset(dataset),
                runs,
                split=split,
                checkpoint=str(checkpoint),
                lead_hours=lead_hours,
                start_hours=start_hours,
                version=version,
                members=members,
            )
        return as_table(result, "scorecard")

    @with_wx_errors
    def predict(
        self,
        dataset: str | None = None,
        *,
        run: str,
        time: Any = None,
        lead_hours: float | None = None,
        to: FilePath = "forecast.nc",
        version: str | None = None,
        checkpoint: str | int = "last",
        force: bool = False,
        members: PositiveInt | None = None,
        analysis: FilePath | Mapping[str, Any] | None = None,
        split: str | None = None,
    ) -> Report:
        """Write a run's forecast from one time, by default the last, as NetCDF or Zarr.

        `analysis` is `--from`: a file to start from, or a mapping as under `source:`. With `split`,
        it writes the forecasts from all times of that split.

        Returns:
            The file's `path`, and the forecast's `start` and `end`.
        """
        with self._current() as project:
            return write_forecast(
                project,
                project.single_dataset(dataset),
                run,
                Path(to),
                time=time,
                lead_hours=lead_hours,
                version=version,
                checkpoint=str(checkpoint),
                force=force,
                members=members,
                analysis=analysis,
                split=split,
            )

    @with_wx_errors
    def status(self, dataset: str | None = None) -> Report:
        """Say what is stale and why, and what a build would read and write."""
        with self._current() as project:
            return status(project, project.single_dataset(dataset))

    @with_wx_errors
    def log(self, dataset: str | None = None) -> list[Report]:
        """List the versions, newest first, with what each changed."""
        project = self._loaded.afresh()
        return history(project.folder(project.single_dataset(dataset)))

    @with_wx_errors
    def diff(self, old: str, new: str = "latest", *, dataset: str | None = None) -> Report:
        """List the files, times, channels and statistics in which two versions differ."""
        return catalog.compare_versions(self._loaded.afresh(), dataset, old, new)

    @with_wx_errors
    def tag(
        self,
        name: str,
        version: str = "latest",
        *,
        dataset: str | None = None,
        force: bool = False,
        delete: bool = False,
    ) -> Report:
        """Name a version, which also keeps it from `gc`. `force` moves a tag that exists."""
        project = self._loaded.afresh()
        return catalog.change_tag(project, dataset, name, version, force=force, delete=delete)

    @with_wx_errors
    def lineage(
        self, run: str | None = None, *, file: FilePath | None = None, dataset: str | None = None
    ) -> Report | list[Report]:
        """Trace a run, or else a dataset's latest version, back to each source file's hash.

        With `file`, list the runs that used that file. One that no version holds is refused.
        """
        project = self._loaded.afresh()
        if file is None:
            return catalog.trace(project, dataset, run)
        if run is not None:
            raise WxError("Name either a run, or a file with `file=`.")
        name = project.single_dataset(dataset)
        return catalog.runs_with_file(project, [name], Path(file).expanduser())[name]

    @with_wx_errors
    def push(
        self,
        url: FilePath,
        dataset: str | None = None,
        *,
        version: str | None = None,
        run: str | None = None,
        force: bool = False,
        repair: bool = False,
    ) -> Report:
        """Copy a version, and perhaps a run, to a bucket or a folder."""
        project = self._loaded.afresh()
        options = CopyOptions(version, run, force, repair)
        return transfer.push_dataset(project, project.single_dataset(dataset), url, options)

    @with_wx_errors
    def pull(
        self,
        url: FilePath,
        dataset: str | None = None,
        *,
        version: str | None = None,
        run: str | None = None,
        force: bool = False,
        repair: bool = False,
    ) -> Report:
        """Copy a version, and perhaps a run, from a bucket, a web server or a folder."""
        project = self._loaded.afresh()
        options = CopyOptions(version, run, force, repair)
        return transfer.pull_dataset(project, dataset or project.single_dataset(None), url, options)

    @with_wx_errors
    def verify(self, dataset: str | None = None, *, repair: bool = False) -> Report:
        """Hash all that is stored again. Damage raises nothing: it is listed under "damaged"."""
        with self._current() as project:
            return verify(project, project.single_dataset(dataset), repair=repair)

    @with_wx_errors
    def gc(
        self, dataset: str | None = None, *, dry_run: bool = False, keep_days: NonNegativeFloat = 7
    ) -> Report:
        """Remove the versions that no run or tag holds, and that are older than `keep_days`.

        Returns:
            The versions `kept` and `removed`.
        """
        project = self._loaded.afresh()
        if dataset is None or dataset not in project.former_datasets():
            dataset = project.single_dataset(dataset)
        return catalog.remove_old_versions(project, dataset, keep_days=keep_days, dry_run=dry_run)

    @with_wx_errors
    def export(
        self,
        dataset: str | None = None,
        *,
        to: FilePath = "export",
        format: str | list[str] | None = None,
        version: str | None = None,
        force: bool = False,
        run: str | None = None,
        checkpoint: str | int | None = None,
    ) -> Report:
        """Write statistics and events into a folder, as "npy", "netcdf" or "csv", or as all.

        With `run` and the format "model", write one file for `load_model`, by default RUN.wxmodel.

        Returns:
            The `files` written.
        """
        formats = [format] if isinstance(format, str) else format or []
        path = None if to == "export" else Path(to)
        choice = None if checkpoint is None else str(checkpoint)
        with self._current() as project:
            return export_files(project, dataset, path, formats, version, run, choice, force=force)
