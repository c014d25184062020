"""What each batch holds: the frames of its windows, and where their crops lie."""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wx_training.stream.sampling.crops import Crops
from wx_training.stream.sampling.order import WindowOrder
from wx_training.stream.sampling.windows import Frames, Windows

NO_ORIGINS = np.empty((0, 2), np.int32)
_STEPS_AT_ONCE = 128


class Draw(NamedTuple):
    """The windows of one global batch."""

    frames: Frames  # (window, time)
    unpadded: int  # Those after so many are padding.
    origins: NDArray[np.int32] = NO_ORIGINS  # (window, 2), or empty without `crop`.


class Draws:
    """The `Draw` of each step of an order. Any thread may ask."""

    def __init__(self, windows: Windows, crops: Crops | None, order: WindowOrder) -> None:
        self.steps = order.steps
        self._windows = windows
        self._crops = crops
        self._order = replace(order)  # A copy, with an empty cache that no earlier thread uses.
        self._lock = threading.Lock()
        # A block of steps, and their origins.
        self._recent_origins: tuple[int, NDArray[np.int32]] = -1, NO_ORIGINS

    def copy(self) -> "Draws":
        """The same draws, for a caller that looks far ahead and would spoil the cache of passes."""
        return Draws(self._windows, self._crops, self._order)

    def at(self, step: int) -> Draw:
        """The windows of one batch."""
        with self._lock:
            chosen, unpadded = self._order.batch(step)
        frames = self._windows.frames(self._windows.init_frames[chosen])
        if self._crops is None:
            return Draw(frames, unpadded)
        return Draw(frames, unpadded, self._origins(self._crops, step))

    def _origins(self, crops: Crops, step: int) -> NDArray[np.int32]:
        """Those of one batch. Drawing them for many batches at once takes hardly longer."""
        block, within = divmod(step, _STEPS_AT_ONCE)
        recent_block, origins = self._recent_origins
        if recent_block != block:
            positions = self._order.positions(block * _STEPS_AT_ONCE, _STEPS_AT_ONCE)
            origins = crops.origins(positions).reshape(_STEPS_AT_ONCE, -1, 2)
            self._recent_origins = block, origins
        return origins[within]
