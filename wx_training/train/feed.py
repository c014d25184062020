"""A run's batches: a stream for each length of rollout in turn, and one for validation."""

import math
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.errors import WxError
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.derived.forcings import FORCINGS
from wx_training.stream.loading.batch import Batch
from wx_training.stream.stream import Stream


class TrainingStreams:
    """Opening it tries every stream that the run will need, so that none fails hours later."""

    def __init__(self, ds: Dataset, settings: TrainingSettings) -> None:
        self._ds, self._settings = ds, settings
        self._waited = self._elapsed = self._first_at = 0.0
        for start, length in settings.rollout.items():
            if start < settings.steps:
                self._open("train", length).close()
        self.rollout = settings.rollout_after(0)
        self._stream = self._open("train", self.rollout)
        self.sharding = self._stream.sharding
        self._split = settings.validation_split or ("val" if "val" in ds.splits else None)
        self.validates = bool(self._split and settings.validate_every)
        if self.validates and settings.validate_every <= settings.steps:
            self._open_validation().close()

    @property
    def wait_share(self) -> float:
        """Of the time since the first batch was handed out."""
        return self._waited / self._elapsed if self._elapsed else 0.0

    def after(self, step: int) -> Batch:
        started = perf_counter()
        if self._settings.rollout_after(step) != self.rollout:
            self.go_to(step, self.state())
        batch = next(self._stream)
        if self._first_at:
            self._waited += perf_counter() - started
            self._elapsed = perf_counter() - self._first_at
        self._first_at = self._first_at or perf_counter()
        return batch

    def state(self) -> dict[str, Any]:
        return self._stream.state_dict()

    def go_to(self, step: int, state: dict[str, Any]) -> None:
        """A new length of rollout starts a new pass."""
        self.close()
        self.rollout = self._settings.rollout_after(step)
        self._stream = self._open("train", self.rollout)
        self._stream.load_state_dict(state, allow=["num_steps"])

    def validation(self) -> Iterator[Batch]:
        """The same windows each time, at the schedule's longest rollout, so that losses compare."""
        count = -(-self._settings.validation_windows // self._settings.batch_size)
        with self._open_validation() as stream:
            yield from (batch for _, batch in zip(range(count), stream, strict=False))

    def close(self) -> None:
        self._stream.close()

    def _open_validation(self) -> Stream:
        longest = max(self._settings.rollout.values())
        return self._open(self._split or "", longest, passes=1, drop_last=False)

    def _open(self, split: str, rollout: int, **options: Any) -> Stream:
        settings = self._settings
        if not len(
            artifacts_of(self._ds).index.window_starts(split, settings.history + rollout - 1)
        ):
            raise WxError(
                f"No window of split {split!r} fits: one takes {settings.history + rollout} steps "
                "in a row. Lower `history` or `rollout` under `training` in wx.yaml."
            )
        return Stream(
            self._ds,
            split,
            settings.batch_size,
            settings.seed,
            history=settings.history,
            num_steps=rollout,
            forcings=FORCINGS,
            fill_nan=math.nan,
            num_devices=settings.devices,
            **options,
        )
