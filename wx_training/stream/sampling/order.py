"""The order of windows: which ones each batch holds, as a pure function of settings and step.

Saved states refer to these orders, so they must never change. That is why the random numbers are
computed here, where no library's next release can alter them.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wx_catalog.errors import WxError

# A further seed for each use of `random_keys`, so that the uses are independent.
SHUFFLE, SUBSET, RESAMPLE, CROP = range(4)


def random_keys(values: NDArray[np.integer], *seeds: int) -> NDArray[np.uint64]:
    """64 random bits for each value. Distinct values never share a key, so sorts have no ties."""
    key = np.zeros(1, np.uint64)
    for seed in seeds:
        key = _splitmix64(key ^ np.uint64(seed))
    return _splitmix64(_splitmix64(values.astype(np.uint64)) ^ key)


def _splitmix64(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of the SplitMix64 generator, which is a bijection."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@dataclass(frozen=True, eq=False)
class WindowOrder:
    """The windows of every batch, by their numbers from 0 to `size - 1`.

    Passes follow each other without a break, and batches are cut from that sequence. Step 0 starts
    the pass numbered `first_pass`, and the sequence ends before the pass numbered `passes`. In the
    private methods, `number` counts passes from `first_pass`. It is not safe for several threads.
    """

    size: int
    batch_size: int
    seed: int = 0
    shuffle: bool = True
    drop_last: bool = True
    passes: int | None = None
    weights: NDArray[np.float64] | None = None
    first_pass: int = 0
    _recent_passes: dict[int, NDArray[np.intp]] = field(
        default_factory=dict, init=False, repr=False
    )

    def __post_init__(self) -> None:
        has_several_passes = self.passes is None or self.passes - self.first_pass > 1
        if self.size < self.batch_size and (self.drop_last or has_several_passes):
            raise WxError(
                f"A batch of {self.batch_size} needs as many windows, but there are {self.size}. "
                "Lower `batch_size`, or pad one batch with `passes=1, drop_last=False`."
            )

    @property
    def steps_per_pass(self) -> int:
        """Batches in one pass, counting one that it fills only in part."""
        return _divide_up(self._samples_per_pass, self.batch_size)

    @property
    def steps(self) -> int | None:
        """Batches in all, or None if there is no end."""
        total = self._total_samples
        return None if total is None else _divide_up(total, self.batch_size)

    def samples_before(self, step: int) -> int:
        """Windows in the batches before `step`, padding left out."""
        samples = step * self.batch_size
        total = self._total_samples
        return samples if total is None else min(samples, total)

    def next_pass(self, step: int) -> int:
        """The first pass that the batches before `step` have not touched."""
        return self.first_pass + _divide_up(self.samples_before(step), self._samples_per_pass)

    def steps_left_in_pass(self, step: int) -> int:
        """The batches, from `step` on, that start in the same pass as that one."""
        number = step * self.batch_size // self._samples_per_pass
        return _divide_up((number + 1) * self._samples_per_pass, self.batch_size) - step

    def batch(self, step: int) -> tuple[NDArray[np.intp], int]:
        """A batch's windows, and how many come before the padding, which repeats the last."""
        unpadded = self.samples_before(step + 1) - self.samples_before(step)
        number, start = divmod(step * self.batch_size, self._samples_per_pass)
        windows = self._pass(number)[start : start + unpadded]
        if len(windows) < unpadded:
            from_next_pass = self._pass(number + 1)[: unpadded - len(windows)]
            windows = np.concatenate([windows, from_next_pass])
        if unpadded < self.batch_size:
            windows = np.pad(windows, (0, self.batch_size - unpadded), "edge")
        return windows, unpadded

    def positions(self, step: int, steps: int) -> NDArray[np.int64]:
        """How many windows come before each in `steps` batches, from the start of pass 0."""
        first = self.first_pass * self._samples_per_pass + step * self.batch_size
        return np.arange(first, first + steps * self.batch_size)

    @property
    def _samples_per_pass(self) -> int:
        if self.drop_last:
            return self.size - self.size % self.batch_size
        return self.size

    @property
    def _total_samples(self) -> int | None:
        if self.passes is None:
            return None
        return max(self.passes - self.first_pass, 0) * self._samples_per_pass

    def _carried_over(self, number: int) -> int:
        """How many windows of the pass before are in the batch in which this pass starts."""
        return number * self._samples_per_pass % self.batch_size

    def _pass(self, number: int) -> NDArray[np.intp]:
        """A pass's windows in their final order. The last three that were made are kept."""
        if number not in self._recent_passes:
            for old in list(self._recent_passes)[:-2]:
                del self._recent_passes[old]
            self._recent_passes[number] = self._without_repeats(number)
        return self._recent_passes[number]

    def _without_repeats(self, number: int) -> NDArray[np.intp]:
        """The pass, reordered so that the batch which it shares holds no window twice.

        Within its first batch's worth, the windows that end the pass before go last. That moves a
        pass's own final windows only if it is under two batches long. Then go back to a pass that
        starts on a batch's edge, which is fewer than `batch_size` passes away.
        """
        if self.weights is not None or not self._carried_over(number):
            return self._draw(number)
        start = number - 1
        while self.size < 2 * self.batch_size and self._carried_over(start):
            start -= 1
        windows = self._draw(start)
        for later in range(start + 1, number + 1):
            carried = windows[-self._carried_over(later) :]
            windows = self._draw(later)
            head = windows[: self.batch_size]
            is_repeat = np.isin(head, carried)
            head[:] = head[np.argsort(is_repeat, kind="stable")]
        return windows

    def _draw(self, number: int) -> NDArray[np.intp]:
        """A pass's windows, drawn by weight and shuffled."""
        pass_seed = self.first_pass + number
        positions = np.arange(self.size)
        windows = positions if self.weights is None else self._resample(self.weights, pass_seed)
        if self.shuffle:
            return windows[np.argsort(random_keys(positions, self.seed, SHUFFLE, pass_seed))]
        return windows

    def _resample(self, weights: NDArray[np.float64], pass_seed: int) -> NDArray[np.intp]:
        """Systematic resampling: each window's count is within one of what its weight asks for."""
        (key,) = random_keys(np.array([pass_seed]), self.seed, RESAMPLE)
        start = int(key >> 11) / 2**53  # Uniform from 0 to 1.
        edges = np.cumsum(weights)
        points = (np.arange(self.size) + start) * (edges[-1] / self.size)
        return np.searchsorted(edges[:-1], points, side="right")


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
