"""All Dagster definitions of one `wx.yaml`."""

from pathlib import Path

import dagster as dg

from wx_assets.config.project import Project
from wx_assets.config.schema import identifier
from wx_assets.defs.builds import RESOURCE, builds_resource
from wx_assets.defs.data import data_assets
from wx_assets.defs.model import model_asset


def job_name(dataset: str, action: str) -> str:
    return f"{action}_{identifier(dataset)}"


def build_definitions(config_path: Path) -> dg.Definitions:
    project = Project.load(config_path)
    assets, jobs = [], []
    for dataset in project.config.datasets:
        selections = {
            "build": (data_assets(dataset), "Brings the dataset up to date with its files."),
            "train": ([model_asset(dataset)], "Trains or resumes a run."),
        }
        for action, (selection, description) in selections.items():
            assets += selection
            name = job_name(dataset, action)
            jobs.append(dg.define_asset_job(name, selection, description=description))
    return dg.Definitions(
        assets=assets,
        jobs=jobs,
        resources={RESOURCE: builds_resource(project.path)},
        executor=dg.in_process_executor,  # A process for each step would cost 3 s a step.
    )
