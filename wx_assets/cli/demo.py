"""`wx demo`, which goes from nothing to a scored model on simulated weather."""

import shlex
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from wx_assets.cli.build import show_build
from wx_assets.cli.options import AsJson, load_project, print_result
from wx_assets.cli.output import note
from wx_assets.cli.runs import show_scores

_RUN = "demo"


def demo(
    folder: Annotated[Path, typer.Argument(help="Where the demo is written.")] = Path("wx-demo"),
    steps: Annotated[int | None, typer.Option(min=1, help="The step to stop at.")] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a small archive, build it, train a model and score it."""
    from wx_assets.api.building import build_and_warn
    from wx_assets.api.runs import build_if_needed_and_train
    from wx_assets.defs.launch import run_scoring
    from wx_assets.demo.archive import DATASET, write_project

    note(f"1/4 Simulating an atmosphere into {folder / 'data'} (not real weather).")
    project = load_project(write_project(folder))
    note("2/4 Building the dataset.")
    build = build_and_warn(project, DATASET)
    note("3/4 Training a small model.")
    training = build_if_needed_and_train(project, DATASET, _RUN, steps, version=None)
    note("4/4 Scoring it on the test split.")
    scores = run_scoring(project, DATASET, {"run": _RUN})
    result = {"build": build, "training": training, **scores}
    print_result(result, partial(_show_demo, folder, DATASET), as_json=as_json)


def _show_demo(folder: Path, dataset: str, result: dict[str, Any]) -> None:
    print()
    show_build(dataset, result["build"])
    print()
    show_scores(result)
    wx = _command_to_type()
    config = f"--config {shlex.quote(str(folder / 'wx.yaml'))}"
    more_steps = 2 * result["training"]["step"]
    print(
        "\nTry next:\n"
        f"  {wx} ui {config}     # see the assets and these runs\n"
        f"  {wx} build {config}  # nothing changed, so all is reused\n"
        f"  {wx} train {dataset} --run longer --steps {more_steps} {config}  # train longer\n"
        f"  {wx} compare {dataset} {_RUN} longer {config}  # see whether that helped"
    )


def _command_to_type() -> str:
    """`wx`, or the path that started it if its environment is not active."""
    script = Path(sys.argv[0]).absolute()
    on_path = shutil.which("wx")
    if on_path and Path(on_path).resolve() == script.resolve():
        return "wx"
    if script.is_relative_to(Path.cwd()):
        script = script.relative_to(Path.cwd())
    return shlex.quote(str(script))
