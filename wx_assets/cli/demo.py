"""`wx demo`: from nothing to a scored model."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from wx_assets.cli.actions import build_dataset, train_run
from wx_assets.cli.output import note, show_build, show_scores
from wx_assets.config.project import Project
from wx_assets.defs.launch import run_scoring
from wx_assets.demo.archive import DATASET, write_project

_RUN = "demo"


def run_demo(folder: Path, steps: int | None) -> dict[str, Any]:
    note(f"1/4 Simulating an atmosphere into {folder / 'data'} (not real weather).")
    project = Project.load(write_project(folder))
    note("2/4 Building the dataset.")
    built = build_dataset(project, DATASET)
    note("3/4 Training a small model.")
    trained = train_run(project, DATASET, _RUN, steps, None)
    note("4/4 Scoring it on the test split.")
    return {"build": built, "training": trained, **run_scoring(project, DATASET, {"run": _RUN})}


def show_demo(result: dict[str, Any], folder: Path) -> None:
    print()
    show_build(DATASET, result["build"])
    print()
    show_scores(result)
    wx, config = _own_command(), f"--config {shlex.quote(str(folder / 'wx.yaml'))}"
    more = 2 * result["training"]["step"]
    print(
        "\nTry next:\n"
        f"  {wx} ui {config}     # see the assets and these runs\n"
        f"  {wx} build {config}  # nothing changed, so all is reused\n"
        f"  {wx} train {DATASET} --run {_RUN} --steps {more} {config}  # resume"
    )


def _own_command() -> str:
    """`wx`, or the path that started it if its environment is not active."""
    found, script = shutil.which("wx"), Path(sys.argv[0]).absolute()
    if found and Path(found).resolve() == script.resolve():
        return "wx"
    here = Path.cwd()
    return shlex.quote(str(script.relative_to(here) if script.is_relative_to(here) else script))
