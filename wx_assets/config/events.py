"""The setting `events`: each kind of event is found by a rule, or listed in a CSV file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from wx_assets.config.dates import Duration
from wx_assets.config.time_zones import ZoneName
from wx_catalog.grids.region import Region
from wx_catalog.settings.base import Settings


class Quantile(Settings):
    """A threshold that is given as a quantile, and not in the channel's units."""

    quantile: float = Field(ge=0, le=1)


def _threshold_form(threshold: Any) -> str:
    return "<quantile>" if isinstance(threshold, dict | Quantile) else "<value>"


Threshold = Annotated[
    Annotated[float, Tag("<value>")] | Annotated[Quantile, Tag("<quantile>")],
    Discriminator(_threshold_form),
]


class Rule(Settings):
    """Events found in the data: the times when a channel's min, max or mean passes a threshold."""

    channel: str
    reduce: Literal["min", "max", "mean"]  # Over `region`, or else over the whole grid.
    region: Region | None = None
    above: Threshold | None = None
    below: Threshold | None = None
    min_duration: Duration | None = None

    @model_validator(mode="after")
    def _check_one_threshold(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("set one of `above` and `below`")
        return self


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is no encoding. Write one such as utf-8 or cp1251") from None
    return name


class EventFile(Settings):
    """Events listed in a CSV file, such as named storms."""

    csv: str = Field(min_length=1)
    dates: Literal["day_first", "month_first"] | None = None  # How to read 01/02/2020.
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None  # Else it is detected.
    timezone: ZoneName | None = None  # Of times without an offset, whatever the file says of them.
    # The names of the columns, where they are not the usual ones.
    start: str | None = None
    end: str | None = None
    id: str | None = None


def _event_form(definition: Any) -> str:
    if isinstance(definition, EventFile):
        return "<file>"
    if isinstance(definition, dict) and "csv" in definition:
        return "<file>"
    return "<rule>"


def _check_kinds(events: dict[str, Any]) -> dict[str, Any]:
    for kind in events:
        if kind == "episode" or not re.fullmatch(r"\w[\w -]{0,63}", kind):
            raise ValueError(
                f"{kind!r} cannot name a kind of event. Use at most 64 letters, digits, spaces, "
                "'_' and '-'; 'episode' is taken"
            )
    return events


_EventDefinition = Annotated[
    Annotated[Rule, Tag("<rule>")] | Annotated[EventFile, Tag("<file>")],
    Discriminator(_event_form),
]
Events = Annotated[dict[str, _EventDefinition], AfterValidator(_check_kinds)]  # By their kind.
