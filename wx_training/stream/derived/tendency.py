"""Tendencies: the targets of `Stream(differences=True)`, and the way back to physical units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wx_catalog.artifacts.normalizer import Classes, Logarithm, Normalizer, along_channels
from wx_catalog.errors import WxError
from wx_catalog.grids.grid import Grid


@dataclass(frozen=True)
class Tendency:
    """Turns each frame into its change from an earlier one, over the deviation of such changes.

    A log channel's change is that of its logarithm. A categorical channel has none, and stays its
    class. Arrays are (..., channel, lat, lon).
    """

    stride: int  # Time steps between the two frames.
    states: Normalizer  # That of the inputs.
    changes: Normalizer  # Scales the changes.

    def for_fields_of(self, grid: Grid) -> "Tendency":
        """The same for arrays that end in the grid's `dims`, as users have them."""
        return Tendency(
            self.stride, self.states.for_fields_of(grid), self.changes.for_fields_of(grid)
        )

    def select(self, channels: Sequence[int]) -> "Tendency":
        """The same for only these channels, in this order."""
        return Tendency(self.stride, self.states.select(channels), self.changes.select(channels))

    def forward(self, later: Any, earlier: Any) -> Any:
        """The scaled change between two NumPy arrays in physical units."""
        start = np.where(self._is_categorical(later), np.float32(0), self.states.transform(earlier))
        return self.changes.forward(self.states.transform(later) - start)

    def physical_changes(self, targets: Any) -> Any:
        """Each step's change in physical units, from scaled changes."""
        if any(isinstance(transform, Logarithm) for transform in self.states.transforms):
            raise WxError("A log channel's change depends on where it starts. Pass `inputs` too.")
        return self.states.transform(self.changes.backward(targets), undo=True)

    def physical_states(self, targets: Any, last_input: Any) -> Any:
        """Add scaled changes (..., time, channel, lat, lon) up to states in physical units.

        They start from `last_input`, which is normalized and has a time axis of length 1.
        """
        changes = self.changes.backward(targets)
        field_axes = self.states.field_axes
        scale = along_channels(self.states.scale, last_input, field_axes)
        offset = along_channels(self.states.offset, last_input, field_axes)
        totals = last_input * scale + offset + changes.cumsum(-2 - field_axes)
        numpy = changes.__array_namespace__()
        transformed = numpy.where(self._is_categorical(changes), changes, totals)
        return self.states.transform(transformed, undo=True)

    def _is_categorical(self, like: Any) -> Any:
        flags = [isinstance(transform, Classes) for transform in self.states.transforms]
        return along_channels(np.array(flags), like, self.states.field_axes)
