"""All Dagster definitions of one `wx.yaml`."""

import os
from pathlib import Path

import dagster as dg

from wx_assets.config.project import LoadedProject
from wx_assets.config.schema import AutomationConfig
from wx_assets.defs.data_assets import INPUT_ASSETS, data_assets, input_asset
from wx_assets.defs.dataset_ref import DatasetRef
from wx_assets.defs.jobs import sweep_job, trace_job
from wx_assets.defs.sensors import rehash_schedule, retrain_sensor, watch_sensor
from wx_assets.defs.training_assets import model_asset, scores_asset


def load_definitions(
    config: str | os.PathLike[str] = "wx.yaml", *, running: bool = False
) -> dg.Definitions:
    """The assets, checks, jobs, sensors and schedules of a `wx.yaml`, for `Definitions.merge`.

    They need no resources. With `running`, sensors and schedules start switched on.
    """
    project = LoadedProject.load(Path(config))
    definitions = [
        dataset_definitions(DatasetRef(project.path, name), dataset.automation, running=running)
        for name, dataset in project.config.datasets.items()
    ]
    return dg.Definitions.merge(*definitions, dg.Definitions())  # `merge` takes two or more.


def dataset_definitions(
    ref: DatasetRef, automation: AutomationConfig, *, running: bool = False
) -> dg.Definitions:
    """The definitions of one dataset. Its jobs run their steps in one process, which saves 3 s
    for each step."""
    inputs = [input_asset(ref, name) for name in INPUT_ASSETS]
    data = data_assets(ref)
    training = [model_asset(ref), scores_asset(ref)]
    build_job = dg.define_asset_job(
        ref.name("build"),
        [data],
        description="Brings the dataset up to date with its files.",
        executor_def=dg.in_process_executor,
    )
    train_job = dg.define_asset_job(
        ref.name("train"),
        training,
        description="Trains or resumes a run, and scores it.",
        executor_def=dg.in_process_executor,
    )

    sensors = [watch_sensor(ref, build_job, automation, start_enabled=running)]
    if automation.retrain:
        sensors.append(retrain_sensor(ref, train_job, automation, start_enabled=running))
    schedules = []
    if automation.rehash:
        schedules.append(rehash_schedule(ref, build_job, automation.rehash, start_enabled=running))
    return dg.Definitions(
        assets=[*inputs, data, *training],
        jobs=[build_job, train_job, sweep_job(ref), trace_job(ref)],
        sensors=sensors,
        schedules=schedules,
    )
