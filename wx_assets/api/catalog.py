"""Comparing, naming, tracing and removing versions, for the commands and `Project`.

Each function takes the dataset's name, or None where it can be told from the other arguments.
"""

from pathlib import Path
from typing import Any

from wx_assets.api.messages import warn
from wx_assets.config.project import LoadedProject
from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.runs import lineage, version_lineage
from wx_catalog.errors import WxError, listing
from wx_catalog.upkeep.diff import diff
from wx_catalog.upkeep.file_uses import trace_file
from wx_catalog.upkeep.gc import collect_garbage
from wx_catalog.upkeep.tags import delete_tag, set_tag


def open_version(project: LoadedProject, dataset: str | None, version: str | None) -> Dataset:
    """Open a version or a tag, or the latest for None."""
    folder = project.folder(project.single_dataset(dataset, version))
    return Dataset(folder, folder.resolve(version))


def compare_versions(
    project: LoadedProject, dataset: str | None, old: str, new: str
) -> dict[str, Any]:
    """Return what `wx diff --json` prints."""
    return diff(project.folder(project.single_dataset(dataset, old)), old, new)


def change_tag(
    project: LoadedProject,
    dataset: str | None,
    name: str,
    version: str,
    *,
    force: bool,
    delete: bool,
) -> dict[str, Any]:
    """Set or remove a tag, and return what `wx tag --json` prints."""
    folder = project.folder(project.single_dataset(dataset, name if delete else version))
    if delete:
        delete_tag(folder, name)
        return {"tag": name, "version": None}
    return {"tag": name, "version": set_tag(folder, name, version, move=force)}


def trace(project: LoadedProject, dataset: str | None, run: str | None) -> dict[str, Any]:
    """Return what `wx lineage --json` prints of a run, or else of a dataset's latest version.

    A `run` that is no run's name may be a dataset's.
    """
    names = project.names(dataset)
    with_run = [name for name in names if run and project.folder(name).run(run).exists()]
    if run is None or (run in names and not with_run):
        folder = project.folder(project.single_dataset(run or dataset))
        return version_lineage(folder, folder.resolve(None))
    name = with_run[0] if len(with_run) == 1 else project.single_dataset(dataset)
    return lineage(project.folder(name), run)


def runs_with_file(
    project: LoadedProject, datasets: list[str], file: Path
) -> dict[str, list[dict[str, Any]]]:
    """Return what `wx lineage --file --json` prints: by dataset, the runs that used a file."""
    traces = trace_file([project.folder(name) for name in datasets], project.root, file)
    for name, trace in traces.items():
        if trace.versions and not trace.runs:
            versions = listing(dict.fromkeys(row["version"] for row in trace.versions))
            warn(f"No run used this file, but these versions of {name} hold it: {versions}.")
    return {name: trace.runs for name, trace in traces.items()}


def remove_old_versions(
    project: LoadedProject, dataset: str, *, keep_days: float, dry_run: bool
) -> dict[str, Any]:
    """Do `wx gc` for one dataset. One that wx.yaml no longer lists loses its latest version too."""
    result = collect_garbage(
        project.folder(dataset),
        keep_days,
        dry_run=dry_run,
        in_use=project.versions_in_use(dataset),
        keep_latest=dataset in project.config.datasets,
    )
    result["history"] = {"runs": 0, "bytes": 0}
    if (project.output / "dagster").exists():
        from wx_assets.defs.history import trim_history  # It imports Dagster.

        try:
            result["history"] = trim_history(project, dataset, keep_days, dry_run=dry_run)
        except WxError as error:
            warn(f"The history of runs stays as it is. {error}")
    return result
