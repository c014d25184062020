"""The setting `stats`: which statistics are measured, and how each channel is normalized."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wx_catalog.channels import by_channel
from wx_catalog.settings.base import Settings

REMAINING_CHANNELS = "*"  # The key of `normalize` for the channels that it does not name.


class Normalization(Settings):
    """How one channel is normalized.

    Attributes:
        method: `standard`, `std`, `minmax`, `log`, `categorical` or `none`.
        epsilon: For `log`, the scale in log(1 + x / epsilon). By default a hundredth of the
            standard deviation, rounded down to a power of ten.
        top: For `categorical`, how many of the commonest values get a class of their own.
    """

    method: Literal["standard", "std", "minmax", "log", "categorical", "none"] = "standard"
    epsilon: PositiveFloat | None = None
    top: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for option, method in (("epsilon", "log"), ("top", "categorical")):
            if getattr(self, option) is not None and self.method != method:
                raise ValueError(f"`{option}` goes with `method: {method}` only")
        return self

    def identity(self) -> dict[str, Any]:
        """What the statistics' version hashes of this. Never add a key to `always`."""
        return self.non_defaults(always=("method", "epsilon", "top"))

    def method_and_options(self) -> dict[str, Any]:
        """The method with the options that are set, as the statistics record it for a channel."""
        return self.non_defaults(always=("method",))


def _in_long_form(value: Any) -> Any:
    """Spell out the short forms: one word for every channel, or for one channel's mapping."""
    if isinstance(value, str):
        value = {REMAINING_CHANNELS: value}
    if not isinstance(value, dict):
        return value
    by_name = {}
    for channel, normalization in value.items():
        is_one_word = isinstance(normalization, str)
        by_name[str(channel)] = {"method": normalization} if is_one_word else normalization
    return by_name


def _sorted_and_distinct(strides: list[int]) -> list[int]:
    return sorted(set(strides))


def _refuse_number(version: Any) -> Any:
    if isinstance(version, int | float):
        raise ValueError("YAML reads this version as a number. Put it in quotes")
    return version


class StatsConfig(Settings):
    """How a dataset's statistics are measured, or where they are borrowed from.

    Attributes:
        weighting: Whether points are weighted by `area`, or all count alike with `none`.
        strides: The numbers of time steps over which tendencies are measured. `wx train` needs 1.
        normalize: One method for all channels, or one for each by name. By default `standard`.
        folder: Takes the statistics from the `.npy` files in this folder.
        version: Takes them from this version or tag.
        dataset: The dataset that `version` belongs to, if it is another one.
    """

    weighting: Literal["area", "none"] = "area"
    strides: Annotated[list[PositiveInt], AfterValidator(_sorted_and_distinct)] = [1]
    normalize: Annotated[dict[str, Normalization], BeforeValidator(_in_long_form)] = {}
    folder: str | None = Field(default=None, min_length=1)
    version: Annotated[str | None, BeforeValidator(_refuse_number)] = None
    dataset: str | None = None

    @model_validator(mode="after")
    def _check_borrowing(self) -> Self:
        if self.folder and self.version:
            raise ValueError("statistics come from `folder` or from `version`, not from both")
        if self.dataset and not self.version:
            raise ValueError("`dataset` needs the `version` to take statistics from")
        return self

    def spread_over(self, channels: Sequence[str]) -> Self:
        """These settings with each variable under `normalize` replaced by its levels."""
        return self.model_copy(update={"normalize": by_channel(channels, self.normalize)})

    def normalization(self, channel: str) -> Normalization:
        """The entry of `normalize` for a channel, else that for every other, else the default."""
        return (
            self.normalize.get(channel) or self.normalize.get(REMAINING_CHANNELS) or Normalization()
        )

    def identity(self) -> dict[str, Any]:
        """What the statistics' version hashes of these settings. Never add a key to `always`.

        Where borrowed statistics lie is left out: the version hashes what is borrowed instead.
        """
        settings = self.non_defaults(
            always=("weighting", "strides", "normalize"), never=("folder", "version", "dataset")
        )
        settings["normalize"] = {name: entry.identity() for name, entry in self.normalize.items()}
        return settings
