"""What the Launchpad can tell a training or a scoring."""

from typing import Any

import dagster as dg
from pydantic import Field, create_model

from wx_catalog.settings.overrides import Overrides, as_assignments, parse_overrides
from wx_catalog.settings.training import TrainingSettings

_PREFILLED = ("steps", "batch_size", "learning_rate", "model")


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


def prefilled_launch(settings: TrainingSettings) -> type[TrainingLaunch]:
    """A `TrainingLaunch` for which the Launchpad shows the usual settings with these values."""
    fields: dict[str, Any] = {}
    for name in _PREFILLED:
        field = TrainingLaunch.model_fields[name]
        prefilled = Field(getattr(settings, name), description=field.description)
        fields[name] = (field.annotation, prefilled)
    return create_model(TrainingLaunch.__name__, __base__=TrainingLaunch, **fields)


def overrides_of(launch: TrainingLaunch) -> Overrides:
    """The settings that a launch gives in place of those in wx.yaml.

    A value that was left as the Launchpad showed it is none, so a run that resumes keeps its own.
    """
    not_settings = {"run", "version", "fit", "set"}
    named = launch.model_dump(exclude=not_settings, exclude_none=True, exclude_defaults=True)
    return parse_overrides([*launch.set, *as_assignments(named)], fit=launch.fit)
