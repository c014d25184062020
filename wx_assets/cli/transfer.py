"""`wx push` and `wx pull`: copying a version between this catalog and another."""

from functools import partial
from pathlib import Path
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
from wx_catalog.errors import listing

Version = Annotated[
    str | None,
    typer.Option(help="The version or tag to copy. Default: the run's, else the latest."),
]
Run = Annotated[str | None, typer.Option(help="A run to copy too, with its version.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace tags, a run and the latest that differ.")
]
Repair = Annotated[
    bool, typer.Option("--repair", help="Verify what is there already, and replace damage.")
]


def push(
    url: Annotated[str, typer.Argument(help="s3://, gs://, az:// or a folder.")],
    dataset: DatasetOrAll = None,
    version: Version = None,
    run: Run = None,
    force: Force = False,
    repair: Repair = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Copy a version to a bucket or a folder, sending only what that lacks."""
    from wx_assets.api.transfer import check_one_dataset, push_dataset
    from wx_catalog.transfer.copying import CopyOptions

    options = CopyOptions(version, run, force, repair)
    check_one_dataset(load_project(config).names(dataset), options)
    action = partial(push_dataset, url=url, options=options)
    for_each_dataset(config, dataset, action, _show_copied, as_json=as_json)


def pull(
    url: Annotated[str, typer.Argument(help="s3://, gs://, az://, https:// or a folder.")],
    dataset: DatasetOrAll = None,
    version: Version = None,
    run: Run = None,
    force: Force = False,
    repair: Repair = False,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Copy a version from another catalog. In a folder without a wx.yaml, this writes one."""
    from wx_assets.api.transfer import check_one_dataset, pull_dataset, pull_into_new_project
    from wx_catalog.transfer.copying import CopyOptions

    options = CopyOptions(version, run, force, repair)
    new_config = _config_to_write(config)
    if new_config is not None:
        results = pull_into_new_project(new_config, dataset, url, options)
    elif dataset is not None:
        results = {dataset: pull_dataset(load_project(config), dataset, url, options)}
    else:
        check_one_dataset(load_project(config).names(None), options)
        action = partial(pull_dataset, url=url, options=options)
        for_each_dataset(config, None, action, _show_copied, as_json=as_json)
        return
    print_result(results, _show_all_copied, as_json=as_json)


def _config_to_write(config: Path) -> Path | None:
    """The wx.yaml of a folder that has none. Any other absent file may be a typing error."""
    path = config.expanduser().absolute()
    if path.is_dir():
        path /= DEFAULT_CONFIG
    is_new = path.name == DEFAULT_CONFIG.name and path.parent.is_dir() and not path.exists()
    return path if is_new else None


def _show_all_copied(results: dict[str, Any]) -> None:
    for dataset, result in results.items():
        _show_copied(dataset, result)


def _show_copied(dataset: str, result: dict[str, Any]) -> None:
    if "bytes_sent" in result:
        done = f"pushed version {result['version']} (sent {decimal(result['bytes_sent'])})"
    else:
        done = f"pulled version {result['version']} (fetched {decimal(result['bytes_fetched'])})"
    if result["tags"]:
        done += f", tagged {listing(result['tags'])}"
    if result["run"]:
        done += f", with run {result['run']}"
    print(f"{dataset}: {done}.")
