"""Turning an array's stored numbers into physical values, with NaN where they are missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.sources.cf.markers import (
    MISSING_VALUE_ATTRIBUTES,
    as_packed,
    declared_markers,
    flag_markers,
    literal_markers,
    user_markers,
)
from wx_assets.sources.cf.packing import ValuePacking
from wx_assets.sources.cf.valid_range import ValidRange, check_valid_range, find_valid_range
from wx_catalog.errors import SettingNeededError

NEVER_WRITTEN = "values that were never written are missing"

_NO_LIMIT = 9e14  # MERRA-2 gives each variable the range -1e15 to 1e15, which is its fill value.


class MissingRules(NamedTuple):
    """What decides which of an array's values are missing, besides its attributes."""

    format_fills: tuple[Any, ...] = ()  # What its format leaves where nothing was written.
    doubtful_fill: Any = None  # A Zarr fill value that may be missing or real: refused if met.
    valid_range: str | None = None  # The source's option of this name.


@dataclass(frozen=True, eq=False)
class ValueDecoder:
    """Decodes the stored numbers of one array. `fill_value` is the source's option of that name."""

    dtype: np.dtype[Any]
    attrs: Mapping[str, Any]
    rules: MissingRules
    fill_value: float | None = None

    @cached_property
    def packing(self) -> ValuePacking:
        """How the values are packed."""
        return ValuePacking.of(self.dtype, self.attrs)

    @cached_property
    def markers(self) -> set[Any]:
        """The stored numbers, other than NaN, that stand for a missing value."""
        markers = self._stated_markers | flag_markers(self.packing, self.attrs)
        return markers if self._changes_sign else markers | self._format_fills

    @cached_property
    def valid_range(self) -> ValidRange | None:
        """The valid range, or None if it would mask nothing that markers do not."""
        valid = find_valid_range(self.packing, self.attrs, self.rules.valid_range)
        if valid is None or not self.packing.is_integer:
            return valid
        limits = np.iinfo(self.packing.dtype)
        marked = self.packing.with_meant_sign(np.array(list(self.markers), self.dtype)).tolist()
        lowest, highest = limits.min, limits.max
        while lowest in marked:
            lowest += 1
        while highest in marked:
            highest -= 1
        return valid if valid.low > lowest or valid.high < highest else None

    @property
    def changes_nothing(self) -> bool:
        """Whether the stored numbers are the physical values, and only NaN is missing."""
        is_packed = self.packing.scale is not None or self.packing.offset is not None
        return not (is_packed or self._changes_sign or self.markers or self.valid_range)

    @property
    def needs_sample(self) -> bool:
        """Whether `check_sample` has anything to check."""
        return self.rules.valid_range is None and self.valid_range is not None

    def decode(self, stored: NDArray[Any], map_axes: tuple[int, ...] = ()) -> NDArray[Any]:
        """Physical values. `map_axes` are the axes of rows and columns, if these are fields."""
        values = self.packing.unpack(stored)
        masks = [stored == marker for marker in self.markers]
        if self.valid_range is not None:
            masks.append(self.valid_range.excludes(self.packing.with_meant_sign(stored)))
        if self.fill_value is not None and self.packing.is_scaled:
            masks.append(abs(values - self.fill_value) <= self.packing.precision / 2)
        if self._changes_sign and map_axes:
            # With the other sign, the format's fill value lies in the middle of the real ones.
            for fill in self._format_fills:
                masks.append((stored == fill).all(map_axes, keepdims=True))
        for is_missing in masks:
            if is_missing.any():
                values = np.where(is_missing, np.nan, values)
        self._check_no_doubtful_fill(stored, values)
        return values

    def check_sample(self, stored: NDArray[Any]) -> None:
        """Refuse a valid range that does not fit these of the array's stored numbers."""
        is_real = np.isfinite(stored)
        for marker in self.markers:
            is_real &= stored != marker
        check_valid_range(self.packing, self.attrs, self.packing.with_meant_sign(stored[is_real]))

    def corrections(self) -> list[str]:
        """The causes for which an earlier release may have read other values from the array."""
        stated = {float(marker) for marker in self._stated_markers}
        flags = {float(marker) for marker in flag_markers(self.packing, self.attrs)}
        format_fills = {float(marker) for marker in self._format_fills}
        says_its_sign = self.attrs.get("_Unsigned") in ("true", "false")
        applies = {
            "values outside `valid_range` are missing": self._has_telling_range,
            "missing values are marked in another type or unit": self._reinterprets_markers,
            "the `flag_values` of a physical quantity are missing": flags - stated,
            NEVER_WRITTEN: format_fills - stated,
            "unsigned integers are read as unsigned": self._changes_sign and not says_its_sign,
            "an integer `scale_factor` is applied exactly": self._scale_could_overflow,
        }
        return [cause for cause, does_apply in applies.items() if does_apply]

    @cached_property
    def _stated_markers(self) -> set[Any]:
        declared = declared_markers(self.packing, self.attrs)
        return declared | user_markers(self.packing, self.fill_value)

    @cached_property
    def _format_fills(self) -> set[Any]:
        return {self.dtype.type(fill) for fill in self.rules.format_fills if not np.isnan(fill)}

    @property
    def _changes_sign(self) -> bool:
        return self.packing.dtype != self.packing.stored_dtype

    @property
    def _has_telling_range(self) -> bool:
        """Whether there is a valid range that does more than repeat a huge fill value."""
        if self.valid_range is None:
            return False
        low, high = self.valid_range
        return not (low <= -_NO_LIMIT and high >= _NO_LIMIT and high in self._stated_markers)

    @property
    def _reinterprets_markers(self) -> bool:
        """Whether the markers mask other values than they would if taken just as they stand."""
        declared = [self.fill_value, *(self.attrs.get(key) for key in MISSING_VALUE_ATTRIBUTES)]
        literal = literal_markers(self.dtype, declared)
        if self.packing.is_integer:
            limits = np.iinfo(self.dtype)
            literal = {n for n in literal if n.is_integer() and limits.min <= n <= limits.max}
        if self.fill_value is not None:
            literal |= as_packed(np.float64(self.fill_value), self.packing)
        return set(map(float, literal)) != set(map(float, self._stated_markers))

    @property
    def _scale_could_overflow(self) -> bool:
        """Whether unpacking in the type of `scale_factor`, as xarray does, loses values."""
        scale = self.packing.scale
        if not isinstance(scale, np.integer) or self.packing.offset is not None:
            return False
        if not self.packing.is_integer:
            return True
        limits = np.iinfo(self.packing.dtype)
        return limits.max * abs(int(scale)) > np.iinfo(scale.dtype).max

    def _check_no_doubtful_fill(self, stored: NDArray[Any], values: NDArray[Any]) -> None:
        fill = self.rules.doubtful_fill
        if fill is not None and not np.isnan(values[stored == fill]).all():
            raise SettingNeededError(
                f"some points hold {fill:g}, the array's Zarr fill value, which may be a real "
                "value or mark a missing one. Set `zarr_fill: value` or `zarr_fill: missing` on "
                "its source"
            )
