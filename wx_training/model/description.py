"""All that there is to know about a trained model, besides its weights and its computation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wx_catalog.artifacts.normalizer import Normalizer, transform_of
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid
from wx_catalog.settings.training import MAX_MEMBERS
from wx_catalog.times import TimeAxis, TimeSpacing

DEFAULT_LEAD_HOURS = 72


@dataclass(frozen=True, eq=False)
class ModelDescription:
    """What a model takes and gives. Fields are (lat, lon), with a point grid as one row."""

    channels: list[str]
    units: list[str]  # Of each channel.
    seen: list[str]  # The channels that an initial state must have.
    predicted: list[str]
    history: int
    step: TimeSpacing
    calendar: str
    forcings: list[str]
    members: int  # As it was trained. 1 is no ensemble.
    seed: int
    methods: list[dict[str, Any]]  # Each channel's method of normalization.
    params_hash: str
    dataset_version: str  # That it was trained on.
    grid: Grid
    interior: NDArray[np.bool_]  # False on the rim.
    statistics: Mapping[str, NDArray[Any]]  # Each (channel,), `offset` and `scale` among them.
    static: Mapping[str, NDArray[np.float32]]

    @cached_property
    def normalizer(self) -> Normalizer:
        """Normalizes states of all channels, as in training."""
        transforms = [transform_of(method) for method in self.methods]
        return Normalizer.of(self.statistics["offset"], self.statistics["scale"], transforms)

    @property
    def given(self) -> list[str]:
        """The channels whose true values a forecast needs at every lead, if only on the rim."""
        if not self.interior.all():
            return self.seen
        return [channel for channel in self.channels if channel not in self.predicted]

    def times_from(self, start: int) -> TimeAxis:
        """An axis of one time, in seconds since 1970, which goes on in the model's steps."""
        return _AxisWithStep(np.array([start], np.int64), self.calendar, spacing=self.step)

    def ensemble_size(self, members: int | None) -> int:
        """How many members to forecast: as many as in training, unless `members` says."""
        if members is None:
            return self.members
        if not isinstance(members, int | np.integer) or not 1 <= members <= MAX_MEMBERS:
            raise WxError(f"`members` is {members!r}. Give a whole number from 1 to {MAX_MEMBERS}.")
        if self.members == 1 and members > 1:
            raise WxError(
                f"The model is no ensemble, so its {members} members would all be alike. Train "
                "one with `members` and `loss: crps`."
            )
        return int(members)


@dataclass(frozen=True, eq=False)
class _AxisWithStep(TimeAxis):
    spacing: TimeSpacing = field(kw_only=True)

    @cached_property
    def step(self) -> TimeSpacing:
        return self.spacing


def lead_steps(lead_hours: float | None, step_hours: float, warn: Callable[[str], None]) -> int:
    """Return the whole number of time steps in a lead, which is 72 h if none is given."""
    if lead_hours is None:
        return max(int(DEFAULT_LEAD_HOURS / step_hours), 1)
    if not 1 <= lead_hours / step_hours <= 100_000:
        raise WxError(f"A lead of {lead_hours:g} h is not 1 to 100,000 steps of {step_hours:g} h.")
    steps = round(lead_hours / step_hours)
    if not math.isclose(steps * step_hours, lead_hours):
        steps = int(lead_hours / step_hours)
        warn(
            f"A lead of {lead_hours:g} h is no whole number of steps of {step_hours:g} h, so the "
            f"longest is {steps * step_hours:g} h."
        )
    return steps
