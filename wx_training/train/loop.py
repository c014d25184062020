"""Training a named run from where it last stopped."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import jax
from jax.sharding import PartitionSpec

from wx_training.artifacts.dataset import Dataset
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.locks import locked
from wx_training.artifacts.pins import PIN, pinned_version
from wx_training.errors import WxError, differences
from wx_training.progress import progress
from wx_training.stream.forcings import FORCINGS
from wx_training.stream.stream import Stream
from wx_training.train.checkpoints import Checkpoints
from wx_training.train.metrics import LossLog
from wx_training.train.model import Forecaster
from wx_training.train.settings import TrainingSettings
from wx_training.train.step import State, make_optimizer, make_update
from wx_training.train.weights import publish_model

_FLUSH_EVERY = 20


def train(
    folder: DatasetFolder,
    run: str,
    settings: TrainingSettings,
    *,
    version: str | None = None,
    log: Callable[[str], None] = lambda message: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> dict[str, Any]:
    """Train up to `settings.steps`, or save a checkpoint and stop once `should_stop` says so."""
    home = folder.run(run)
    busy = f"Run {run!r} is being trained by another process. Stop that, or choose another name."
    with locked(folder.results.lock(f"run-{run}"), busy=busy):
        pinned = (home / PIN).exists()
        ds = Dataset(
            folder, pinned_version(folder, run, version) if pinned else folder.resolve(version)
        )
        with _open_stream(ds, settings) as stream:
            model = Forecaster(ds, settings)
            pinned_version(folder, run, ds.version)  # Only now: a run that cannot start stays free.
            with closing(Checkpoints(home / "checkpoints")) as checkpoints:
                training = _Training(run, ds, settings, stream, checkpoints, model)
                losses = LossLog(home / "metrics.csv", training.step, training.resumed_loss)
                log(f"Run {run} is at step {training.step}, on dataset version {ds.version}.")
                training.go_on(losses, log, should_stop)
        if training.step < settings.steps:
            raise WxError(
                f"Run {run!r} was stopped at step {training.step}. Train it again to resume."
            )
        artifact = publish_model(folder, ds, settings, training.step, training.state.model)
    return {
        "run": run,
        "step": training.step,
        "dataset_version": ds.version,
        "loss": losses.last,
        "params_hash": artifact.identity["params_hash"],
        "model_version": artifact.version,
        "data_wait": stream.wait_share,
    }


def _open_stream(ds: Dataset, settings: TrainingSettings) -> Stream:
    return Stream(
        ds,
        "train",
        settings.batch_size,
        settings.seed,
        history=settings.history,
        forcings=FORCINGS,
        fill_nan=math.nan,
        num_devices=settings.devices,
    )


class _Training:
    """The state of a run, from its latest checkpoint if it has one."""

    def __init__(
        self,
        run: str,
        ds: Dataset,
        settings: TrainingSettings,
        stream: Stream,
        checkpoints: Checkpoints,
        model: Forecaster,
    ) -> None:
        self._run, self._settings = run, settings
        self._stream, self._checkpoints = stream, checkpoints
        optimizer = make_optimizer(settings)
        replicated = stream.sharding.update(spec=PartitionSpec())
        self._update = make_update(optimizer, ds.area_weights[:, :1], replicated)
        self.state = jax.device_put(State(model, optimizer.init(model)), replicated)
        self.step, self.resumed_loss = 0, math.nan
        if checkpoints.latest is not None:
            self._resume(checkpoints.latest)

    def go_on(
        self, losses: LossLog, log: Callable[[str], None], should_stop: Callable[[], bool]
    ) -> None:
        last, every = self._settings.steps, self._settings.checkpoint_every
        stopping = self.step >= last or should_stop()
        with progress(f"Training {self._run}", max(last - self.step, 0)) as advance:
            while not stopping:
                batch = next(self._stream)
                arrays = batch.inputs, batch.targets, batch.forcings
                self.state, loss = self._update(self.state, *arrays)
                self.step += 1
                losses.add(self.step, loss, batch.times)
                stopping = self.step == last or should_stop()
                if stopping or self.step % every == 0:
                    self._save(losses)
                    log(f"Step {self.step}: loss {losses.last:.4f}, checkpoint saved.")
                elif self.step % _FLUSH_EVERY == 0:
                    losses.flush()
                advance(1)

    def _save(self, losses: LossLog) -> None:
        losses.flush(durable=True)
        facts = {
            "settings": self._settings.fixed(),
            "stream": self._stream.state_dict(),
            "loss": losses.last,
        }
        self._checkpoints.save(self.step, self.state, facts)

    def _resume(self, step: int) -> None:
        facts = self._checkpoints.facts()
        if changed := differences(facts["settings"], self._settings.fixed()):
            raise WxError(
                "\n".join([f"Run {self._run!r} was started with other settings:", *changed])
                + "\nSet them back to resume it, or choose a new run name."
            )
        self._stream.load_state_dict(facts["stream"])
        self.state = self._checkpoints.state(self.state)
        self.step, self.resumed_loss = step, facts["loss"]
