"""The training loop, from a run's last checkpoint to the step at which to stop."""

import math
from pathlib import Path
from time import monotonic
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec

from wx_catalog.artifacts.runs import METRICS
from wx_catalog.runtime.progress import progress
from wx_catalog.settings.training import TrainingSettings
from wx_training.stream.loading.batch import Batch
from wx_training.train import checkpoints, hosts
from wx_training.train.checkpoints import Checkpoint
from wx_training.train.feed import TrainingStreams
from wx_training.train.forecaster import Forecaster
from wx_training.train.listener import TrainingMonitor
from wx_training.train.metrics import Metrics, not_finite
from wx_training.train.step import Stepper

_SYNC_EVERY = 10  # Steps after which losses are fetched, and hosts agree whether to stop.
_REPORT_EVERY = 5.0  # Seconds.


class Loop:
    """`checkpoint` is the last one saved. At step 0 it holds the first weights, and is not."""

    def __init__(
        self, home: Path, settings: TrainingSettings, forecaster: Forecaster, feed: TrainingStreams
    ) -> None:
        self._home, self._settings, self._feed = home, settings, feed
        self._replicated = feed.sharding.update(spec=PartitionSpec())
        self._stepper = Stepper(forecaster, settings, self._replicated)
        self._params = forecaster.params

    def first_checkpoint(self, params: Any, facts: dict[str, Any]) -> Checkpoint:
        start = {"step": 0, "loss": math.nan, "best": None, "stream": self._feed.state()}
        return Checkpoint.of(self._stepper.start(params), facts | start)

    def run(self, checkpoint: Checkpoint, listener: TrainingMonitor) -> Checkpoint:
        """Returns the checkpoint at which it stopped."""
        settings, step = self._settings, checkpoint.facts["step"]
        like = self._stepper.start(self._params)
        state = hosts.replicate(checkpoint.state_like(like), self._replicated)
        metrics = Metrics(self._home / METRICS, step, checkpoint.facts["loss"])
        if step >= settings.steps or hosts.any_host(listener.should_stop()):
            return checkpoint
        self._feed.go_to(step, checkpoint.facts["stream"])
        stopping, reported, loss = False, (step, monotonic()), None
        with progress("Training" * hosts.is_first(), settings.steps - step) as advance:
            while not stopping:
                batch, before = self._feed.after(step), loss
                state, loss = self._stepper.update(state, batch)
                jax.block_until_ready(before)  # Running far ahead would count as waiting for data.
                step += 1
                metrics.add(step, loss, self._feed.rollout, batch.times)
                may_stop = step % _SYNC_EVERY == 0 or jax.process_count() == 1
                stopping = step == settings.steps or (
                    may_stop and hosts.any_host(listener.should_stop())
                )
                figures = self._validate(state.params, step)
                if saved := bool(stopping or figures or step % settings.checkpoint_every == 0):
                    metrics.flush(figures.get("val_loss"), durable=True)
                    figures |= {"step": step, "loss": metrics.last}
                    checkpoint = self._save(state, checkpoint.facts, figures, batch)
                elif step % _SYNC_EVERY == 0:
                    metrics.flush()
                is_due = step % _SYNC_EVERY == 0 and monotonic() - reported[1] > _REPORT_EVERY
                if saved or is_due:
                    rate = settings.batch_size * (step - reported[0]) / (monotonic() - reported[1])
                    speed = {"windows_per_second": rate, "data_wait": self._feed.wait_share}
                    listener.report(
                        {"step": step, "loss": metrics.last, "saved": saved} | figures | speed
                    )
                    reported = step, monotonic()
                advance(1)
        return checkpoint

    def _validate(self, params: Any, step: int) -> dict[str, Any]:
        if not self._feed.validates or step % self._settings.validate_every:
            return {}
        sums = [self._stepper.errors(params, batch) for batch in self._feed.validation()]
        total, weight = np.array(hosts.on_host(sums), np.float64).sum(0)
        return {"val_loss": float(total / weight)}

    def _save(
        self, state: Any, before: dict[str, Any], figures: dict[str, Any], batch: Batch
    ) -> Checkpoint:
        step, best = figures["step"], before["best"]
        if figures.get("val_loss", math.inf) < (best["val_loss"] if best else math.inf):
            best = {"step": step, "val_loss": figures["val_loss"]}
        now = {"step": step, "loss": figures["loss"], "best": best, "stream": self._feed.state()}
        checkpoint = Checkpoint.of(state, before | now)
        if not checkpoint.is_finite:
            raise not_finite("The weights are no longer finite", step, batch.times)
        hosts.on_first(
            lambda: checkpoints.save(self._home, checkpoint, self._settings.keep_checkpoints)
        )
        return checkpoint
