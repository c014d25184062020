"""`wx verify` and `wx gc`: checking a catalog, and freeing space in it."""

from functools import partial
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from wx_assets.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    DatasetOrAll,
    for_each_dataset,
    load_project,
    print_result,
)
from wx_assets.cli.output import show_table, warn
from wx_catalog.errors import listing

_MAX_DAMAGED_FILES_SHOWN = 20


def verify(
    dataset: DatasetOrAll = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend it from the sources.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Hash everything in the catalog again, and exit with 1 if anything is damaged."""
    from wx_assets.pipeline.repair import verify as verify_dataset

    action = partial(verify_dataset, repair=repair)
    results = for_each_dataset(config, dataset, action, _show_damage, as_json=as_json)
    if any(result["damaged"] for result in results.values()):
        raise typer.Exit(1)


def _show_damage(dataset: str, result: dict[str, Any]) -> None:
    damaged = result["damaged"]
    state = f"damaged files: {len(damaged)}" if damaged else "no damage"
    if result["repaired"]:
        state += f"; files repaired: {len(result['repaired'])}"
    print(f"{dataset}: {state} (read {decimal(result['bytes_read'])}).")
    if not damaged:
        return
    for file in damaged[:_MAX_DAMAGED_FILES_SHOWN]:
        print(f"  {file['path']}: {file['cause']}")
    print(f"Versions concerned: {listing(result['versions'])}.")
    print("\n".join(result["advice"]))


def gc(
    dataset: DatasetOrAll = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    keep_days: Annotated[
        float, typer.Option(min=0, help="Spare what was made, or was the latest, this recently.")
    ] = 7,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Remove old versions that no run or tag holds, and old runs from Dagster's history."""
    from wx_assets.api.catalog import remove_old_versions

    collect = partial(remove_old_versions, keep_days=keep_days, dry_run=dry_run)
    project = load_project(config)
    former = project.former_datasets()
    if dataset in former:  # Only by name, as another wx.yaml may share the catalog.
        result = collect(project, dataset)
        print_result({dataset: result}, lambda _: _show_collected(dataset, result), as_json=as_json)
        return
    for_each_dataset(config, dataset, collect, _show_collected, as_json=as_json)
    if former and dataset is None:
        warn(
            f"The catalog also holds {listing(former)}, which wx.yaml does not list. "
            f"`wx gc {former[0]}` frees such a dataset, with its latest version."
        )


def _show_collected(dataset: str, result: dict[str, Any]) -> None:
    freed = "would free" if result["dry_run"] else "freed"
    removed = "would be removed" if result["dry_run"] else "removed"
    print(f"{dataset}: {freed} {decimal(result['bytes_freed'])}.")
    history = result["history"]
    if history["runs"]:
        size = decimal(history["bytes"])
        print(f"Old runs in Dagster's history {removed}: {history['runs']} ({size}).")
    rows = []
    for version, reasons in result["kept"].items():
        rows.append((version, f"kept: {', '.join(reasons)}"))
    for version in result["removed"]:
        rows.append((version, removed))
    if rows:
        show_table(("version", ""), rows)
