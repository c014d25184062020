"""The `events:` key: each kind of event is a rule or a CSV file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from wx_assets.config.dates import Duration
from wx_catalog.grids.region import Region
from wx_catalog.settings.base import Settings


class Quantile(Settings):
    quantile: float = Field(ge=0, le=1)


def _threshold_style(given: Any) -> str:
    return "<quantile>" if isinstance(given, dict | Quantile) else "<value>"


Threshold = Annotated[
    Annotated[float, Tag("<value>")] | Annotated[Quantile, Tag("<quantile>")],
    Discriminator(_threshold_style),
]


class Rule(Settings):
    channel: str
    reduce: Literal["min", "max", "mean"]
    region: Region | None = None
    above: Threshold | None = None
    below: Threshold | None = None
    min_duration: Duration | None = None

    @model_validator(mode="after")
    def _one_threshold(self) -> "Rule":
        if (self.above is None) == (self.below is None):
            raise ValueError("set one of `above` and `below`")
        return self


class EventFile(Settings):
    csv: str = Field(min_length=1)
    dates: Literal["day_first", "month_first"] | None = None
    start: str | None = None
    end: str | None = None
    id: str | None = None


def _event_style(given: Any) -> str:
    from_file = isinstance(given, EventFile) or (isinstance(given, dict) and "csv" in given)
    return "<file>" if from_file else "<rule>"


def _check_kinds(events: dict[str, Any]) -> dict[str, Any]:
    for kind in events:
        if kind == "episode" or not re.fullmatch(r"\w[\w -]{0,63}", kind):
            raise ValueError(
                f"{kind!r} cannot name a kind of event. Use at most 64 letters, digits, spaces, "
                "'_' and '-'; 'episode' is taken"
            )
    return events


Events = Annotated[
    dict[
        str,
        Annotated[
            Annotated[Rule, Tag("<rule>")] | Annotated[EventFile, Tag("<file>")],
            Discriminator(_event_style),
        ],
    ],
    AfterValidator(_check_kinds),
]
