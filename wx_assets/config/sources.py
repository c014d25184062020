"""The setting `source:`: where files are, and what they do not say themselves."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from wx_assets.config.dates import Period
from wx_catalog.errors import WxError, listing
from wx_catalog.settings.base import Settings


def _as_text(given: Any) -> Any:
    """YAML takes a name such as 850 for a number."""
    return str(given) if type(given) is int else given


def _as_date(given: Any) -> str:
    Period.parse(str(given))
    return str(given)


Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]


class Axes(Settings):
    time: str | None = None
    level: str | None = None
    channel: str | None = None
    member: str | None = None
    lead: str | None = None
    lat: str | None = None
    lon: str | None = None


class EvenAxis(Settings):
    first: float
    step: float


class ReadOptions(Settings):
    """Each option overrules the file and its `data.json`."""

    channel_names: list[Name] | None = None
    h5_path: str | None = None
    group: str | None = None
    axes: Axes | None = None
    lat: list[float] | EvenAxis | None = None
    lon: list[float] | EvenAxis | None = None
    time_units: str | None = Field(default=None, pattern=" since ")
    start: Annotated[str, BeforeValidator(_as_date)] | None = None
    step_hours: float | None = Field(default=None, ge=1 / 3600)
    shift_hours: float | None = Field(default=None, ge=-1e6, le=1e6)
    short_leap_year: Literal["no_feb_29", "no_dec_31"] | None = None
    fill_value: float | None = None
    member: int | str | None = None
    lead_hours: float | None = None
    select: dict[str, int | float | str] | None = None
    rename: dict[Name, Name] | None = None
    units: dict[Name, Name] | None = None
    preliminary: bool | None = None
    reader: str | None = None

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.start is not None and self.step_hours is None:
            raise ValueError("`start` needs `step_hours` beside it")
        return self

    def degrees(self, axis: str, length: int) -> NDArray[np.float64] | None:
        if isinstance(given := getattr(self, axis), EvenAxis):
            return given.first + given.step * np.arange(length)
        if given is not None and len(given) != length:
            raise WxError(
                f"it has {length} points along {axis}, but {len(given)} are given. "
                f"Correct `{axis}` on its source, or in data.json"
            )
        return None if given is None else np.array(given, np.float64)

    def counted_times(self, count: int) -> NDArray[np.int64]:
        """Seconds since 1970, from `start` by `step_hours`."""
        fields = Period.parse(str(self.start)).fields
        text = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(
            *fields, *(0, 1, 1, 0, 0, 0)[len(fields) :]
        )
        step = round(3600 * (self.step_hours or 0))
        return np.datetime64(text, "s").astype(np.int64) + step * np.arange(count, dtype=np.int64)

    def unused(self, used: Collection[str], kind: str) -> list[str]:
        """A note on the options that a format has no use for."""
        given = self.model_dump(exclude_none=True).keys() - {
            "rename",
            "units",
            "preliminary",
            "shift_hours",
            "member",
        }
        others = sorted(given - set(used))
        return [f"{kind} has no use for {listing(others)}, which its source sets"] * bool(others)


class SourceConfig(ReadOptions):
    path: str = Field(min_length=1)
    anonymous: bool = False
    dataset: Name | None = None
    version: Name | None = None

    def options(self, member: Any = None) -> ReadOptions:
        """`member` is the dataset's, for a source that has none of its own."""
        own = self.model_dump(include=set(ReadOptions.model_fields), exclude_none=True)
        return ReadOptions(**{"member": member} | own)


def _as_sources(given: Any) -> list[Any]:
    entries = given if isinstance(given, list) else [given]
    if not all(isinstance(entry, str | int | dict) for entry in entries):
        raise ValueError(
            "expected a folder, a file, a glob, a URL, a mapping with `path`, or a list"
        )
    return [entry if isinstance(entry, dict) else {"path": str(entry)} for entry in entries]


Sources = Annotated[list[SourceConfig], BeforeValidator(_as_sources), Field(min_length=1)]
