"""Building a dataset, as `wx build` and `Project.build` do."""

from typing import Any

from wx_assets.api.messages import warn
from wx_assets.config.project import LoadedProject
from wx_assets.pipeline.unchanged import answer_if_unchanged
from wx_catalog.upkeep.tags import check_tag, set_tag


def build_and_warn(
    project: LoadedProject,
    dataset: str,
    *,
    rehash: bool = False,
    splits: str | None = None,
    stats: str | None = None,
    tag: str | None = None,
) -> dict[str, Any]:
    """Build one dataset as a Dagster run, tag the version if asked, and print its warnings.

    With nothing to do, no run is started.
    `splits` and `stats` are YAML text for a version beside the latest.
    """
    options: dict[str, Any] = {"rehash": rehash}
    if splits is not None:
        options["splits"] = splits
    if stats is not None:
        options["stats"] = stats
    folder = project.folder(dataset)
    if tag is not None:
        check_tag(tag)  # Before the build, which may take hours.
    result = answer_if_unchanged(project, dataset) if options == {"rehash": False} else None
    if result is None:
        from wx_assets.defs.launch import run_build

        result = run_build(project, dataset, options)
    if tag is not None:
        set_tag(folder, tag, result["version"])
    latest = folder.latest()
    result["latest"] = latest is not None and latest["version"] == result["version"]
    warn(*result["warnings"])
    return result
