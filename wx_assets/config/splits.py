"""The setting `splits`: which times are for training, validation and testing.

It is written either as ranges of dates for each split, or as fractions to draw at random.
"""

from itertools import combinations
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from wx_assets.config.dates import DateRange, as_range, show_range, stamp_limits
from wx_catalog.settings.base import Settings


class RandomSplits(Settings):
    """The fractions to draw at random for validation and testing. The rest is for training.

    Attributes:
        val_fraction: The share of calendar months for the split `val`.
        test_fraction: The share for `test`.
        seed: Decides which months those are.
    """

    val_fraction: float = Field(default=0.0, ge=0, lt=1)
    test_fraction: float = Field(default=0.0, ge=0, lt=1)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _leave_some_for_training(self) -> Self:
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("val_fraction and test_fraction must sum to less than 1")
        return self


def _as_ranges(value: Any) -> list[DateRange]:
    """Accept one date, one [first, last] pair, or a list of pairs."""
    if isinstance(value, int | str):
        return [as_range([value, value])]
    if _is_list(value) and value and all(_is_list(entry) for entry in value):
        return [as_range(pair) for pair in value]
    return [as_range(value)]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _check_date_splits(splits: dict[str, list[DateRange]]) -> dict[str, list[DateRange]]:
    if "train" not in splits:
        raise ValueError("one split must be named 'train': the statistics come from it")
    named_ranges = []
    for name, ranges in splits.items():
        named_ranges += [(name, dates) for dates in ranges]
    for (name, dates), (other_name, other_dates) in combinations(named_ranges, 2):
        if name != other_name and _overlap(dates, other_dates):
            raise ValueError(
                f"{name} {show_range(dates)} overlaps {other_name} {show_range(other_dates)}. "
                "Both ends of a range are included, so move one of them"
            )
    return splits


def _overlap(dates: DateRange, other_dates: DateRange) -> bool:
    first, last = stamp_limits(*dates)
    other_first, other_last = stamp_limits(*other_dates)
    return first <= other_last and other_first <= last


def _splits_form(splits: Any) -> str:
    """Which of the two forms is meant, so that a mistake is explained in that form's terms."""
    if isinstance(splits, RandomSplits):
        return "<random>"
    if not isinstance(splits, dict) or "train" in splits:
        return "<dates>"
    is_random = any(str(key).endswith(("fraction", "seed")) for key in splits)
    return "<random>" if is_random else "<dates>"


_Ranges = Annotated[list[DateRange], BeforeValidator(_as_ranges)]
DateSplits = Annotated[dict[str, _Ranges], AfterValidator(_check_date_splits)]
Splits = Annotated[
    Annotated[RandomSplits, Tag("<random>")] | Annotated[DateSplits, Tag("<dates>")],
    Discriminator(_splits_form),
]
