"""Building and training, with what the user should hear on the way."""

from typing import Any

from wx_assets.cli.output import note
from wx_assets.config.project import Project
from wx_assets.defs.launch import run_build, run_training
from wx_catalog.artifacts.provenance import read_record
from wx_catalog.upkeep.tags import check_tag, set_tag


def build_dataset(
    project: Project, dataset: str, options: dict[str, Any] | None = None, tag: str | None = None
) -> dict[str, Any]:
    if tag is not None:
        check_tag(project.folder(dataset), tag)
    result = run_build(project, dataset, options or {})
    if tag is not None:
        set_tag(project.folder(dataset), tag, result["version"])
    result["latest"] = result["version"] == (project.folder(dataset).latest() or {}).get("version")
    for warning in result["warnings"]:
        note(f"warning: {warning}")
    return result


def train_run(
    project: Project, dataset: str, run: str, steps: int | None, version: str | None
) -> dict[str, Any]:
    settings, folder = project.dataset(dataset).data_settings(), project.folder(dataset)
    is_new = not folder.run(run).exists()
    if (latest := folder.latest()) is None:
        note(f"{dataset} is not built yet, so that comes first.")
        build_dataset(project, dataset)
    elif is_new and not version and read_record(folder, latest["record"])["settings"] != settings:
        note(
            f"warning: wx.yaml has changed since {dataset} was built. This run uses version "
            f"{latest['version']}, made with the old settings: `wx build` makes a new one."
        )
    return run_training(project, dataset, {"run": run, "steps": steps, "version": version})
