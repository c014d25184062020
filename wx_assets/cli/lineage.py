"""`wx lineage`, which traces a run or a dataset back to its files, or a file on to its runs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_assets.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    OneDataset,
    for_each_dataset,
    load_project,
    print_result,
)
from wx_assets.cli.output import show_table
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject


def lineage(
    run: Annotated[str | None, typer.Argument(help="Default: the latest version.")] = None,
    file: Annotated[Path | None, typer.Option(help="Or list the runs that used a file.")] = None,
    dataset: OneDataset = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Trace a run or a dataset back to each source file's hash, or a file forward to its runs."""
    if file and run:
        raise WxError("Name either a run, or a file with --file.")
    if file:
        _trace_file(file, dataset, config, as_json=as_json)
        return
    from wx_assets.api.catalog import trace

    print_result(trace(load_project(config), dataset, run), _show_lineage, as_json=as_json)


def _show_lineage(result: dict[str, Any]) -> None:
    build = result["build"]
    checkpoint = result.get("checkpoint")
    if "run" in result:
        started = _describe_creation(result["started"])
        print(f"Run {result['run']} on {result['dataset']}, started {started}.")
    else:
        print(f"{result['dataset']} is at version {result['dataset_version']}.")
    show_table(("asset", "version", ""), _artifact_rows(result))
    if checkpoint:
        print(f"Training settings: {json.dumps(checkpoint['settings'], ensure_ascii=False)}")
    print(f"Dataset settings: {json.dumps(build['settings'], ensure_ascii=False)}")
    if "recipes" in build:
        show_table(("channel", "made as"), build["recipes"].items())
    print(f"Built {_describe_creation(build)}, from:")
    for file in result["files"]:
        period = f" ({file['first']} to {file['last']})" if "first" in file else ""
        print(f"  {file.get('hash', '')}  {file['file']}{period}")


def _artifact_rows(result: dict[str, Any]) -> list[tuple[str, str, str]]:
    """All that a run made and used, from its scores back to the fingerprints of its files."""
    rows = []
    for scores in result.get("scores", ()):
        rows.append(("scores", scores["version"], f"{scores['split']}, step {scores['step']}"))
    model = result.get("model")
    if model:
        rows.append(("model", model["version"], f"step {model['step']}"))
    checkpoint = result.get("checkpoint")
    if checkpoint:
        parent = checkpoint["parent"]
        origin = f", from step {parent['step']} of run {parent['run']}" if parent else ""
        rows.append(("checkpoint", checkpoint["params_hash"], f"step {checkpoint['step']}{origin}"))
    for asset, version in reversed(result["artifacts"].items()):
        rows.append((asset, version, ""))
    return rows


def _describe_creation(details: dict[str, Any]) -> str:
    """When a build or a run began, and with which code."""
    revision = f" at git revision {details['git_revision']}" if details["git_revision"] else ""
    return f"{details['built']} with wx {details['wx']}{revision}"


def _trace_file(file: Path, dataset: str | None, config: Path, *, as_json: bool) -> None:
    from wx_catalog.upkeep.file_uses import runs_that_used

    def find_uses(project: "LoadedProject", name: str) -> list[dict[str, Any]]:
        return runs_that_used(project.folder(name), project.root, file)

    for_each_dataset(config, dataset, find_uses, _show_uses, as_json=as_json)


def _show_uses(dataset: str, uses: list[dict[str, Any]]) -> None:
    if not uses:
        print(f"No run on {dataset} used it.")
        return
    print(f"Runs on {dataset} that used it:")
    rows = [(use["run"], use["dataset_version"], use["file"], use["content_now"]) for use in uses]
    show_table(("run", "version", "as", "content now"), rows)
