"""Training, scoring and comparing runs, for the commands and `Project`."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from wx_assets.api.building import build_and_warn
from wx_assets.api.catalog import open_version
from wx_assets.api.messages import note, warn
from wx_assets.config.project import LoadedProject
from wx_assets.defs.launch import run_scoring, run_training
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import parse_overrides, with_overrides

if TYPE_CHECKING:
    from wx_assets.outside.source import GivenSource


def build_if_needed_and_train(
    project: LoadedProject,
    dataset: str,
    run: str,
    steps: int | None,
    version: str | None,
    *,
    fit: bool = False,
    assignments: Sequence[str] = (),
) -> dict[str, Any]:
    """Train as a Dagster run, after building a dataset that was never built.

    One that is only stale is not built again, but a new run is warned of changed settings.
    `assignments` are training settings, each as KEY=VALUE.
    """
    overrides = parse_overrides(assignments, steps=steps, fit=fit)
    with_overrides(project.dataset(dataset).training, overrides)  # A mistake need not wait.
    settings = project.dataset(dataset).data_settings()
    folder = project.folder(dataset)
    is_new_run = not folder.run(run).exists()
    latest = folder.latest()
    if latest is None and project.is_remote:
        folder.resolve(version)  # Explains that the catalog lacks the dataset.
    elif latest is None:
        note(f"{dataset} is not built yet, so that comes first.")
        build_and_warn(project, dataset)
    elif is_new_run and not version and not project.has_only_name_of(dataset):
        built_with = read_record(folder, latest["record"])["settings"]
        if built_with != settings:
            warn(
                f"wx.yaml has changed since {dataset} was built. This run uses version "
                f"{latest['version']}, made with the old settings: `wx build` makes a new one."
            )
    launch = {"run": run, "steps": steps, "version": version, "fit": fit, "set": list(assignments)}
    return run_training(project, dataset, launch)


def score_run_or_files(
    project: LoadedProject,
    dataset: str,
    run: str | None,
    forecasts: "GivenSource | None",
    **options: Any,
) -> dict[str, Any]:
    """Return what `wx evaluate --json` prints. `options` are those of a `ScoringLaunch`."""
    if (run is None) == (forecasts is None):
        raise WxError("Name what to score: either a run with --run, or a file with --forecasts.")
    if forecasts is None:
        return run_scoring(project, dataset, {"run": run, **options})

    from wx_assets.outside.forecast_search import ForecastSource
    from wx_assets.outside.forecasts import ForecastFiles
    from wx_assets.outside.source import parse_source, with_option_advice
    from wx_training.evaluate.given_forecasts import evaluate_given

    if options.pop("checkpoint") != "last" or options.pop("members") is not None:
        raise WxError("--checkpoint and --members are for a run. Leave them out with --forecasts.")
    source = parse_source(forecasts, "--forecasts", ForecastSource)
    ds = open_version(project, dataset, options.pop("version"))
    try:
        files = ForecastFiles(source, ds)
    except WxError as error:
        raise with_option_advice(error, "--forecasts") from None
    return evaluate_given(ds, files, warn, **options)


def compare_runs(
    project: LoadedProject, dataset: str, runs: Sequence[str], **options: Any
) -> dict[str, Any]:
    """Compare runs in this process, and return what `wx compare --json` prints."""
    from wx_training.evaluate.comparing import compare
    from wx_training.train.monitor import TrainingMonitor

    folder = project.folder(project.single_dataset(dataset))
    with contextlib.chdir(project.root):  # A model of the user's own is imported from there.
        return compare(folder, runs, TrainingMonitor(), **options)
