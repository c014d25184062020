"""What `wx export` and `Project.export` write: a version's statistics, or a run's model."""

from pathlib import Path
from typing import Any

from wx_assets.api.catalog import open_version
from wx_assets.api.messages import warn
from wx_assets.config.project import LoadedProject
from wx_catalog.errors import WxError
from wx_catalog.upkeep.export import export


def export_files(
    project: LoadedProject,
    dataset: str | None,
    to: Path | None,
    formats: list[str],
    version: str | None,
    run: str | None,
    checkpoint: str | None,
    *,
    force: bool,
) -> dict[str, Any]:
    """Write a run's model if a run is named, and else a version's statistics and events."""
    if run is None and checkpoint is None and "model" not in formats:
        ds = open_version(project, dataset, version)
        result = export(ds, formats, (to or Path("export")).expanduser(), overwrite=force)
        warn(*result["warnings"])
        return result

    from wx_assets.api.forecasts import export_model

    if run is None or version is not None or set(formats) - {"model"}:
        raise WxError(
            "A model is exported by itself, with the statistics of its own version. Write "
            "`--run NAME --format model`, with no other format and no --version."
        )
    return export_model(project, dataset, run, to, checkpoint=checkpoint or "last", force=force)
