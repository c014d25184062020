"""The types and limits of a stream's keywords. The docstring of `Stream` says what each means."""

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

SettingsType = TypeVar("SettingsType", bound=Settings)


def _as_list(value: Any) -> Any:
    if isinstance(value, set | frozenset) and all(isinstance(item, str) for item in value):
        return sorted(value)  # Its own order differs from one process to the next.
    return [value] if isinstance(value, str | int | np.integer) else value


def _as_pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | np.integer) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Pair = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_as_pair)]
Hours = Annotated[list[Annotated[int, Field(ge=0, lt=24)]], BeforeValidator(_as_list)]


class BatchSettings(Settings):
    """The keywords that decide what the batches hold. A saved state records them.

    A further field needs a default here that gives the same batches as a stream without it, and
    that default must never change: it is what a saved state means by lacking the key.
    """

    split: str
    batch_size: PositiveInt
    seed: Annotated[int, Field(ge=0, lt=2**64)]
    history: PositiveInt
    num_steps: NonNegativeInt
    stride: PositiveInt
    channels: list[str]
    target_channels: list[str]
    patch_size: Pair | None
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
    crop: Pair | None = None

    @property
    def window_length(self) -> int:
        """Frames in a window, inputs and targets together."""
        return self.history + self.num_steps


class DeliverySettings(Settings):
    """The keywords that decide how batches are read and where they go, but never their values."""

    num_workers: PositiveInt | None
    prefetch_batches: NonNegativeInt
    device_prefetch: NonNegativeInt | None
    reader: Literal["fused", "staged", "pinned", "gpudirect"] | None
    cache: Literal["device"] | None
    direct_io: bool | None
    backend: str | None
    num_devices: PositiveInt | None
    sharding: Any
    rank: NonNegativeInt
    world_size: PositiveInt
    verify: Literal["first", "always", "never"]
    timeout: PositiveFloat | None


def check_keywords(model: type[SettingsType], **keywords: Any) -> SettingsType:
    """Build `model` from keywords of `Stream`, or raise a WxError with a line for each bad one."""
    try:
        return model(**keywords)
    except ValidationError as error:
        # In reverse, so that a keyword with several faults keeps its first.
        causes = {str(fault["loc"][0]): fault["msg"] for fault in reversed(error.errors())}
        lines = [f"Stream({name}={keywords[name]!r:.80}): {why}" for name, why in causes.items()]
        raise WxError("\n".join(lines)) from None
