"""A stream's keywords, checked. `Content` decides the batches; `Delivery` never does."""

from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from wx_catalog.errors import WxError
from wx_catalog.grids.region import Region
from wx_catalog.settings.base import Settings

Checked = TypeVar("Checked", bound=Settings)


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | np.integer) else given


def _as_pair(given: Any) -> Any:
    return (given, given) if isinstance(given, int | np.integer) else given


Names = Annotated[list[str], BeforeValidator(_as_list)]
Hours = Annotated[list[Annotated[int, Field(ge=0, lt=24)]], BeforeValidator(_as_list)]


class BatchSettings(Settings):
    split: str
    batch_size: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**64)]
    history: PositiveInt
    num_steps: NonNegativeInt
    stride: PositiveInt
    channels: list[str]
    target_channels: list[str]
    patch_size: Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_as_pair)] | None
    region: Region | None
    samples_per_year: PositiveInt | None
    start_hours: Hours | None
    events: dict[str, NonNegativeFloat] | Names | None
    forcings: Names
    fill_nan: Annotated[float, Field(allow_inf_nan=True)]
    shuffle: bool
    drop_last: bool
    passes: PositiveInt | None
    normalize: bool
    differences: bool

    @property
    def length(self) -> int:
        """Frames in a window."""
        return self.history + self.num_steps


class DeliverySettings(Settings):
    num_workers: PositiveInt | None
    prefetch_batches: NonNegativeInt
    device_prefetch: NonNegativeInt | None
    reader: Literal["fused", "staged", "pinned", "gpudirect"] | None
    direct_io: bool | None
    backend: str | None
    num_devices: PositiveInt | None
    sharding: Any
    rank: NonNegativeInt
    world_size: PositiveInt
    verify: Literal["first", "always", "never"]
    timeout: PositiveFloat | None


def checked(model: type[Checked], keywords: dict[str, Any]) -> Checked:
    """Build `model` from those of `keywords` that it has."""
    try:
        return model(**{name: keywords[name] for name in model.model_fields})
    except ValidationError as error:
        causes = {str(each["loc"][0]): each["msg"] for each in reversed(error.errors())}
        lines = (f"Stream({name}={keywords[name]!r:.80}): {why}" for name, why in causes.items())
        raise WxError("\n".join(lines)) from None
