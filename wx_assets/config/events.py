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
    """Events found in the data: the times when a channel's min, max or mean passes a threshold.

    Attributes:
        channel: The channel to look at. Of a variable with levels, name one, such as `z_500`.
        reduce: How a field becomes one number: its `min`, `max` or area-weighted `mean`.
        region: The box to look at. By default the whole grid.
        above: The threshold to exceed: a value in the channel's units, or `{quantile: 0.99}` for a
            quantile of that number over the training split.
        below: In place of `above`, the threshold to fall below.
        min_duration: The shortest event to keep. Each time step counts for one step's duration.
    """

    channel: str
    reduce: Literal["min", "max", "mean"]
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
    """Events listed in a CSV file, such as named storms.

    Attributes:
        csv: The file.
        dates: How to read a date such as 01/02/2020: `day_first` or `month_first`.
        encoding: The file's encoding, such as `cp1251` or `shift_jis`. Without it, a file that is
            not UTF-8 or UTF-16 gets a warning that names the encoding taken.
        timezone: The zone of all times that have no offset, such as `Europe/Paris` or `UTC+9`.
        start: The column of the starts, unless it has a usual heading such as `date`, `from` or
            `Start date`.
        end: The column of the ends, unless it has a usual heading such as `to`.
        id: The column of the names, unless it has a usual heading such as `name`.
    """

    csv: str = Field(min_length=1)
    dates: Literal["day_first", "month_first"] | None = None
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    timezone: ZoneName | None = None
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
