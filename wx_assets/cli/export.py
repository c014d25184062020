"""`wx export`: writing a version's statistics and events, or a run's model, for other tools."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, load_project, print_result


def export(
    dataset: Annotated[
        str | None, typer.Argument(help="The dataset, if wx.yaml has several.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(help="The folder to write, or a model's file. Default: export, RUN.wxmodel."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="npy, netcdf or csv, by default all three. Or model."),
    ] = None,
    version: Annotated[
        str | None, typer.Option(help="The version or tag. Default: the latest.")
    ] = None,
    run: Annotated[str | None, typer.Option(help="The run whose model to write.")] = None,
    checkpoint: Annotated[str | None, typer.Option(help="last (default), best or a step.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Write statistics as .npy and NetCDF and events as CSV, or a run's model as one file."""
    from wx_assets.api.exporting import export_files

    project = load_project(config)
    result = export_files(
        project, dataset, to, formats or [], version, run, checkpoint, force=force
    )
    print_result(result, _show_exported, as_json=as_json)


def _show_exported(result: dict[str, Any]) -> None:
    print("\n".join(result["files"]))
