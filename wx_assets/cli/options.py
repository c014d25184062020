"""What the commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from wx_assets.config.project import Project

HERE = Path("wx.yaml")
Config = Annotated[Path, typer.Option(envvar="WX_CONFIG", help="The project's wx.yaml.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Datasets = Annotated[str | None, typer.Argument(help="Default: every dataset.")]
OneDataset = Annotated[str | None, typer.Option(help="Needed if wx.yaml has several.")]


def print_result(result: Any, show: Callable[[Any], None], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
    else:
        show(result)


def each_dataset(
    config: Path,
    chosen: str | None,
    act: Callable[["Project", str], Any],
    show: Callable[[str, Any], None],
    *,
    as_json: bool,
) -> dict[str, Any]:
    from wx_assets.config.project import Project

    project, results = Project.load(config), {}
    for name in project.names(chosen):
        results[name] = act(project, name)
        if not as_json:
            show(name, results[name])
    if as_json:
        print(json.dumps(results))
    return results
