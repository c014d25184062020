"""The range outside which a value is missing: `valid_range`, or `valid_min` and `valid_max`.

CF gives it in stored units, and in the array's own type. NCEP and others give it unpacked, in the
type of `scale_factor`. So its type tells its units, unless the source's `valid_range` does.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.packing import ValuePacking, attribute_numbers
from wx_catalog.errors import SettingNeededError

RANGE_ATTRIBUTES = ("valid_range", "valid_min", "valid_max")

_MAX_FLAGS = 16  # More distinct values than this outside a range are no flags.
_ADVICE = "Set `valid_range` on its source: `stored` or `physical` for its units, or `ignore`"


class ValidRange(NamedTuple):
    """The smallest and the largest valid number, as stored. Either may be infinite."""

    low: Any
    high: Any

    def excludes(self, numbers: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of these stored numbers lie outside."""
        return (numbers < self.low) | (numbers > self.high)


def find_valid_range(
    packing: ValuePacking, attrs: Mapping[str, Any], setting: str | None
) -> ValidRange | None:
    """An array's valid range, if it has one. `setting` is the source's `valid_range`."""
    if setting == "ignore":
        return None
    low, high = _stated_limits(attrs)
    if low is None and high is None:
        return None
    is_physical = setting == "physical" if setting else _is_physical(low, high, packing)
    if is_physical and packing.is_scaled:
        valid = _from_physical(low, high, packing)
    else:
        valid = _from_stored(low, high, packing)
    if valid.low > valid.high:
        raise SettingNeededError(
            f"its valid range, {_spelled(attrs)}, ends below its start. "
            "Correct it, or set `valid_range: ignore` on its source"
        )
    if setting is None and _is_contradicted(valid, packing, attrs):
        return None
    return valid


def check_valid_range(
    packing: ValuePacking, attrs: Mapping[str, Any], numbers: NDArray[Any]
) -> None:
    """Refuse a range that a sample of the array's stored numbers puts in doubt.

    That is one which would mask most real values, as a range in other units does, or one which
    has the type of unpacked values but looks like stored ones.
    """
    valid = find_valid_range(packing, attrs, None)
    if valid is None or not numbers.size:
        return
    if _masks_real_values(valid, numbers):
        values = packing.unpack(numbers)
        raise SettingNeededError(
            f"its valid range, {_spelled(attrs)}, would mask most of its values, which run from "
            f"{values.min():g} to {values.max():g}. {_ADVICE}"
        )
    low, high = _stated_limits(attrs)
    if _is_physical(low, high, packing) and _looks_stored(low, high, packing):
        as_stored = _from_stored(low, high, packing)
        masks_others = (as_stored.excludes(numbers) != valid.excludes(numbers)).any()
        if masks_others and not _masks_real_values(as_stored, numbers):
            raise SettingNeededError(
                f"its valid range, {_spelled(attrs)}, may be of stored or of unpacked values. "
                f"{_ADVICE}"
            )


def _is_contradicted(valid: ValidRange, packing: ValuePacking, attrs: Mapping[str, Any]) -> bool:
    """Whether all of `actual_range` lies outside, so that the range is left from other units."""
    actual = attribute_numbers(attrs.get("actual_range"))
    if packing.is_scaled or len(actual) != 2 or not actual[0] < actual[1]:
        return False
    return bool(actual[1] < valid.low or actual[0] > valid.high)


def _stated_limits(attrs: Mapping[str, Any]) -> tuple[Any, Any]:
    """The lower and the upper limit, each a NumPy scalar or None."""
    both, lows, highs = (attribute_numbers(attrs.get(name)) for name in RANGE_ATTRIBUTES)
    if len(both) == 2:
        lows, highs = both[:1], both[1:]
    elif len(both) or len(lows) > 1 or len(highs) > 1:
        raise SettingNeededError(
            f"its valid range, {_spelled(attrs)}, is not one lower and one upper limit. "
            "Correct it, or set `valid_range: ignore` on its source"
        )
    low = lows[0] if np.isfinite(lows).any() else None
    high = highs[0] if np.isfinite(highs).any() else None
    return low, high


def _is_physical(low: Any, high: Any, packing: ValuePacking) -> bool:
    if not packing.is_scaled:
        return False
    dtype = np.result_type(*(limit for limit in (low, high) if limit is not None))
    if packing.is_integer and dtype.kind == "f":
        return True
    unpacked = packing.offset if packing.scale is None else packing.scale
    is_from_json = dtype.itemsize == 8  # Where every number has 64 bits, types tell nothing.
    return bool(dtype == unpacked.dtype and dtype != packing.stored_dtype and not is_from_json)


def _looks_stored(low: Any, high: Any, packing: ValuePacking) -> bool:
    """Whether the array can store both limits as they are, but not both once they are packed."""
    limits = [limit for limit in (low, high) if limit is not None]
    can_be_packed = all(packing.holds(np.rint(packing.pack(limit))) for limit in limits)
    return all(packing.holds(limit) for limit in limits) and not can_be_packed


def _from_stored(low: Any, high: Any, packing: ValuePacking) -> ValidRange:
    low = -np.inf if low is None else min(_stored_spellings(low, packing))
    high = np.inf if high is None else max(_stored_spellings(high, packing))
    if low > high and _is_reversed(packing):  # In the order of the physical values.
        return ValidRange(high, low)
    return ValidRange(low, high)


def _stored_spellings(limit: Any, packing: ValuePacking) -> list[Any]:
    """The stored numbers that a limit may mean, where its type is not the array's."""
    if packing.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return [packing.dtype.type(limit), packing.dtype.type(str(limit))]
    if packing.dtype != packing.stored_dtype and not packing.holds(limit):
        stored_limits = np.iinfo(packing.stored_dtype)
        if stored_limits.min <= limit <= stored_limits.max:
            return [packing.with_meant_sign(np.array(limit, packing.stored_dtype)).item()]
    return [limit.item()]


def _from_physical(low: Any, high: Any, packing: ValuePacking) -> ValidRange:
    low = -np.inf if low is None else float(low)
    high = np.inf if high is None else float(high)
    first, last = packing.pack(low), packing.pack(high)
    if _is_reversed(packing):
        first, last = last, first
    # A value on a limit was rounded as it was packed, perhaps outwards.
    if packing.is_integer:
        return ValidRange(np.float64(first - 0.501), np.float64(last + 0.501))
    return ValidRange(np.float64(first - 1e-6 * abs(first)), np.float64(last + 1e-6 * abs(last)))


def _is_reversed(packing: ValuePacking) -> bool:
    return packing.scale is not None and bool(packing.scale < 0)


def _masks_real_values(valid: ValidRange, numbers: NDArray[Any]) -> bool:
    """Flags may cover most of a map, as the sea does, but they have few distinct values."""
    distinct, counts = np.unique(numbers, return_counts=True)
    is_outside = valid.excludes(distinct)
    covers_most_points = 2 * counts[is_outside].sum() > counts.sum()
    are_many = is_outside.sum() > _MAX_FLAGS
    are_most_distinct_values = is_outside.mean() > 0.5
    if are_many:
        return bool(covers_most_points or are_most_distinct_values)
    return bool(covers_most_points and are_most_distinct_values)


def _spelled(attrs: Mapping[str, Any]) -> str:
    parts = []
    for name in RANGE_ATTRIBUTES:
        numbers = attribute_numbers(attrs.get(name))
        if len(numbers):
            parts.append(f"`{name}` {' to '.join(f'{number:g}' for number in numbers[:4])}")
    return " and ".join(parts)
