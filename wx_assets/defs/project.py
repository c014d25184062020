"""All Dagster definitions of one `wx.yaml`."""

import os
from pathlib import Path

import dagster as dg

from wx_assets.config.outline import load_outline
from wx_assets.config.project import settings_file
from wx_assets.defs.data_assets import data_assets
from wx_assets.defs.dataset_ref import DatasetRef
from wx_assets.defs.jobs import answer_assets, compare_job, sweep_job, trace_job
from wx_assets.defs.sensors import rehash_schedule, retrain_sensor, watch_sensor
from wx_assets.defs.training_assets import model_asset, scores_asset


def load_definitions(
    config: str | os.PathLike[str] = "wx.yaml", *, running: bool = False
) -> dg.Definitions:
    """The assets, checks, jobs, sensors and schedules of a `wx.yaml`, for `Definitions.merge`.

    They need no resources. With `running`, sensors and schedules start switched on. If the file
    has a mistake and DAGSTER_HOME is set, they are those from before the mistake.
    """
    path = settings_file(Path(config))
    outline = load_outline(path)
    definitions = [
        dataset_definitions(DatasetRef(path, name, outline), running=running)
        for name in outline.datasets
    ]
    return dg.Definitions.merge(*definitions, dg.Definitions())  # `merge` takes two or more.


def dataset_definitions(ref: DatasetRef, *, running: bool = False) -> dg.Definitions:
    """The definitions of one dataset. Its jobs run their steps in one process, which saves 3 s
    for each step."""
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
        description=(
            f"Trains the run `default` for {ref.outline.training.steps:,} steps, and scores it. "
            "Shift-click on Materialize to name a run and choose its settings."
        ),
        executor_def=dg.in_process_executor,
    )

    automation = ref.outline.automation
    sensors = [watch_sensor(ref, build_job, start_enabled=running and automation.watch)]
    if automation.retrain:
        sensors.append(retrain_sensor(ref, train_job, start_enabled=running))
    schedules = []
    if automation.rehash:
        schedules.append(rehash_schedule(ref, build_job, automation.rehash, start_enabled=running))
    return dg.Definitions(
        assets=[data, *training, *answer_assets(ref)],
        jobs=[build_job, train_job, sweep_job(ref), trace_job(ref), compare_job(ref)],
        sensors=sensors,
        schedules=schedules,
    )
