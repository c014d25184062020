"""The settings that choose which channels, times and grid a dataset has, and how they are made."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, PositiveInt, model_validator

from wx_assets.config.dates import DateRange, Duration, date_or_range, seconds_in
from wx_assets.config.derive import Derive
from wx_assets.config.regrid import Regrid
from wx_assets.config.sources import Name
from wx_catalog.grids.region import Region
from wx_catalog.settings.base import Settings

# What `accumulate` may say of a variable, besides a duration.
_ACCUMULATION_WORDS = ("auto", "daily", "monthly", "running", "net", "sample")
EMPTIED_EVERY = "every "  # Before a duration, for totals that start again so often.


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_channels(value: Any) -> list[Any]:
    channels = _as_list(value)
    if not all(type(channel) in (str, int) for channel in channels):
        raise ValueError(f"expected a list of channel names or indices, not {value!r}")
    return channels


def _as_accumulations(value: Any) -> dict[Any, Any]:
    """A name, or a list of names, is short for "auto" for each."""
    if not isinstance(value, dict):
        return {str(name): "auto" for name in _as_list(value)}
    for accumulation in value.values():
        if accumulation in _ACCUMULATION_WORDS:
            continue
        try:
            _check_positive(str(accumulation).removeprefix(EMPTIED_EVERY))
        except ValueError:
            raise ValueError(
                f"{accumulation!r} does not say what each value sums over. "
                "Write a duration such as 1h, or daily, monthly, every 6h, running, net or sample"
            ) from None
    return value


def _check_positive(duration: str) -> str:
    if seconds_in(duration) == 0:
        raise ValueError("must be longer than 0")
    return duration


class Selection(Settings):
    """What a dataset takes from its sources. With no setting, it takes everything.

    Attributes:
        channels: The channels to store, in this order, by name or index. A variable's name stands
            for all its levels. By default all.
        levels: The levels to take of each variable that has some. A channel that is named in full,
            such as `z_500`, is taken anyway. By default all.
        static: The static fields to keep. By default all fields without a time axis. A field with
            times can be one, if its first and last step in each file agree.
        rename: New names for variables or channels. All other keys use the new names.
        period: The date, or range of dates, to take. By default all.
        step: The time step, such as `6h`: a whole multiple of the source's, which is the default.
        accumulate: The channels to sum over each step, such as precipitation, with what each value
            in the files covers.
        region: The box to take, in degrees. By default the whole grid.
        coarsen: Averages blocks of this many rows and columns.
        member: The ensemble member to take.
        convert: New units, by channel or variable.
        derive: New channels by name, each a formula or a mapping.
        hold: For each slower field, such as daily sea temperature, how long it may keep its last
            value.
        regrid: Another grid, such as `1.5` or `O96`, or a mapping. `region` then cuts that grid.
    """

    channels: Annotated[list[str | int], BeforeValidator(_as_channels)] | None = None
    levels: Annotated[list[float], BeforeValidator(_as_list)] | None = None
    static: Annotated[list[Name], BeforeValidator(_as_list)] | None = None
    rename: dict[Name, Name] = {}
    period: Annotated[DateRange, BeforeValidator(date_or_range)] | None = None
    step: Annotated[Duration, AfterValidator(_check_positive)] | None = None
    accumulate: Annotated[dict[Name, str], BeforeValidator(_as_accumulations)] = {}
    region: Region | None = None
    coarsen: PositiveInt = 1
    member: int | str | None = None
    convert: dict[Name, Name] = {}
    derive: Derive = {}
    hold: dict[Name, Annotated[Duration, AfterValidator(_check_positive)]] = {}
    regrid: Regrid | None = None

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.regrid and self.coarsen > 1:
            raise ValueError("`regrid` and `coarsen` both set the grid. Keep one of them")
        for name in self.hold:
            if self.accumulate.get(name, "sample") != "sample":
                raise ValueError(f"{name!r} is under both `hold` and `accumulate`. Keep one")
        return self

    @property
    def formula_inputs(self) -> list[str]:
        """The names that the entries of `derive` use, as they are typed."""
        return [name for entry in self.derive.values() for name in entry.input_names]

    def is_categorical(self, channel: str) -> bool:
        """Whether a channel's values are classes. Only a dataset's other settings can say so."""
        return False

    @property
    def named_channels(self) -> list[str] | None:
        """The names in `channels`, or None if any channel may be meant.

        That is so without the setting, and where it holds an index, which counts all channels.
        """
        if self.channels is None:
            return None
        names = [channel for channel in self.channels if isinstance(channel, str)]
        return names if len(names) == len(self.channels) else None

    def selection_settings(self) -> dict[str, Any]:
        """The settings of this class that differ from their defaults, for cache keys.

        The further settings of a `DatasetConfig` are left out.
        """
        keys = set(Selection.model_fields)
        return self.model_dump(mode="json", include=keys, exclude_defaults=True)
