"""The assets `model` and `scores`. Each has its work done by a trainer process, which has JAX."""

from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from wx_assets.config.schema import identifier
from wx_assets.defs.dataset_ref import DatasetRef, running_step
from wx_assets.defs.supervisor import run_trainer
from wx_assets.defs.training_metadata import model_metadata, scores_metadata
from wx_catalog.artifacts.folder import check_name
from wx_catalog.artifacts.manifest import FORMAT
from wx_catalog.artifacts.runs import lineage
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import (
    Overrides,
    as_assignments,
    parse_overrides,
    with_overrides,
)


class TrainingLaunch(dg.Config):
    """What is left out comes from the run's own record, or else from `training:` in wx.yaml."""

    run: str = Field(default="default", description="The run's name. An existing run resumes.")
    version: str | None = Field(
        None, description="The dataset version or tag of a new run. Default: the latest."
    )
    model: str | None = Field(None, description="A model of your own, as module:name.")
    steps: int | None = Field(None, description="The step to stop at. Raise it to train on.")
    batch_size: int | None = Field(None, description="Windows in a batch, over all devices.")
    learning_rate: float | None = Field(None, description="The peak, reached after a warm-up.")
    devices: int | None = Field(None, description="Devices on each host. Default: all.")
    fit: bool = Field(default=False, description="Fit a new run's schedule to its steps.")
    set: list[str] = Field(default=[], description="Any training settings, each as KEY=VALUE.")


class ScoringLaunch(dg.Config):
    """Which run to score, and on what."""

    run: str | None = Field(None, description="Default: the run that `model` last materialized.")
    split: str | None = Field(None, description="Default: test, else val.")
    checkpoint: str = Field(default="last", description="last, best or a step.")
    lead_hours: float | None = Field(None, description="The longest lead. Default: 72 h.")
    start_hours: list[int] | None = Field(None, description="Start at these hours only, UTC.")
    version: str | None = Field(None, description="The data to score on. Default: the run's own.")
    members: int | None = Field(None, description="An ensemble's size. Default: as in training.")
    regions: list[str] | None = Field(None, description="Each as NAME=SOUTH,NORTH,WEST,EAST.")


def model_asset(ref: DatasetRef) -> dg.AssetsDefinition:
    """The asset that trains a run, or resumes it."""
    spec = _spec(ref, "model", "dataset", "A forecast model, trained from the dataset's stream.")

    @dg.multi_asset(name=ref.name("model"), specs=[spec])
    def model(context: dg.AssetExecutionContext, config: TrainingLaunch) -> Iterator[Any]:
        with running_step(ref, context.run.run_id) as project:
            check_name(config.run, "run")
            settings = project.dataset(ref.dataset).training
            overrides = _overrides_of(config)
            launcher = with_overrides(settings, overrides).launcher  # It checks them all, too.
            request = {
                "action": "train",
                "run": config.run,
                "version": config.version,
                "settings": settings.model_dump(),
                "overrides": overrides,
            }
            training = yield from run_trainer(context, ref, project, launcher, request)
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(training["model_version"]),
                metadata=model_metadata(project.folder(ref.dataset), training),
                tags=ref.input_version_tags(dataset=training["dataset_version"]),
            )
            ref.on_result(training)

    return model


def scores_asset(ref: DatasetRef) -> dg.AssetsDefinition:
    """The asset that scores a run, and writes its report."""
    description = "RMSE, ACC and bias of a run, beside persistence and climatology."

    @dg.multi_asset(name=ref.name("scores"), specs=[_spec(ref, "scores", "model", description)])
    def scores(context: dg.AssetExecutionContext, config: ScoringLaunch) -> Iterator[Any]:
        with running_step(ref, context.run.run_id) as project:
            folder = project.folder(ref.dataset)
            run = config.run or _last_trained_run(ref, context)
            options = config.model_dump(exclude={"run"}, exclude_none=True)
            request = {"action": "evaluate", "run": run, "options": options}
            launcher = project.dataset(ref.dataset).training.launcher
            scoring = yield from run_trainer(context, ref, project, launcher, request)

            # Another checkpoint than the last is no version of `model`, so its hash stands in.
            model = lineage(folder, run)["model"] or {}
            is_model = model.get("params_hash") == scoring["params_hash"]
            scored_version = model["version"] if is_model else scoring["params_hash"]
            yield dg.MaterializeResult(
                data_version=dg.DataVersion(scoring["version"]),
                metadata=scores_metadata(folder, scoring),
                tags=ref.input_version_tags(model=scored_version),
            )
            ref.on_result(scoring)

    return scores


def _spec(ref: DatasetRef, asset: str, upstream: str, description: str) -> dg.AssetSpec:
    return dg.AssetSpec(
        ref.key(asset),
        deps=[ref.key(upstream)],
        description=description,
        group_name=f"{identifier(ref.dataset)}_training",
        code_version=str(FORMAT),
    )


def _overrides_of(launch: TrainingLaunch) -> Overrides:
    """The settings that a launch gives in place of those in wx.yaml."""
    named = launch.model_dump(exclude={"run", "version", "fit", "set"}, exclude_none=True)
    return parse_overrides([*launch.set, *as_assignments(named)], fit=launch.fit)


def _last_trained_run(ref: DatasetRef, context: dg.AssetExecutionContext) -> str:
    """The run that this very Dagster run trained, else the one that was trained last."""
    records = context.instance.fetch_materializations(ref.key("model"), 100).records
    of_this_run = [record for record in records if record.run_id == context.run.run_id]
    materialization = (of_this_run or records)[0].asset_materialization if records else None
    if materialization is None:
        raise WxError("No model has been trained through Dagster yet. Set `run` in the Launchpad.")
    return str(materialization.metadata["run"].value)
