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
    """Weights of the loss that grow with pressure: a level weighs `max(level / reference, min)`.

    Attributes:
        reference: A pressure in the levels' units, such as 1000, or the `mean` or the `sum` of each
            variable's own levels.
        min: The least weight of a level.
    """

    reference: PositiveFloat | Literal["mean", "sum"] = "mean"
    min: NonNegativeFloat = 0


class TrainingSettings(Settings):
    """The settings of a training run.

    List a new setting in `RECORDED_IF_CHANGED` if it affects the weights, else in `NOT_RECORDED`.

    Attributes:
        steps: The training step to stop at.
        batch_size: The windows in a batch, over all devices and hosts.
        seed: Seeds the weights, the model's random keys and the order of the data.
        learning_rate: The peak rate, reached after a warm-up over a twentieth of `decay_steps`.
        schedule: With `fixed`, the rate decays over `decay_steps`. With `fit`, a new run decays
            over its own `steps`, and each stage of `rollout` keeps its share of the run. `wx init`
            writes `fit`.
        decay_steps: The step by which the rate has fallen to a hundredth, where it stays. Raise it
            along with `steps`.
        optimizer: Your own optimizer, as `module:name`. By default AdamW, with gradients clipped to
            norm 1.
        optimizer_options: The optimizer's keyword arguments. AdamW's `weight_decay` is 0.1.
        model: Your own network, as `module:name`. By default the reference model for the grid.
        model_options: The network's keyword arguments, such as `width` and `depth`.
        init_from: `RUN` or `DATASET/RUN`, whose last weights a new run starts from. Add `@best` or
            `@STEP` for another checkpoint.
        precision: `float32`, or `bfloat16` inside the network. Weights and the loss stay float32.
        history: How many time steps the model sees.
        rollout: How many time steps the model is rolled out, from each of these training steps on.
            Before the first entry it is one. One number holds for the whole run.
        input_only: Channels that are seen but not predicted. They get their **true** values at
            every lead, in scores too. Categorical channels are always input-only, and one-hot.
        output_only: Channels that are predicted outright and never seen, such as precipitation.
        forcings: What the model sees of time and place: any of a stream's forcings, or `[]` for
            none. It gets `tisr` scaled to about 1.
        loss: `mse`, `mae`, `crps` for an ensemble, or your own as `module:name`.
        members: How many ensemble members are forecast from each window.
        ema: Makes the model a moving average of the weights, which keeps this share of itself at
            each step, such as 0.999, and less in the first steps.
        channel_weights: Weights in the loss by channel or variable, such as `{t2m: 2}`. All others
            weigh 1.
        level_weights: Also weights each level by its pressure.
        lead_weights: With `falling`, lead n of a rollout counts 1/n. With `equal`, all count alike.
        rim: How many points at the edge get true values at every lead, and count in no loss or
            score. A point grid has no edge, and refuses it.
        validation_split: The split to validate on. By default `val`, or else one that is called
            valid, validation, validate or dev, in upper or lower case.
        validate_every: Steps between validations, or 0 for none. A validation uses the longest
            rollout, and does not affect training.
        validation_windows: How many windows a validation uses, rounded up to whole batches. They
            are always the same ones.
        checkpoint_every: Steps between checkpoints. Each validation saves one too.
        keep_checkpoints: How many of the last checkpoints are kept, besides the best.
        recompute: Runs the network again for the gradient, so that a long rollout keeps only its
            states in memory. The weights may then differ by rounding.
        tensorboard: Also writes the losses to `runs/NAME/tensorboard`. It needs the extra
            `tensorboard`.
        devices: How many devices of each host to train on. By default all. Scoring uses all.
        launcher: A command to put before the trainer's, such as `[srun, -N4]`.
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
