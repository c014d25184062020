"""The `model` asset, which trains in a process of its own so that JAX stays out of Dagster's."""

import sys
import warnings
from typing import Any

import dagster as dg
from pydantic import Field, ValidationError

from wx_assets.config.project import Project
from wx_assets.config.schema import identifier
from wx_assets.defs.builds import RESOURCE, as_failure
from wx_training.errors import WxError
from wx_training.train.settings import TrainingSettings

_TIME_TO_SAVE = 300  # Seconds that a terminated trainer gets to write its checkpoint.


class TrainingLaunch(dg.Config):
    """What is left out comes from `training:` in wx.yaml."""

    run: str = Field(default="default", description="The run's name. An existing run resumes.")
    version: str | None = Field(
        None, description="The dataset version of a new run. Default: the latest."
    )
    steps: int | None = Field(default=None, description="The step to stop at.")


def model_asset(dataset: str) -> dg.AssetsDefinition:
    @dg.asset(
        key=[dataset, "model"],
        deps=[dg.AssetKey([dataset, "dataset"])],
        group_name=f"{identifier(dataset)}_training",
        description="The reference forecast model, trained from the dataset's stream.",
        required_resource_keys={RESOURCE},
    )
    def model(
        context: dg.AssetExecutionContext, config: TrainingLaunch
    ) -> dg.MaterializeResult[Any]:
        with as_failure():
            project = context.resources.wx.project
            result = _train(context, project, dataset, config)
        path = project.folder(dataset).results.shelf("model") / result["model_version"]
        return dg.MaterializeResult(
            data_version=dg.DataVersion(result["model_version"]), metadata={**result, "path": path}
        )

    return model


def _train(
    context: dg.AssetExecutionContext, project: Project, dataset: str, launch: TrainingLaunch
) -> dict[str, Any]:
    extras = {
        "catalog": str(project.catalog),
        "output": str(project.output),
        "dataset": dataset,
        "run": launch.run,
        "version": launch.version,
        "settings": _settings(project.dataset(dataset).training, launch).model_dump(),
    }
    client = dg.PipesSubprocessClient(termination_timeout_seconds=_TIME_TO_SAVE)
    command = [sys.executable, "-P", "-m", "wx_assets.trainer"]
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # Pipes' own.
        finished = client.run(command=command, context=context, extras=extras)
    (report,) = finished.get_custom_messages()
    if "error" in report:
        raise WxError(report["error"])
    return report["result"]


def _settings(configured: TrainingSettings, launch: TrainingLaunch) -> TrainingSettings:
    overrides = launch.model_dump(exclude={"run", "version"}, exclude_none=True)
    try:
        return TrainingSettings(**{**configured.model_dump(), **overrides})
    except ValidationError as error:
        causes = (f"`{e['loc'][0]}` is {e['input']}: {e['msg']}." for e in error.errors())
        raise WxError("\n".join(causes)) from None
