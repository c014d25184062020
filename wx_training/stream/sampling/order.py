"""Which windows each batch holds: a pure function of the settings and the step."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError
from wx_training.stream.sampling.random_keys import RESAMPLE, SHUFFLE, random_keys


@dataclass(frozen=True, eq=False)
class WindowOrder:
    """Step 0 starts the pass numbered `first_pass`; the stream ends before the pass `passes`."""

    size: int
    batch_size: int
    seed: int = 0
    shuffle: bool = True
    drop_last: bool = True
    passes: int | None = None
    weights: NDArray[np.float64] | None = None
    first_pass: int = 0
    _recent: dict[int, NDArray[np.intp]] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.size < self.batch_size and (self.drop_last or self.passes != 1):
            raise WxError(
                f"A batch of {self.batch_size} needs as many windows, but there are {self.size}. "
                "Lower `batch_size`, or pad one batch with `passes=1, drop_last=False`."
            )

    @property
    def steps_per_pass(self) -> int:
        return -(-self._per_pass // self.batch_size)

    @property
    def steps(self) -> int | None:
        return None if self._total is None else -(-self._total // self.batch_size)

    def samples_before(self, step: int) -> int:
        """Windows in the batches before `step`, padding left out."""
        taken = step * self.batch_size
        return taken if self._total is None else min(taken, self._total)

    def next_pass(self, step: int) -> int:
        """The first pass that the batches before `step` have not touched."""
        return self.first_pass - (-self.samples_before(step) // self._per_pass)

    def batch(self, step: int) -> tuple[NDArray[np.intp], int]:
        """The windows, and how many of them are real. Padding repeats the last real one."""
        real = self.samples_before(step + 1) - self.samples_before(step)
        number, at = divmod(step * self.batch_size, self._per_pass)
        windows = self._pass(number)[at : at + real]
        if len(windows) < real:
            windows = np.concatenate([windows, self._pass(number + 1)[: real - len(windows)]])
        if real < self.batch_size:
            windows = np.pad(windows, (0, self.batch_size - real), "edge")
        return windows, real

    @property
    def _per_pass(self) -> int:
        return self.size - self.size % self.batch_size * self.drop_last

    @property
    def _total(self) -> int | None:
        if self.passes is None:
            return None
        return max(self.passes - self.first_pass, 0) * self._per_pass

    def _carried(self, number: int) -> int:
        """How many windows of the pass before are in the batch in which this pass starts."""
        return number * self._per_pass % self.batch_size

    def _pass(self, number: int) -> NDArray[np.intp]:
        if number not in self._recent:
            for old in list(self._recent)[:-2]:
                del self._recent[old]
            self._recent[number] = self._without_repeats(number)
        return self._recent[number]

    def _without_repeats(self, number: int) -> NDArray[np.intp]:
        """The pass, with its first batch's worth reordered to avoid the last pass's final windows.

        That moves a pass's own final windows only if it is under two batches long. Then go back
        to a pass that starts on a batch's edge, which is fewer than `batch_size` passes away.
        """
        if self.weights is not None or not self._carried(number):
            return self._drawn(number)
        start = number - 1
        while self.size < 2 * self.batch_size and self._carried(start):
            start -= 1
        windows = self._drawn(start)
        for later in range(start + 1, number + 1):
            before, windows = windows[-self._carried(later) :], self._drawn(later)
            head = windows[: self.batch_size]
            head[:] = head[np.argsort(np.isin(head, before), kind="stable")]
        return windows

    def _drawn(self, number: int) -> NDArray[np.intp]:
        places, number = np.arange(self.size), self.first_pass + number
        windows = places if self.weights is None else self._resampled(self.weights, number)
        if self.shuffle:
            return windows[np.argsort(random_keys(places, self.seed, SHUFFLE, number))]
        return windows

    def _resampled(self, weights: NDArray[np.float64], number: int) -> NDArray[np.intp]:
        """Systematic resampling: each window's count is within one of its share of the pass."""
        start = int(random_keys(np.array([number]), self.seed, RESAMPLE)[0] >> 11) / 2**53
        edges = np.cumsum(weights)
        points = (np.arange(self.size) + start) * (edges[-1] / self.size)
        return np.searchsorted(edges[:-1], points, side="right")
