"""The `stats:` key: what is measured, and how each channel is normalized."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from wx_catalog.settings.base import Settings

EVERY_OTHER = "*"


class Normalization(Settings):
    method: Literal["standard", "minmax", "log", "categorical", "none"] = "standard"
    epsilon: PositiveFloat | None = None
    top: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_options(self) -> "Normalization":
        for option, method in (("epsilon", "log"), ("top", "categorical")):
            if getattr(self, option) is not None and self.method != method:
                raise ValueError(f"`{option}` goes with `method: {method}` only")
        return self


def _by_channel(given: Any) -> Any:
    """One word stands for every channel, and for a channel's whole mapping."""
    given = {EVERY_OTHER: given} if isinstance(given, str) else given
    if not isinstance(given, dict):
        return given
    return {str(k): {"method": how} if isinstance(how, str) else how for k, how in given.items()}


def _as_text(given: Any) -> Any:
    if isinstance(given, int | float):
        raise ValueError("YAML reads this version as a number. Put it in quotes")
    return given


class StatsConfig(Settings):
    weighting: Literal["area", "none"] = "area"
    strides: Annotated[list[PositiveInt], AfterValidator(lambda s: sorted(set(s)))] = [1]
    normalize: Annotated[dict[str, Normalization], BeforeValidator(_by_channel)] = {}
    folder: str | None = Field(default=None, min_length=1)
    version: Annotated[str | None, BeforeValidator(_as_text)] = None
    dataset: str | None = None

    @model_validator(mode="after")
    def _one_lender(self) -> "StatsConfig":
        if self.folder and self.version:
            raise ValueError("statistics come from `folder` or from `version`, not from both")
        if self.dataset and not self.version:
            raise ValueError("`dataset` needs the `version` to take statistics from")
        return self

    def normalization(self, channel: str) -> Normalization:
        return self.normalize.get(channel) or self.normalize.get(EVERY_OTHER) or Normalization()
