"""What a training run can be told."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
)

from wx_catalog.settings.base import Settings

_FREE_TO_CHANGE = {"steps", "checkpoint_every", "keep_checkpoints", "devices", "launcher"}


def _from_start(schedule: dict[int, int]) -> dict[int, int]:
    return dict(sorted({0: 1, **schedule}.items()))


Rollout = Annotated[
    dict[NonNegativeInt, PositiveInt],
    BeforeValidator(lambda given: {0: given} if isinstance(given, int) else given),
    AfterValidator(_from_start),
]
Words = Annotated[
    list[str],
    BeforeValidator(
        lambda given: [str(word) for word in given] if isinstance(given, list) else given
    ),
]


class TrainingSettings(Settings):
    """docs/training.md explains each."""

    steps: PositiveInt = 8000
    batch_size: PositiveInt = 8
    seed: int = Field(default=0, ge=0, lt=2**32)
    learning_rate: float = Field(default=4e-3, gt=0)
    decay_steps: int = Field(default=8000, ge=2)
    optimizer: str | None = None
    optimizer_options: dict[str, JsonValue] = {}
    model: str | None = None
    model_options: dict[str, JsonValue] = {}
    init_from: str | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    history: PositiveInt = 2
    rollout: Rollout = {0: 1, 6800: 4, 7850: 8}
    input_only: Words = []
    output_only: Words = []
    channel_weights: dict[str, NonNegativeFloat] = {}
    rim: NonNegativeInt = 0
    validation_split: str | None = None
    validate_every: NonNegativeInt = 1000
    validation_windows: PositiveInt = 256
    checkpoint_every: PositiveInt = 500
    keep_checkpoints: int = Field(default=3, ge=2)
    devices: PositiveInt | None = None
    launcher: Words = []

    def fixed(self) -> dict[str, Any]:
        """The settings that decide the result, and so must hold for the life of a run."""
        return self.model_dump(mode="json", exclude=_FREE_TO_CHANGE)

    def rollout_after(self, step: int) -> int:
        """The length of the update that follows `step` finished ones."""
        return self.rollout[max(start for start in self.rollout if start <= step)]
