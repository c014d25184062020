"""What a channel's record shows of its nature, so that the checks can tell a habit from a fault.

Rain, cloud, snow, sea ice and sunshine rest at a bound, fade to nothing, or stand still for days.
In temperature or pressure, each of these would be a fault.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wx_assets.pipeline.audit.channel_history import ChannelHistory
from wx_assets.pipeline.table.patterns import PARTS
from wx_catalog.times import spans

Mask = NDArray[np.bool_]  # One flag for each frame.

_NOISE = 1e-3  # Packing moves a bound by up to this share of a field's range.
_FAINT = 0.05  # A faint field spans at most this share of the usual range.
_FEW_POINTS = 6  # Fields that differ from a bound at so few points can be equal by chance.
_SMALL_REGION_DEGREES = 15  # One weather system can cover a region that is smaller.


class Habits:
    """The habits of one channel, judged by its `varied` fields, of which there must be some.

    `degrees` is how far the grid reaches from north to south.
    """

    def __init__(self, history: ChannelHistory, varied: Mask, degrees: float) -> None:
        self.degrees = degrees
        self.is_in_small_region = degrees < _SMALL_REGION_DEGREES
        self._history = history
        self._varied = varied
        self._lows = history.min[varied].astype(np.float64)
        self._highs = history.max[varied].astype(np.float64)
        self.usual_range = float(np.quantile(self._highs - self._lows, 0.75))

    @cached_property
    def floor(self) -> float | None:
        """The value that many fields reach and hardly any passes, such as zero rain."""
        bound = self._bound(self._lows)
        if bound is not None:
            return bound
        # In a small region the sun may rise on all points at once, so only the nights show it.
        is_zero = (self._history.min == 0) & (self._history.max == 0)
        rests_at_zero = len(spans(is_zero)) >= 3 and self._lows.min() >= 0 and self.is_near(0)
        return 0.0 if rests_at_zero else None

    @property
    def is_mostly_at_floor(self) -> bool:
        """Whether most fields are at the floor somewhere, as those of rain are."""
        floor = self.floor
        lowest = float(np.median(self._lows))
        return floor is not None and lowest <= floor + _NOISE * self.usual_range

    @cached_property
    def ceiling(self) -> float | None:
        """As `floor`, but from above, such as full cloud."""
        bound = self._bound(-self._highs)
        return None if bound is None else -bound

    @property
    def is_bounded(self) -> bool:
        """Whether it has a floor or a ceiling."""
        return self.floor is not None or self.ceiling is not None

    @property
    def is_ever_uniform(self) -> bool:
        """Whether several fields have one value everywhere, as a region's snow has in summer."""
        return bool((self._history.min == self._history.max).sum() >= 3)

    @cached_property
    def only_grows(self) -> bool:
        """Whether it is a running total, which may be emptied now and then."""
        changes = np.diff(self._history.mean[self._varied])
        is_positive = self._lows.min() >= -_NOISE * self.usual_range
        return bool(is_positive and (changes > 0).sum() > 20 * max((changes < 0).sum(), 0.25))

    @cached_property
    def creeps(self) -> bool:
        """Whether it often changes by only a little of its spread, as snow depth does."""
        history, varied = self._history, self._varied
        std = history.std[varied]
        pattern = history.pattern[varied].reshape(len(std), -1) / np.float32(PARTS)
        with np.errstate(divide="ignore", invalid="ignore"):  # A single point has no spread.
            change = (np.abs(np.diff(history.mean[varied])) + np.abs(np.diff(std))) / std[1:]
        change += np.abs(np.diff(pattern, axis=0)).mean(1)
        has_changed = np.diff(history.hash[varied]) != 0
        return bool(std.any() and has_changed.any() and np.quantile(change[has_changed], 0.1) < 0.1)

    def comes_to_rest_at(self, value: float) -> bool:
        """Whether some varied field ends at `value` and none passes it, or one fades towards it."""
        noise = _NOISE * self.usual_range
        if min(abs(self._lows.min() - value), abs(self._highs.max() - value)) <= noise:
            return True
        distance = np.maximum(self._highs - value, value - self._lows)
        return bool(distance.min() <= _FAINT * self.usual_range)

    def is_near(self, value: float) -> bool:
        """Whether `value` is no further from the varied fields than their values are apart."""
        lowest, highest = self._lows.min(), self._highs.max()
        return bool(max(lowest - value, value - highest) <= highest - lowest)

    def plain_fields(self, points: int) -> Mask:
        """Mark the fields that have just two values, or one value at all but a few points."""
        history = self._history
        with np.errstate(invalid="ignore"):
            above, below = history.mean - history.min, history.max - history.mean
            variance = history.std**2
            nearer = np.minimum(above, below) ** 2
            few = min(_FEW_POINTS, points / 8)
            is_sparse = history.finite * nearer <= few * (nearer + variance)
            return is_sparse | (variance >= 0.99 * above * below)

    def _bound(self, lows: NDArray[np.float64]) -> float | None:
        bound = float(np.quantile(lows, 0.02, method="lower"))
        # A field in other units may have a far smaller range, and must not seem to be at a bound.
        noise = _NOISE * np.minimum(self._highs - self._lows, self.usual_range)
        at_bound = np.abs(lows - bound) <= noise
        distinct = len(np.unique(self._history.hash[self._varied][at_bound]))
        return bound if distinct >= 3 and 10 * at_bound.sum() >= len(lows) else None
