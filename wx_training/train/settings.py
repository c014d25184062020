"""What a training run can be told."""

from typing import Any

from pydantic import Field

from wx_training.settings import Settings

_FREE_TO_CHANGE = {"steps", "checkpoint_every", "devices"}


class TrainingSettings(Settings):
    steps: int = Field(default=2000, ge=1, description="The step to stop at. Raise it to train on.")
    batch_size: int = Field(default=32, ge=1, description="Windows in a batch, over all devices.")
    seed: int = Field(
        default=0, ge=0, lt=2**32, description="Seeds the weights and the data's order."
    )
    checkpoint_every: int = Field(default=200, ge=1, description="Steps between checkpoints.")
    learning_rate: float = Field(
        default=3e-3, gt=0, description="The peak, reached after a warm-up."
    )
    decay_steps: int = Field(
        default=2000, ge=2, description="The step by which the rate has fallen to a twentieth."
    )
    history: int = Field(default=2, ge=1, description="Time steps that the model sees.")
    width: int = Field(default=24, ge=1, description="Features in each hidden layer.")
    depth: int = Field(default=4, ge=1, description="Hidden layers.")
    devices: int | None = Field(
        default=None, ge=1, description="Devices to train on. Default: all."
    )

    def fixed(self) -> dict[str, Any]:
        """The settings that decide the result, and so must hold for the life of a run."""
        return self.model_dump(exclude=_FREE_TO_CHANGE)
