"""`wx build`, which brings datasets up to date, and `wx status`, which says what that would do."""

from functools import partial
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from wx_assets.cli.options import DEFAULT_CONFIG, AsJson, Config, DatasetOrAll, for_each_dataset
from wx_assets.cli.output import show_file_changes, show_table, show_value_changes


def build(
    dataset: DatasetOrAll = None,
    rehash: Annotated[bool, typer.Option("--rehash", help="Hash every file again.")] = False,
    splits: Annotated[
        str | None, typer.Option(help="YAML in place of `splits`. Leaves the latest as it is.")
    ] = None,
    stats: Annotated[
        str | None, typer.Option(help="YAML for keys of `stats`. Leaves the latest as it is.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="A name for the resulting version.")] = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Bring datasets up to date with their files, redoing only what changed."""
    from wx_assets.api.building import build_and_warn

    action = partial(build_and_warn, rehash=rehash, splits=splits, stats=stats, tag=tag)
    for_each_dataset(config, dataset, action, show_build, as_json=as_json)


def show_build(dataset: str, result: dict[str, Any]) -> None:
    """Print the version that a build gave, and which of its assets were reused."""
    read = decimal(result["source_bytes_read"])
    written = decimal(result["bytes_written"])
    state = "is at" if result["latest"] else "keeps its latest, and also has"
    print(f"{dataset} {state} version {result['version']} (read {read}, wrote {written}).")
    rows = []
    for asset, artifact in result["artifacts"].items():
        rows.append((asset, artifact["version"], "reused" if artifact["reused"] else "built"))
    show_table(("asset", "version", ""), rows)


def status(
    dataset: DatasetOrAll = None, config: Config = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """Say what is stale and why, and what a build would read and write."""
    from wx_assets.pipeline.status import status as dataset_status

    for_each_dataset(config, dataset, dataset_status, _show_status, as_json=as_json)


def _show_status(dataset: str, result: dict[str, Any]) -> None:
    if result["up_to_date"] and not result["sources_checked"]:
        print(
            f"{dataset} is whole at version {result['version']}. Its sources are not here to check."
        )
        return
    if result["up_to_date"]:
        print(f"{dataset} is up to date, at version {result['version']}.")
        return
    state = f"is stale at version {result['version']}" if result["version"] else "is not built"
    print(f"{dataset} {state}.")
    rows = [(asset, ", ".join(reasons)) for asset, reasons in result["stale"].items()]
    show_table(("asset", "why"), rows)
    show_file_changes(result["files"])
    show_value_changes(result["settings"], absent="default")
    if result["problem"]:
        print(f"A build would fail:\n{result['problem']}")
        return
    read = decimal(result["source_bytes_to_read"])
    written = decimal(result["bytes_to_write"])
    print(f"`wx build` would read {read} of sources, and write up to {written} of shards.")
