"""The graph network against persistence, on the demo's atmosphere regridded to a point grid.

python -m benchmarks.graph FOLDER [--grid O13]
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from wx_assets.config.project import LoadedProject
from wx_assets.demo.archive import DATASET, write_project
from wx_assets.pipeline.build import BuildRequest, build_dataset
from wx_training.evaluate.evaluation import evaluate
from wx_training.train.monitor import TrainingMonitor
from wx_training.train.run import StoppedError, train


class Interrupting(TrainingMonitor):
    """Asks for a stop after so many steps, as Ctrl-C does."""

    def __init__(self, steps):
        super().__init__()
        self.steps_left = steps

    def should_stop(self):
        self.steps_left -= 1
        return self.steps_left < 0


def stopped_and_resumed(folder, settings):
    """The step at which a second run was stopped, and its result once it is resumed."""
    step = settings.steps // 3
    with suppress(StoppedError):
        train(folder, "resumed", settings, Interrupting(step))
        raise SystemExit("The second run was not stopped.")
    return step, train(folder, "resumed", settings, TrainingMonitor())


def regridded_demo(root, grid, catalog):
    """The demo's project with its own training settings, and `regrid` added."""
    settings = yaml.safe_load(write_project(root).read_text())
    settings["datasets"][DATASET]["regrid"] = {"to": grid}
    config = root / "regridded.yaml"
    config.write_text(yaml.safe_dump(settings | {"catalog": catalog}))
    return LoadedProject.load(config)


def print_table(rmse):
    """`rmse` has a row for each lead, and a column for each channel and forecast."""
    channels = rmse.columns.unique("channel")
    print("| Lead | " + " | ".join(f"`{name}`: model | persistence" for name in channels) + " |")
    print("|---" * (1 + 2 * len(channels)) + "|")
    for lead, row in rmse.iterrows():
        pairs = [f"{row[name, 'model']:.2f} | {row[name, 'persistence']:.2f}" for name in channels]
        print(f"| {lead} h | " + " | ".join(pairs) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the simulated files are kept.")
    parser.add_argument("--grid", default="O13", help="The demo has 1,152 points, and O13 1,144.")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as catalog:
        project = regridded_demo(arguments.folder, arguments.grid, catalog)
        build_dataset(BuildRequest(project, DATASET))
        folder = project.folder(DATASET)
        settings = project.dataset(DATASET).training
        started = time.process_time()
        run = train(folder, "graph", settings, TrainingMonitor())
        seconds = time.process_time() - started
        scores = pd.DataFrame(evaluate(folder, "graph", TrainingMonitor())["scores"])
        stopped_at, resumed = stopped_and_resumed(folder, settings)

    rmse = scores.pivot_table("rmse", "lead_hours", ["channel", "forecast"])
    print_table(rmse)
    by_forecast = rmse.stack("channel")
    worst = (by_forecast["model"] / by_forecast["persistence"]).max()
    print(f"\nRMSE on {arguments.grid}, after {run['step']} steps in {seconds:.0f} s of CPU time.")
    print(f"At its worst lead and channel, the model has {worst:.0%} of persistence's error.")
    if worst >= 1:
        raise SystemExit("The model does not beat persistence at every lead.")
    if resumed["params_hash"] != run["params_hash"]:
        raise SystemExit(f"A run that was stopped at step {stopped_at} ends with other weights.")
    print(f"A run that was stopped at step {stopped_at} and resumed ends with the same bits.")


if __name__ == "__main__":
    main()
