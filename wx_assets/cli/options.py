"""The options that many commands share, and what `--config`, `--json` and a dataset's name do."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wx_catalog.errors import WxError, listing

if TYPE_CHECKING:
    from wx_assets.config.project import LoadedProject

DEFAULT_CONFIG = Path("wx.yaml")
Config = Annotated[Path, typer.Option(envvar="WX_CONFIG", help="The project's wx.yaml.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
DatasetOrAll = Annotated[
    str | None, typer.Argument(help="A dataset's name. Default: every dataset.")
]
OneDataset = Annotated[str | None, typer.Option(help="The dataset, if wx.yaml has several.")]


def load_project(config: Path) -> "LoadedProject":
    """Read wx.yaml. The code for that is imported only here, as `--help` needs none of it."""
    from wx_assets.config.project import LoadedProject

    return LoadedProject.load(config)


def print_result(result: Any, show: Callable[[Any], None], *, as_json: bool) -> None:
    """Print a command's result as JSON, or else for people with `show`."""
    if as_json:
        print(json.dumps(result))
    else:
        show(result)


def for_each_dataset(
    config: Path,
    dataset: str | None,
    action: Callable[["LoadedProject", str], Any],
    show: Callable[[str, Any], None],
    *,
    as_json: bool,
) -> dict[str, Any]:
    """Run `action` on one dataset, or on all for None, and print and return the results by name.

    People see each result as it comes. JSON is one document at the end. Of several datasets, one
    that fails does not stop the others, and the error at the end names it.
    """
    project = load_project(config)
    names = project.names(dataset)
    results = {}
    failures = {}
    for name in names:
        try:
            results[name] = action(project, name)
        except WxError as error:
            if len(names) == 1:
                raise
            failures[name] = f"{name}: {error}"
            continue
        if not as_json:
            show(name, results[name])
    if as_json:
        print(json.dumps(results))
    if failures:
        headline = f"{len(failures)} of {len(names)} datasets failed: {listing(failures)}."
        raise WxError("\n".join([headline, *failures.values()]))
    return results
