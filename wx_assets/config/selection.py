"""The settings that choose what a dataset takes from its sources."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from wx_assets.config.dates import DateRange, Duration, as_range, seconds_in
from wx_assets.config.sources import Name
from wx_catalog.grids.region import Region
from wx_catalog.settings.base import Settings

_WAYS = ("auto", "daily", "running", "sample")


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _as_channels(given: Any) -> Any:
    if not all(type(channel) in (str, int) for channel in _as_list(given)):
        raise ValueError(f"expected a list of channel names or indices, not {given!r}")
    return _as_list(given)


def _as_period(given: Any) -> DateRange:
    return as_range(given if isinstance(given, list | tuple) else [given, given])


def _as_sums(given: Any) -> Any:
    sums = given if isinstance(given, dict) else dict.fromkeys(map(str, _as_list(given)), "auto")
    for how in sums.values():
        try:
            how in _WAYS or _positive(str(how))
        except ValueError:
            raise ValueError(
                f"{how!r} does not say what each value sums over. "
                "Write a duration such as 1h, or daily, running or sample"
            ) from None
    return sums


def _positive(duration: str) -> str:
    if not seconds_in(duration):
        raise ValueError("must be longer than 0")
    return duration


class Selection(Settings):
    channels: Annotated[list[str | int], BeforeValidator(_as_channels)] | None = None
    levels: Annotated[list[float], BeforeValidator(_as_list)] | None = None
    static: Annotated[list[Name], BeforeValidator(_as_list)] | None = None
    rename: dict[Name, Name] = {}
    period: Annotated[DateRange, BeforeValidator(_as_period)] | None = None
    step: Annotated[Duration, AfterValidator(_positive)] | None = None
    accumulate: Annotated[dict[Name, str], BeforeValidator(_as_sums)] = {}
    region: Region | None = None
    coarsen: PositiveInt = 1
    member: int | str | None = None

    @property
    def named_channels(self) -> list[str] | None:
        """None if any channel may be meant, as an index counts them all."""
        names = [name for name in self.channels or () if isinstance(name, str)]
        return names if self.channels is not None and len(names) == len(self.channels) else None

    def selection_settings(self) -> dict[str, Any]:
        keys = set(Selection.model_fields)
        return self.model_dump(mode="json", include=keys, exclude_defaults=True)
