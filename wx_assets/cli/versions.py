"""`wx log`, `wx diff` and `wx tag`: listing, comparing and naming a dataset's versions."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_assets.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    DatasetOrAll,
    OneDataset,
    for_each_dataset,
    load_project,
    print_result,
)
from wx_assets.cli.output import show_file_changes, show_table, show_value_changes
from wx_catalog.errors import listing

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject

Version = Annotated[str, typer.Argument(help="A tag, the start of a version, or `latest`.")]

_MAX_PERIODS_SHOWN = 5


def log(
    dataset: DatasetOrAll = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """List versions, newest first, with what each changed."""
    from wx_catalog.upkeep.history import history

    def read_history(project: "LoadedProject", name: str) -> list[dict[str, Any]]:
        return history(project.folder(name))

    for_each_dataset(config, dataset, read_history, _show_history, as_json=as_json)


def _show_history(dataset: str, entries: list[dict[str, Any]]) -> None:
    if not entries:
        print(f"{dataset} is not built.")
        return
    print(f"{dataset}:")
    rows = [_history_row(entry) for entry in entries]
    show_table(("version", "built (UTC)", "steps", "changes", ""), rows)


def _history_row(entry: dict[str, Any]) -> list[str]:
    to_the_minute = entry["built"][:16].replace("T", " ")
    remarks = []
    if entry["latest"]:
        remarks.append("latest")
    if not entry["kept"]:
        remarks.append("removed")
    remarks += [f"tag {name}" for name in entry["tags"]]
    remarks += [f"run {name}" for name in entry["runs"]]
    changes = ", ".join(entry["changes"])
    return [entry["version"], to_the_minute, str(entry["steps"]), changes, ", ".join(remarks)]


def diff(
    old: Version,
    new: Version = "latest",
    dataset: OneDataset = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Show the files, times, channels and statistics in which two versions differ."""
    from wx_assets.api.catalog import compare_versions

    result = compare_versions(load_project(config), dataset, old, new)
    print_result(result, _show_diff, as_json=as_json)


def _show_diff(result: dict[str, Any]) -> None:
    old, new = result["versions"]
    print(f"Both are version {old}." if old == new else f"From {old} to {new}:")
    show_file_changes(result["files"])
    show_value_changes(result["settings"], absent="default")
    if result["grid"]:
        old_grid, new_grid = result["grid"]
        print(f"  grid: {old_grid} -> {new_grid}")
    if result["static_changed"]:
        print("  static fields changed")
    for change, periods in result["times"].items():
        if periods:
            steps = sum(period["steps"] for period in periods)
            dates = listing(map(_describe_period, periods), _MAX_PERIODS_SHOWN)
            print(f"  times {change} ({steps}): {dates}")
    for change, channels in result["channels"].items():
        if channels:
            print(f"  channels {change}: {listing(channels)}")
    show_value_changes(result["splits"], absent="none", label="split {}")
    show_value_changes(result["events"], absent="none", label="{} events")
    if result["statistics"]:
        rows = [_statistic_row(change) for change in result["statistics"]]
        show_table(("channel", "statistic", "old", "new"), rows)


def _describe_period(period: dict[str, Any]) -> str:
    if period["first"] == period["last"]:
        return period["first"]
    return f"{period['first']} to {period['last']}"


def _statistic_row(change: dict[str, Any]) -> list[str]:
    return [change["channel"], change["name"], f"{change['old']:.8g}", f"{change['new']:.8g}"]


def tag(
    name: Annotated[str, typer.Argument(help="The tag.")],
    version: Version = "latest",
    force: Annotated[bool, typer.Option("--force", help="Move a tag that exists.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the tag.")] = False,
    dataset: OneDataset = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Name a version, which also keeps it from `gc`."""
    from wx_assets.api.catalog import change_tag

    result = change_tag(load_project(config), dataset, name, version, force=force, delete=delete)
    print_result(result, _show_tag, as_json=as_json)


def _show_tag(result: dict[str, Any]) -> None:
    if result["version"]:
        print(f"{result['tag']} names version {result['version']}.")
    else:
        print(f"The tag {result['tag']} is removed.")
