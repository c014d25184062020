"""The settings under `training:` in wx.yaml, and which of them a run must keep for life.

Each checkpoint holds a *record* of the settings that decide the weights. A run resumes from that
record, and the versions of its `model` and `scores` hash it.
So the record of a run that already exists must stay the same when wx gains a setting.
"""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from wx_catalog.errors import differences, listing
from wx_catalog.settings.base import Settings

LOSS_NAMES = ("mse", "mae", "crps")
MAX_MEMBERS = 1000


def _number_as_schedule(value: Any) -> Any:
    return {0: value} if isinstance(value, int) else value


def _start_at_step_zero(schedule: dict[int, int]) -> dict[int, int]:
    return dict(sorted({0: 1, **schedule}.items()))


def _items_as_text(value: Any) -> Any:
    """YAML reads the 4 of `[srun, -n, 4]` as a number."""
    return [str(item) for item in value] if isinstance(value, list) else value


def _refuse_repeats(names: list[str]) -> list[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name!r} is listed twice. List it once")
    return names


def _check_loss(name: str) -> str:
    if name not in LOSS_NAMES and ":" not in name:
        raise ValueError(f"{name!r} is none of {listing(LOSS_NAMES)}, nor your own as module:name")
    return name


# From each training step on, the number of time steps that the model is rolled out.
RolloutSchedule = Annotated[
    dict[NonNegativeInt, PositiveInt],
    BeforeValidator(_number_as_schedule),
    AfterValidator(_start_at_step_zero),
]
TextList = Annotated[list[str], BeforeValidator(_items_as_text)]

# What a model sees of the Sun and the time, unless `forcings` says otherwise.
_USUAL_FORCINGS = ("cos_zenith", "sin_day", "cos_day", "sin_year", "cos_year")


class LevelWeights(Settings):
    """Weights of the loss that grow with pressure: a level weighs `max(level / reference, min)`."""

    # A pressure in the levels' units, or the mean or the sum of each variable's own levels.
    reference: PositiveFloat | Literal["mean", "sum"] = "mean"
    min: NonNegativeFloat = 0


class TrainingSettings(Settings):
    """The settings of a training run.

    List a new setting in `RECORDED_IF_CHANGED` if it affects the weights, else in `NOT_RECORDED`.
    """

    steps: PositiveInt = 8000
    batch_size: PositiveInt = 8
    seed: int = Field(default=0, ge=0, lt=2**32)
    learning_rate: float = Field(default=4e-3, gt=0)
    schedule: Literal["fixed", "fit"] = "fixed"
    decay_steps: int = Field(default=8000, ge=2)
    optimizer: str | None = None
    optimizer_options: dict[str, JsonValue] = {}
    model: str | None = None
    model_options: dict[str, JsonValue] = {}
    init_from: str | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    history: PositiveInt = 2
    rollout: RolloutSchedule = {0: 1, 6800: 4, 7850: 8}
    input_only: TextList = []
    output_only: TextList = []
    forcings: Annotated[TextList, AfterValidator(_refuse_repeats)] = list(_USUAL_FORCINGS)
    loss: Annotated[str, AfterValidator(_check_loss)] = "mse"
    members: int = Field(default=1, ge=1, le=MAX_MEMBERS)
    ema: float | None = Field(default=None, gt=0, lt=1)
    channel_weights: dict[str, NonNegativeFloat] = {}
    level_weights: LevelWeights | None = None
    lead_weights: Literal["falling", "equal"] = "falling"
    rim: NonNegativeInt = 0
    validation_split: str | None = None
    validate_every: NonNegativeInt = 1000
    validation_windows: PositiveInt = 256
    checkpoint_every: PositiveInt = 500
    keep_checkpoints: int = Field(default=3, ge=2)
    recompute: bool = False
    tensorboard: bool = False
    devices: PositiveInt | None = None
    launcher: TextList = []

    # The settings that every record holds. This set is part of the format, and never changes.
    ALWAYS_RECORDED: ClassVar[set[str]] = {
        "batch_size",
        "seed",
        "learning_rate",
        "decay_steps",
        "optimizer",
        "optimizer_options",
        "model",
        "model_options",
        "init_from",
        "precision",
        "history",
        "rollout",
        "input_only",
        "output_only",
        "channel_weights",
        "rim",
        "validation_split",
        "validate_every",
        "validation_windows",
    }
    # Further settings that affect the weights, each with the value (as JSON holds it) that trains
    # as wx does without the setting. A record leaves that value out, and a missing key means it.
    RECORDED_IF_CHANGED: ClassVar[dict[str, JsonValue]] = {
        "forcings": list(_USUAL_FORCINGS),
        "loss": "mse",
        "level_weights": None,
        "lead_weights": "falling",
        "schedule": "fixed",
        "members": 1,
        "ema": None,
    }
    # Settings that do not affect the weights, and that no record holds.
    NOT_RECORDED: ClassVar[set[str]] = {
        "steps",
        "checkpoint_every",
        "keep_checkpoints",
        "recompute",
        "tensorboard",
        "devices",
        "launcher",
    }
    # Settings that may change when a run resumes.
    CHANGEABLE: ClassVar[set[str]] = NOT_RECORDED | {
        "validation_split",
        "validate_every",
        "validation_windows",
    }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Rebuild a run's settings from its record. Those never recorded take their defaults."""
        return cls(**cls._completed(record))

    def record(self) -> dict[str, Any]:
        """Return the settings that decide the result, as checkpoints store and versions hash."""
        record = self.model_dump(mode="json", include=self.ALWAYS_RECORDED)
        values = self.model_dump(mode="json")
        for name, implied in self.RECORDED_IF_CHANGED.items():
            if values[name] != implied:
                record[name] = values[name]
        return record

    def differences_from(self, record: dict[str, Any]) -> list[str]:
        """Return a line for each setting that would train other weights than this record's."""
        return differences(self._decisive(record), self._decisive(self.record()))

    def rollout_after(self, step: int) -> int:
        """Return the rollout length of the update that follows `step` finished ones."""
        latest_start = max(start for start in self.rollout if start <= step)
        return self.rollout[latest_start]

    def rollout_steps(self, start: int, stop: int) -> int:
        """Return the sum of the rollout lengths of the updates from step `start` to `stop`."""
        edges = [start, *(step for step in self.rollout if start < step < stop), stop]
        return sum((end - begin) * self.rollout_after(begin) for begin, end in pairwise(edges))

    @classmethod
    def _decisive(cls, record: dict[str, Any]) -> dict[str, Any]:
        """The part of a record that decides the weights."""
        completed = cls._completed(record)
        return {name: value for name, value in completed.items() if name not in cls.CHANGEABLE}

    @classmethod
    def _completed(cls, record: dict[str, Any]) -> dict[str, Any]:
        """The record, with what each missing key means filled in."""
        return cls.RECORDED_IF_CHANGED | record
