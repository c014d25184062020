"""Targets as scaled differences: each frame less the one before it, over its usual size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wx_catalog.artifacts.normalizer import Classes, Logarithm, Normalizer, spread
from wx_catalog.errors import WxError


@dataclass(frozen=True)
class Tendency:
    """A log channel's change is that of its logarithm. A categorical one stays its class."""

    stride: int
    states: Normalizer
    scaled: Normalizer

    def select(self, channels: Sequence[int]) -> "Tendency":
        return Tendency(self.stride, self.states.select(channels), self.scaled.select(channels))

    def forward(self, later: Any, earlier: Any) -> Any:
        """From physical values."""
        before = np.where(self._is_class(later), np.float32(0), self.states.transform(earlier))
        return self.scaled.forward(self.states.transform(later) - before)

    def unscale(self, targets: Any) -> Any:
        if any(isinstance(transform, Logarithm) for transform in self.states.transforms):
            raise WxError("A log channel's change depends on where it starts. Pass `inputs` too.")
        return self.states.transform(self.scaled.backward(targets), undo=True)

    def add_up(self, targets: Any, last: Any) -> Any:
        """Physical states from (..., time, channel, lat, lon) and the normalized `last` input."""
        changes, how = self.scaled.backward(targets), self.states
        start = last * spread(how.scale, last) + spread(how.offset, last)
        numpy = changes.__array_namespace__()
        warped = numpy.where(self._is_class(changes), changes, start + changes.cumsum(-4))
        return how.transform(warped, undo=True)

    def _is_class(self, like: Any) -> Any:
        return spread(
            np.array([isinstance(transform, Classes) for transform in self.states.transforms]), like
        )
