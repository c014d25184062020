"""What a few minutes of training reach on the tutorial's ERA5, through wx's own commands.

    python -m benchmarks.skill FOLDER_OF_FILES

Settings are chosen with `--split val`, which is 2023. The scores on 2024 are only reported. Runs
that are finished are not trained again, and their times are remembered.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd

from wx_assets import Project

SPLITS = {"train": [1987, 2022], "val": [2023, 2023], "test": [2024, None]}
TUNED = {
    "schedule": "fit",
    "steps": 4400,
    "rollout": {3300: 4},
    "lead_weights": "equal",
    "channel_weights": {"msl": 4},
    "history": 4,
    "model_options": {"width": 56},
    "optimizer": "optax.contrib:muon",
    "optimizer_options": {"weight_decay": 0.1},
    "learning_rate": 0.007,
    "ema": 0.998,
    "validate_every": 0,
}
ENSEMBLE = TUNED | {"members": 2, "loss": "crps", "model_options": {"width": 48}}
RUNS = {
    "steps-600": {"steps": 600},
    "steps-600-fit": {"steps": 600, "schedule": "fit"},
    **{f"tuned-{seed}": TUNED | {"seed": seed} for seed in range(3)},
    "ensemble": ENSEMBLE | {"steps": 2300, "rollout": {1650: 4}},
}
SCORED_MEMBERS = 4
LEADS = [6, 24, 72]


def training_seconds(project, root, run):
    """Of the whole call, with starting and compiling."""
    path = root / f"{run}.json"
    if not path.exists():
        started = time.perf_counter()
        project.train(run=run, settings=RUNS[run])
        path.write_text(json.dumps(time.perf_counter() - started))
    return json.loads(path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--root", type=Path, default=Path(".bench/skill"))
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=list(RUNS))
    parser.add_argument("--split", choices=["val", "test"], default="test")
    options = parser.parse_args()
    options.root.mkdir(parents=True, exist_ok=True)
    dataset = {"source": options.source.absolute(), "splits": SPLITS}
    project = Project({"datasets": {"era5": dataset}}, root=options.root)
    project.build()

    for run in options.runs:
        seconds = training_seconds(project, options.root, run)
        members = SCORED_MEMBERS if "members" in RUNS[run] else None
        scores = project.evaluate(run=run, split=options.split, members=members)
        by_forecast = scores.set_index(["forecast", "channel", "lead_hours"]).sort_index()
        model = by_forecast.loc["model"].drop(columns=["units", "bias"])
        baselines = by_forecast["rmse"].unstack("forecast").drop(columns="model")
        worst = (model["rmse"] / baselines["persistence"]).max()
        print(f"\n{run}: {seconds:.0f} s. At its worst, {worst:.0%} of persistence's RMSE.")
        table = pd.concat([model, baselines], axis=1).query(f"lead_hours in {LEADS}")
        print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
