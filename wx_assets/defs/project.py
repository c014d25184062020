"""All Dagster definitions of one `wx.yaml`."""

import os
from pathlib import Path
from typing import Any

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.defs.common import DatasetRef
from wx_assets.defs.data import INPUTS, data_assets, input_asset
from wx_assets.defs.sensors import rehash_schedule, retrain_sensor, watch_sensor
from wx_assets.defs.tasks import sweep_op, trace_op
from wx_assets.defs.training import training_assets


def load_definitions(
    config: str | os.PathLike[str] = "wx.yaml", *, running: bool = False
) -> dg.Definitions:
    """Assets, checks, jobs, sensors and schedules, for `Definitions.merge`.

    They need no resources. With `running`, sensors and schedules start switched on.
    """
    project = Project.load(Path(config))
    return dg.Definitions.merge(
        *(_of_dataset(project, name, running) for name in project.config.datasets), dg.Definitions()
    )


def _of_dataset(project: Project, dataset: str, running: bool) -> dg.Definitions:
    ref, automation = DatasetRef(project.path, dataset), project.dataset(dataset).automation
    data, training = data_assets(ref), training_assets(ref)
    in_process: Any = {"executor_def": dg.in_process_executor}  # A process more would cost 3 s.
    build, train = (
        dg.define_asset_job(ref.name(action), assets, description=text, **in_process)
        for action, assets, text in (
            ("build", [data], "Brings the dataset up to date with its files."),
            ("train", training, "Trains or resumes a run, and scores it."),
        )
    )
    tasks = [
        dg.GraphDefinition(ref.name(action), node_defs=[op]).to_job(description=text, **in_process)
        for action, op, text in (
            ("sweep", sweep_op(ref), "Builds with other splits or statistics, beside the latest."),
            ("trace", trace_op(ref), "Traces a run to its files, or a file to its runs."),
        )
    ]
    sensors = [watch_sensor(ref, build, automation, running=running)]
    if automation.retrain:
        sensors.append(retrain_sensor(ref, train, automation, running=running))
    cron = automation.rehash
    return dg.Definitions(
        assets=[*(input_asset(ref, name) for name in INPUTS), data, *training],
        jobs=[build, train, *tasks],
        sensors=sensors,
        schedules=[rehash_schedule(ref, build, cron, running=running)] if cron else [],
    )
