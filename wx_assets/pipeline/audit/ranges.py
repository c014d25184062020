"""The check `range`: values that a variable cannot have, and markers of missing values.

Its result depends on names and units, which are no part of a store's version, so it is not cached.
The extremes of each whole channel are, and the table is read only if one of those is impossible.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.assembly.origins import Origins
from wx_assets.pipeline.audit.findings import Finding, Findings
from wx_assets.pipeline.audit.limits import Limits, limits_of, split_level
from wx_assets.pipeline.audit.units import plain_spelling
from wx_catalog.artifacts.store import Store
from wx_catalog.artifacts.table import segments
from wx_catalog.times import spans

# What CMIP, NetCDF, GrADS, CDO, MERRA and others write for a missing value.
_HUGE_MARKERS = [9.99e8, 1e15, 1e20, 9.999e20, 1e30, 9e33, 1e34, 1e35, 1e36, 1e37]
_HUGE_MARKERS += [9.96921e36, float(np.finfo(np.float32).max)]
_MARKERS = [*_HUGE_MARKERS, *(-marker for marker in _HUGE_MARKERS), -999, -999.9, -9999, -99_999]
_ECCODES_MARKER = 9999
_UNITS_OF_VISIBILITY = ("", "m", "meter", "meters", "metre", "metres", "ft")  # It ends at 9999.


class _RangeRule(NamedTuple):
    """What one channel's values are held against."""

    channel: int
    units: str
    limits: Limits | None
    markers: NDArray[np.float32]

    def is_broken_by(self, values: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Mark the values that are impossible. NaN and infinities are left to other checks."""
        is_broken = np.isin(values, self.markers)
        if self.limits:
            is_broken |= (values < self.limits.lowest) | (values > self.limits.ceiling)
        return is_broken & np.isfinite(values)

    def for_long_sums(self) -> "_RangeRule":
        """The rule for values that may each be the sum of many days."""
        limits = self.limits and self.limits._replace(highest_in_day=np.inf)
        return self._replace(limits=limits)

    def describe(self, value: float) -> str:
        """Word the fault of an impossible value, to follow the channel's name."""
        units = "" if self.units in ("", "1") else f" {self.units}"
        limits = self.limits
        if limits is None or limits.lowest <= value <= limits.ceiling:
            return f"holds {value:g}, the usual mark of a missing value,"
        if value < limits.lowest:
            limit = f"below {limits.lowest:.6g}"
        else:
            limit = f"above {limits.ceiling:.6g}"
        return f"reaches {value:g}{units}, though {limits.noun} is never {limit}{units},"


def find_impossible_values(
    findings: Findings, store: Store, origins: Origins, rename: Mapping[str, str]
) -> list[Finding]:
    """Find the fields whose lowest or highest value is impossible.

    `rename` is the setting, through which a channel is also known by its name in the files.
    """
    old_names = {new: old for old, new in rename.items()}
    broken_rules = []
    for channel, extremes in enumerate(findings.extremes):
        rule = _rule_for(channel, store.channels[channel], origins, old_names, extremes)
        if store.times.step_hours > 24:
            rule = rule.for_long_sums()
        if rule.is_broken_by(np.array(extremes, np.float32)).any():
            broken_rules.append(rule)
    if not broken_rules:
        return []

    channels = [rule.channel for rule in broken_rules]
    lowest = np.empty((len(store.times), len(channels)), np.float32)
    highest = np.empty_like(lowest)
    for frames, rows in segments(store):
        lowest[frames] = rows["min"][:, channels]
        highest[frames] = rows["max"][:, channels]
    impossible: list[Finding] = []
    for column, rule in enumerate(broken_rules):
        if _is_running_total(highest[:, column]):
            rule = rule.for_long_sums()
        impossible += _breaches(rule, lowest[:, column], highest[:, column])
    return impossible


def _rule_for(
    channel: int, name: str, origins: Origins, old_names: dict[str, str], extremes: list[float]
) -> _RangeRule:
    units = origins.units[channel]
    limits = limits_of(name, units, origins.source_channels)
    if limits is None:
        limits = limits_of(_name_in_files(name, old_names), units, origins.source_channels)
    markers = list(_MARKERS)
    may_be_visibility = limits is None and plain_spelling(units) in _UNITS_OF_VISIBILITY
    if not may_be_visibility:
        markers.append(_ECCODES_MARKER)
    # A value that lies among the channel's others equals a marker only by chance.
    at_extremes = np.intersect1d(np.array(markers, np.float32), np.array(extremes, np.float32))
    return _RangeRule(channel, units, limits, at_extremes)


def _name_in_files(name: str, old_names: dict[str, str]) -> str:
    """Undo `rename`. It leaves out the level, as the kind of level is not known by that name."""
    if name in old_names:
        return old_names[name]
    variable, _ = split_level(name)
    return old_names.get(variable, name)


def _is_running_total(highest: NDArray[np.float32]) -> bool:
    """Whether the highest value seldom falls from one field to the next."""
    changes = np.diff(highest[np.isfinite(highest)])
    return bool((changes > 0).sum() >= 4 * (changes < 0).sum())


def _breaches(
    rule: _RangeRule, lowest: NDArray[np.float32], highest: NDArray[np.float32]
) -> Iterator[Finding]:
    """Yield each run of fields that break the rule, with the worst value in it."""
    low_is_broken = rule.is_broken_by(lowest)
    high_is_broken = rule.is_broken_by(highest)
    for first, last in spans(low_is_broken | high_is_broken):
        run = slice(first, last + 1)
        values = np.append(lowest[run][low_is_broken[run]], highest[run][high_is_broken[run]])
        is_too_low = rule.limits is not None and values.min() < rule.limits.lowest
        worst = values.min() if is_too_low else values.max()
        yield Finding("range", first, last, rule.describe(float(worst)), rule.channel)
