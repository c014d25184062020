"""The two ways to write `splits:`."""

from itertools import combinations
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from wx_assets.config.dates import DateRange, as_range, show_range, stamp_limits
from wx_catalog.settings.base import Settings


class RandomSplits(Settings):
    val_fraction: float = Field(default=0.0, ge=0, lt=1)
    test_fraction: float = Field(default=0.0, ge=0, lt=1)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> "RandomSplits":
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("val_fraction and test_fraction must sum to less than 1")
        return self


def _as_ranges(given: Any) -> list[DateRange]:
    """Accept one date, one [first, last] pair, or a list of pairs."""
    if isinstance(given, int | str):
        given = [given, given]
    is_list = isinstance(given, list | tuple)
    nested = is_list and given and all(isinstance(item, list | tuple) for item in given)
    return [as_range(pair) for pair in (given if nested else [given])]


def _check_dates(splits: dict[str, list[DateRange]]) -> dict[str, list[DateRange]]:
    if "train" not in splits:
        raise ValueError("one split must be named 'train': the statistics come from it")
    ranges = [(name, pair) for name, pairs in splits.items() for pair in pairs]
    for (name, pair), (other, other_pair) in combinations(ranges, 2):
        (low, high), (other_low, other_high) = stamp_limits(*pair), stamp_limits(*other_pair)
        if name != other and low <= other_high and other_low <= high:
            raise ValueError(
                f"{name} {show_range(pair)} overlaps {other} {show_range(other_pair)}. "
                "Both ends of a range are included, so move one of them"
            )
    return splits


def _style(given: Any) -> str:
    keys = set(given) if isinstance(given, dict) else set()
    by_chance = "train" not in keys and any(str(k).endswith(("fraction", "seed")) for k in keys)
    return "<random>" if by_chance or isinstance(given, RandomSplits) else "<dates>"


DateSplits = Annotated[
    dict[str, Annotated[list[DateRange], BeforeValidator(_as_ranges)]], AfterValidator(_check_dates)
]
Splits = Annotated[
    Annotated[RandomSplits, Tag("<random>")] | Annotated[DateSplits, Tag("<dates>")],
    Discriminator(_style),
]
