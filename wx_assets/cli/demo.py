"""`wx demo`: from nothing to a scored model."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from wx_assets.cli.actions import build_dataset, train_run
from wx_assets.cli.output import note, show_build, show_table
from wx_assets.config.project import Project
from wx_assets.demo.archive import DATASET, write_project
from wx_training import open_dataset
from wx_training.artifacts.dataset import parts_of

_RUN, _SPLIT, _LEADS = "demo", "test", (1, 4)


def run_demo(folder: Path, steps: int | None) -> dict[str, Any]:
    note(f"1/4 Simulating an atmosphere into {folder / 'data'} (not real weather).")
    project = Project.load(write_project(folder))
    note("2/4 Building the dataset.")
    built = build_dataset(project, DATASET)
    note("3/4 Training a small model.")
    trained = train_run(project, DATASET, _RUN, steps, None)
    note(f"4/4 Scoring it on the {_SPLIT} split.")
    return {"build": built, "training": trained, "scores": _scores(project, trained)}


def _scores(project: Project, trained: dict[str, Any]) -> list[dict[str, Any]]:
    from wx_training.evaluate.skill import rmse_by_lead

    ds = open_dataset(project.catalog, DATASET, trained["dataset_version"])
    weights = project.folder(DATASET).results.artifact("model", trained["model_version"])
    errors = rmse_by_lead(ds, weights, _SPLIT, max(_LEADS))
    step_hours = parts_of(ds).store.times.step[0] / 3600
    return [
        {
            "forecast": forecast,
            "channel": channel,
            "units": ds.units[at],
            "lead_hours": lead * step_hours,
            "rmse": float(rmse[lead - 1, at]),
        }
        for at, channel in enumerate(ds.channels)
        for lead in _LEADS
        for forecast, rmse in errors.items()
    ]


def show_demo(result: dict[str, Any], folder: Path) -> None:
    print()
    show_build(DATASET, result["build"])
    print(f"\nRMSE on held-out simulated data, after {result['training']['step']} steps:")
    scores = result["scores"]
    rows = (
        (
            f"{a['channel']} ({a['units']})",
            f"{a['lead_hours']:g} h",
            *(f"{s['rmse']:.2f}" for s in (a, b)),
        )
        for a, b in zip(scores[::2], scores[1::2], strict=True)
    )
    show_table(("channel", "lead", "model", "persistence"), rows)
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
