"""The commands that look at a catalog, or look after it."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_assets.cli.options import (
    HERE,
    AsJson,
    Config,
    Datasets,
    OneDataset,
    each_dataset,
    print_result,
)

if TYPE_CHECKING:
    from wx_assets.config.project import Project

commands = typer.Typer()
command = partial(commands.command, rich_help_panel="The catalog")

Version = Annotated[str, typer.Argument(help="A tag, the start of a version, or `latest`.")]


@command(epilog="Example: wx status era5")
def status(dataset: Datasets = None, config: Config = HERE, as_json: AsJson = False) -> None:
    """Say what is stale and why, and what a build would read and write."""
    from wx_assets.cli.reports import show_status
    from wx_assets.pipeline.status import status

    each_dataset(config, dataset, status, show_status, as_json=as_json)


@command(epilog="Example: wx log era5")
def log(dataset: Datasets = None, config: Config = HERE, as_json: AsJson = False) -> None:
    """List versions, newest first, with what each changed."""
    from wx_assets.cli.reports import show_history
    from wx_catalog.upkeep.history import history

    each_dataset(config, dataset, lambda p, n: history(p.folder(n)), show_history, as_json=as_json)


@command(epilog="Example: wx diff 3fa9 latest")
def diff(
    old: Version,
    new: Version = "latest",
    dataset: OneDataset = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Show the files, times, channels and statistics in which two versions differ."""
    from wx_assets.cli.reports import show_diff
    from wx_assets.config.project import Project
    from wx_catalog.upkeep.diff import diff

    project = Project.load(config)
    result = diff(project.folder(project.only(dataset, old)), old, new)
    print_result(result, show_diff, as_json=as_json)


@command(epilog="Example: wx tag paper 3fa9")
def tag(
    name: Annotated[str, typer.Argument(help="The tag.")],
    version: Version = "latest",
    force: Annotated[bool, typer.Option("--force", help="Move a tag that exists.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the tag.")] = False,
    dataset: OneDataset = None,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Name a version, which also keeps it from `gc`."""
    from wx_assets.config.project import Project
    from wx_catalog.upkeep.tags import delete_tag, set_tag

    project, tagged = Project.load(config), None
    folder = project.folder(project.only(dataset, name if delete else version))
    if delete:
        delete_tag(folder, name)
    else:
        tagged = set_tag(folder, name, version, move=force)
    message = f"{name} names version {tagged}." if tagged else f"The tag {name} is removed."
    print(json.dumps({"tag": name, "version": tagged}) if as_json else message)


@command(epilog="Example: wx verify --repair")
def verify(
    dataset: Datasets = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend it from the sources.")] = False,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Hash everything in the catalog again, and exit with 1 if anything is damaged."""
    from wx_assets.cli.reports import show_verified
    from wx_assets.pipeline.repair import verify

    act = partial(verify, mend=repair)
    results = each_dataset(config, dataset, act, show_verified, as_json=as_json)
    raise typer.Exit(int(any(result["damaged"] for result in results.values())))


@command(epilog="Example: wx gc --dry-run")
def gc(
    dataset: Datasets = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    keep_days: Annotated[
        float, typer.Option(min=0, help="Spare what was made, or was the latest, this recently.")
    ] = 7,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Remove old versions that no run or tag holds."""
    from wx_assets.cli.reports import show_collected
    from wx_catalog.upkeep.gc import collect_garbage

    def act(project: "Project", name: str) -> dict[str, Any]:
        in_use = project.versions_in_use(name)
        return collect_garbage(project.folder(name), keep_days, dry_run=dry_run, in_use=in_use)

    each_dataset(config, dataset, act, show_collected, as_json=as_json)


@command(epilog="Example: wx export era5 --to stats --format npy")
def export(
    dataset: Annotated[str | None, typer.Argument(help="Needed if wx.yaml has several.")] = None,
    to: Annotated[Path, typer.Option(help="The folder to write.")] = Path("export"),
    formats: Annotated[
        list[str] | None, typer.Option("--format", help="npy, netcdf or csv. Default: all.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: the latest.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    config: Config = HERE,
    as_json: AsJson = False,
) -> None:
    """Write statistics as Modulus' and Makani's .npy set and as NetCDF, and events as CSV."""
    from wx_assets.cli.output import note
    from wx_assets.config.project import Project
    from wx_catalog.upkeep.export import export
    from wx_training import open_dataset

    project = Project.load(config)
    ds = open_dataset(project.catalog, project.only(dataset, version), version)
    result = export(ds, formats or [], to, overwrite=force)
    for warning in result["warnings"]:
        note(f"warning: {warning}")
    print(json.dumps(result) if as_json else "\n".join(result["files"]))
