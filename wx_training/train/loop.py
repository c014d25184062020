"""The training loop: update, log, validate and save, from a checkpoint to the last step."""

import math
from contextlib import closing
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
from wx_training.train.forecaster import Forecaster
from wx_training.train.loss_log import LossLog, divergence_error
from wx_training.train.monitor import TrainingMonitor
from wx_training.train.optimization import Optimization, TrainState
from wx_training.train.streams import TrainingStreams

_SYNC_STEPS = 10  # After so many steps, losses are fetched and hosts agree whether to stop.
_REPORT_SECONDS = 5.0


class TrainingLoop:
    """Trains a run's model on its streams, and writes its checkpoints and losses to `run_dir`."""

    def __init__(
        self,
        run_dir: Path,
        settings: TrainingSettings,
        forecaster: Forecaster,
        streams: TrainingStreams,
        monitor: TrainingMonitor,
    ) -> None:
        self._run_dir = run_dir
        self._settings = settings
        self._forecaster = forecaster
        self._streams = streams
        self._monitor = monitor
        self._replicated = streams.sharding.update(spec=PartitionSpec())
        self._optimization = Optimization(forecaster, settings, self._replicated)
        self._last_report_step = 0
        self._last_report_time = 0.0

    def initial_checkpoint(self, params: Any, run_facts: dict[str, Any]) -> Checkpoint:
        """Make the checkpoint of step 0, from which a new run starts. It is never saved."""
        facts = {"step": 0, "loss": math.nan, "best": None, "stream": self._streams.state()}
        return Checkpoint.from_state(self._optimization.initial_state(params), run_facts | facts)

    def run(self, checkpoint: Checkpoint) -> Checkpoint:
        """Train on from `checkpoint` to the last step or a stop, and return the last one saved."""
        state = self._restore(checkpoint)
        log = LossLog(
            self._run_dir / METRICS,
            checkpoint.step,
            checkpoint.facts["loss"],
            tensorboard=self._settings.tensorboard,
        )
        with closing(log):
            return self._train(checkpoint, state, log)

    def _train(self, checkpoint: Checkpoint, state: TrainState, log: LossLog) -> Checkpoint:
        step = checkpoint.step
        if step >= self._settings.steps or hosts.any_host(self._monitor.should_stop()):
            return checkpoint
        self._streams.resume(step, checkpoint.facts["stream"])
        self._start_timing(step)

        previous_loss = None
        is_last = False
        title = "Training" if hosts.is_first() else ""  # A bar without a title is not shown.
        with progress(title, self._settings.steps - step) as advance:
            while not is_last:
                batch = self._streams.batch_after(step)
                state, loss = self._optimization.update(state, batch)
                # Running far ahead of the device would count as waiting for data.
                jax.block_until_ready(previous_loss)
                previous_loss = loss
                step += 1
                log.add(step, loss, self._streams.rollout, batch.times)

                is_last = self._is_last(step)
                val_loss = self._validate(state) if self._streams.validates_at(step) else None
                if is_last or val_loss is not None or step % self._settings.checkpoint_every == 0:
                    log.flush(val_loss, durable=True)
                    facts = self._facts_at(step, log.last_loss, val_loss, checkpoint)
                    checkpoint = self._save(state, facts, batch)
                    self._report(step, log.last_loss, val_loss, saved=True)
                elif step % _SYNC_STEPS == 0:
                    log.flush()
                    if monotonic() - self._last_report_time > _REPORT_SECONDS:
                        self._report(step, log.last_loss, None, saved=False)
                advance(1)
        return checkpoint

    def _restore(self, checkpoint: Checkpoint) -> TrainState:
        template = self._optimization.initial_state(self._forecaster.params)
        return hosts.replicate(checkpoint.state_like(template), self._replicated)

    def _is_last(self, step: int) -> bool:
        if step == self._settings.steps:
            return True
        may_stop = jax.process_count() == 1 or step % _SYNC_STEPS == 0
        return may_stop and hosts.any_host(self._monitor.should_stop())

    def _validate(self, state: TrainState) -> float:
        """The loss over all validation windows."""
        batches = self._streams.validation_batches()
        sums = []
        for number, batch in enumerate(batches):
            sums.append(self._optimization.loss_sums(state.params, batch, number))
        cost, weight = np.array(hosts.to_numpy(sums), np.float64).sum(0)
        return float(cost / weight)

    def _facts_at(
        self, step: int, loss: float, val_loss: float | None, previous: Checkpoint
    ) -> dict[str, Any]:
        """The facts of a new checkpoint: those of the previous one, brought up to `step`."""
        best = previous.facts["best"]
        lowest_so_far = best["val_loss"] if best else math.inf
        if val_loss is not None and val_loss < lowest_so_far:
            best = {"step": step, "val_loss": val_loss}
        changed = {"step": step, "loss": loss, "best": best, "stream": self._streams.state()}
        return previous.facts | changed

    def _save(self, state: TrainState, facts: dict[str, Any], batch: Batch) -> Checkpoint:
        checkpoint = Checkpoint.from_state(state, facts)
        if not checkpoint.is_finite:
            raise divergence_error("The weights are no longer finite", checkpoint.step, batch.times)
        keep = self._settings.keep_checkpoints
        hosts.on_first(lambda: checkpoints.save(self._run_dir, checkpoint, keep))
        return checkpoint

    def _report(self, step: int, loss: float, val_loss: float | None, *, saved: bool) -> None:
        windows = self._settings.batch_size * (step - self._last_report_step)
        figures: dict[str, Any] = {"step": step, "loss": loss, "saved": saved}
        if val_loss is not None:
            figures["val_loss"] = val_loss
        figures["windows_per_second"] = windows / (monotonic() - self._last_report_time)
        figures["steps"] = self._settings.steps
        figures["seconds_left"] = self._seconds_left(step)
        figures["data_wait"] = self._streams.wait_share
        self._monitor.report(figures)
        self._start_timing(step)

    def _seconds_left(self, step: int) -> float:
        """At the latest speed, and with each update taking as long as its rollout."""
        settings = self._settings
        done = settings.rollout_steps(self._last_report_step, step)
        seconds = monotonic() - self._last_report_time
        return seconds * settings.rollout_steps(step, settings.steps) / done

    def _start_timing(self, step: int) -> None:
        self._last_report_step = step
        self._last_report_time = monotonic()
