"""The streams that feed a run: one for each length of rollout in turn, and one for validation."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

import jax

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.loading.batch import Batch
from wx_training.stream.stream import Stream

_VALIDATION_NAMES = ("val", "valid", "validation", "validate", "dev")


def validation_split(ds: Dataset, settings: TrainingSettings) -> str | None:
    """The split that the settings name, or else the one that is called val or the like."""
    if settings.validation_split:
        return settings.validation_split
    if "val" in ds.splits:
        return "val"
    by_lower_case = {split.lower(): split for split in ds.splits}
    for name in _VALIDATION_NAMES:
        if name in by_lower_case:
            return by_lower_case[name]
    return None


class TrainingStreams:
    """The batches of a run, whose windows grow longer as the `rollout` schedule says.

    Opening it tries every stream that the run will need, so that none fails hours later.
    `rollout` is the number of targets in the current stream's windows.
    """

    def __init__(
        self, ds: Dataset, settings: TrainingSettings, warn: Callable[[str], None]
    ) -> None:
        _check_devices(settings)
        self._ds = ds
        self._settings = settings
        self._first_batch_time: float | None = None
        self._seconds_waited = 0.0
        self._seconds_elapsed = 0.0

        for first_step, rollout in settings.rollout.items():
            if first_step < settings.steps:
                self._open("train", rollout).close()
        self.rollout = settings.rollout_after(0)
        self._stream = self._open("train", self.rollout)
        self.sharding = self._stream.sharding

        self._validation_split = validation_split(ds, settings) or ""
        self._validates = bool(self._validation_split and settings.validate_every)
        if self._validates and settings.validate_every <= settings.steps:
            self._try_validation(warn)

    @property
    def wait_share(self) -> float:
        """The share of the time since the first batch that was spent waiting for batches."""
        return self._seconds_waited / self._seconds_elapsed if self._seconds_elapsed else 0.0

    def batch_after(self, step: int) -> Batch:
        """Return the next training batch, for the update that follows `step` finished ones."""
        asked = perf_counter()
        if self._settings.rollout_after(step) != self.rollout:
            self.resume(step, self.state())
        batch = next(self._stream)
        delivered = perf_counter()
        if self._first_batch_time is None:
            self._first_batch_time = delivered
        else:
            self._seconds_waited += delivered - asked
            self._seconds_elapsed = delivered - self._first_batch_time
        return batch

    def state(self) -> dict[str, Any]:
        """Return the position of the training stream, for a checkpoint."""
        return self._stream.state_dict()

    def resume(self, step: int, state: dict[str, Any]) -> None:
        """Carry on from the `state` after `step`. A new length of rollout starts a new pass."""
        self.close()
        self.rollout = self._settings.rollout_after(step)
        self._stream = self._open("train", self.rollout)
        self._stream.load_state_dict(state, allow=["num_steps"])

    def validates_at(self, step: int) -> bool:
        """Return whether a validation is due once `step` updates are done."""
        return self._validates and step % self._settings.validate_every == 0

    def validation_batches(self) -> Iterator[Batch]:
        """Yield the validation batches.

        They are the same each time, at the schedule's longest rollout, so that losses compare.
        """
        count = math.ceil(self._settings.validation_windows / self._settings.batch_size)
        with self._open_validation() as stream:
            yield from islice(stream, count)

    def close(self) -> None:
        """Stop the training stream's readers."""
        self._stream.close()

    def _try_validation(self, warn: Callable[[str], None]) -> None:
        """A split that was only taken for the validation split must not keep a run from going."""
        try:
            self._open_validation().close()
        except WxError as error:
            if self._settings.validation_split or self._validation_split == "val":
                raise
            self._validates = False
            warn(f"The run is never validated. {error}")

    def _open_validation(self) -> Stream:
        longest = max(self._settings.rollout.values())
        return self._open(self._validation_split, longest, passes=1, drop_last=False)

    def _open(
        self, split: str, rollout: int, *, passes: int | None = None, drop_last: bool = True
    ) -> Stream:
        settings = self._settings
        window_length = settings.history + rollout
        starts = artifacts_of(self._ds).index.window_starts(split, window_length - 1)
        if len(starts) == 0:
            raise WxError(
                f"No window of split {split!r} fits: one takes {window_length} steps "
                "in a row. Lower `history` or `rollout` under `training` in wx.yaml."
            )
        return Stream(
            self._ds,
            split,
            settings.batch_size,
            settings.seed,
            history=settings.history,
            num_steps=rollout,
            forcings=settings.forcings,
            fill_nan=math.nan,
            num_devices=settings.devices,
            passes=passes,
            drop_last=drop_last,
        )


def _check_devices(settings: TrainingSettings) -> None:
    """Refuse what a stream would refuse too, but in the words of wx.yaml."""
    available = jax.local_device_count()
    if settings.devices is not None and settings.devices > available:
        raise WxError(
            f"`training.devices` is {settings.devices}, but this host has {available} "
            f"({jax.default_backend()}). Lower it, or on a CPU set "
            f"JAX_NUM_CPU_DEVICES={settings.devices}."
        )
    in_all = settings.devices * jax.process_count() if settings.devices else jax.device_count()
    if settings.batch_size % in_all:
        raise WxError(
            f"A batch of {settings.batch_size} does not divide over {in_all} devices. Change "
            "`batch_size` or `devices` under `training` in wx.yaml."
        )
