"""`wx lineage`, which traces a run or a dataset back to its files, or a file to what holds it."""

import json
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_assets.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    OneDataset,
    load_project,
    print_result,
)
from wx_assets.cli.output import show_table
from wx_catalog.errors import WxError

if TYPE_CHECKING:
    from wx_catalog.upkeep.file_uses import FileTrace


def lineage(
    run: Annotated[
        str | None,
        typer.Argument(help="The run to trace. Default: the latest version of the data."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="List the versions and runs that hold this file.")
    ] = None,
    dataset: OneDataset = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Trace a run or a dataset back to each source file's hash, or a file to what holds it."""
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
    from wx_assets.api.catalog import runs_with_file
    from wx_catalog.upkeep.file_uses import trace_file

    project = load_project(config)
    names = project.names(dataset)
    if as_json:
        print(json.dumps(runs_with_file(project, names, file)))
        return
    folders = [project.folder(name) for name in names]
    for name, trace in trace_file(folders, project.root, file).items():
        _show_uses(name, trace)


def _show_uses(dataset: str, trace: "FileTrace") -> None:
    if not trace.versions:
        print(f"No version of {dataset} holds it.")
        return
    print(f"Versions of {dataset} that hold it:")
    columns = itemgetter("version", "state", "file", "content_now")
    show_table(("version", "", "as", "content now"), map(columns, trace.versions))
    if not trace.runs:
        print(f"No run on {dataset} used it.")
        return
    print(f"Runs on {dataset} that used it:")
    columns = itemgetter("run", "dataset_version", "file", "content_now")
    show_table(("run", "version", "as", "content now"), map(columns, trace.runs))
