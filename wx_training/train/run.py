"""Training a named run from start to end.

`train` locks the run, finds its dataset version and the checkpoint or weights to start from, runs
the `TrainingLoop`, and publishes the final weights as the `model` artifact.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import publish
from wx_catalog.artifacts.pins import PIN, pinned_version
from wx_catalog.artifacts.runs import record_result
from wx_catalog.errors import WxError
from wx_catalog.settings.overrides import Overrides
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.atomic import explaining_write_faults
from wx_catalog.storage.locks import lock_warnings, locked
from wx_training.train import checkpoints, hosts
from wx_training.train.checkpoints import Checkpoint
from wx_training.train.forecaster import Forecaster
from wx_training.train.loop import TrainingLoop
from wx_training.train.monitor import TrainingMonitor
from wx_training.train.parent import load_parent
from wx_training.train.run_settings import RunSettings
from wx_training.train.streams import TrainingStreams, validation_split
from wx_training.train.tensorboard_log import check_tensorboard
from wx_training.train.unused import unused_settings


class StoppedError(WxError):
    """The run was asked to stop, and has saved a checkpoint."""


def train(
    folder: DatasetFolder,
    run: str,
    project_settings: TrainingSettings,
    monitor: TrainingMonitor,
    version: str | None = None,
    overrides: Overrides | None = None,
) -> dict[str, Any]:
    """Train a new run, or resume one, up to its `steps`. Returns what `wx train` prints.

    A new run uses the dataset's `version`, or the latest, and the settings of wx.yaml with the
    `overrides` in their place. One that resumes has its own. Every process of a `jax.distributed`
    job calls this, but only the first locks and writes.
    """
    run_dir = folder.run(run)
    with ExitStack() as stack:
        hosts.on_first(lambda: _lock_run(folder, run, stack, monitor))
        ds = Dataset(folder, hosts.on_first(lambda: _dataset_version(folder, run, version)))
        last = checkpoints.load_last(run_dir, monitor.warn)
        record = None if last is None else last.facts["settings"]
        launch = RunSettings(run_dir, project_settings, overrides or {}, record)
        settings = launch.settings
        if settings.tensorboard:
            check_tensorboard()
        forecaster = Forecaster(ds, settings)
        streams = stack.enter_context(closing(TrainingStreams(ds, settings, monitor.warn)))
        loop = TrainingLoop(run_dir, settings, forecaster, streams, monitor)
        if last is None:
            start = _start_new_run(ds, settings, forecaster, loop, monitor)
        else:
            start = _with_current_validation(last, ds, settings, monitor)
        launch.explain(monitor.warn)
        for note in unused_settings(ds, settings):
            monitor.warn(note)
        if start.step > settings.steps:
            monitor.warn(
                f"Run {run!r} is already at step {start.step}, past `steps` of {settings.steps}, "
                "and stays there. To use earlier weights, give --checkpoint when you score it."
            )

        # The pin comes this late so that a run that cannot start stays free to take any version.
        hosts.on_first(lambda: pinned_version(folder, run, ds.version))
        hosts.on_first(launch.save)
        hosts.on_first(lambda: checkpoints.set_aside_after(run_dir, start.step))
        monitor.say(
            f"Run {run} is at step {start.step} of {settings.steps}, on version {ds.version}."
        )
        end = loop.run(start)
        if end.step < settings.steps:
            raise StoppedError(
                f"Run {run!r} was stopped at step {end.step}. Train it again to resume."
            )
        model_version = hosts.on_first(lambda: _publish_model(folder, run, end))
    return {
        "run": run,
        "step": end.step,
        "dataset_version": end.facts["dataset_version"],
        "loss": end.facts["loss"],
        "params_hash": end.facts["params_hash"],
        "best": end.facts["best"],
        "model_version": model_version,
        "path": str(folder.results.artifact_dir("model") / model_version),
        "data_wait": streams.wait_share,
    }


def _lock_run(folder: DatasetFolder, run: str, stack: ExitStack, monitor: TrainingMonitor) -> None:
    """Take the run's lock, and hold it until `stack` closes."""
    busy = f"Run {run!r} is being trained by another process. Stop that, or choose another name."
    stack.enter_context(locked(folder.results.lock(f"run-{run}"), busy=busy))
    for warning in lock_warnings(folder.results.path):
        monitor.warn(warning)


def _dataset_version(folder: DatasetFolder, run: str, requested: str | None) -> str:
    """The version that the run is pinned to, or will be."""
    if (folder.run(run) / PIN).exists():
        return pinned_version(folder, run, requested)
    return folder.resolve(requested)


def _with_current_validation(
    last: Checkpoint, ds: Dataset, settings: TrainingSettings, monitor: TrainingMonitor
) -> Checkpoint:
    """The checkpoint to resume from, with the validation settings of this launch on its record."""
    if last.step >= settings.steps:
        return last
    before = TrainingSettings.from_record(last.facts["settings"])
    facts = last.facts | {"settings": settings.record()}
    is_same_split = validation_split(ds, before) == validation_split(ds, settings)
    is_comparable = is_same_split and before.validation_windows == settings.validation_windows
    if last.best_step is not None and not is_comparable:
        monitor.warn(
            "The run is now validated on other windows, so its best checkpoint is chosen afresh. "
            f"So far it was that of step {last.best_step}."
        )
        facts["best"] = None
    return replace(last, facts=facts)


def _start_new_run(
    ds: Dataset,
    settings: TrainingSettings,
    forecaster: Forecaster,
    loop: TrainingLoop,
    monitor: TrainingMonitor,
) -> Checkpoint:
    """The checkpoint of step 0, with random weights or with those of `init_from`."""
    params = forecaster.params
    origin = None
    if settings.init_from is not None:
        parent = load_parent(ds, settings, settings.init_from, monitor.warn)
        params = parent.params_like(forecaster.params)
        origin = {
            "run": settings.init_from.partition("@")[0],
            "step": parent.step,
            "params_hash": parent.facts["params_hash"],
            "dataset_version": parent.facts["dataset_version"],
        }
    run_facts = {"settings": settings.record(), "dataset_version": ds.version, "parent": origin}
    return loop.initial_checkpoint(params, run_facts)


def _publish_model(folder: DatasetFolder, run: str, checkpoint: Checkpoint) -> str:
    """Publish the weights as the `model` artifact. Returns its version, which hashes their bits."""

    def write_weights(staging: Path) -> dict[str, Any]:
        np.savez(staging / "weights.npz", allow_pickle=False, **checkpoint.params)
        return {}

    facts = {key: checkpoint.facts[key] for key in ("dataset_version", "step", "params_hash")}
    identity = {"kind": "model", **facts, "settings": checkpoint.facts["settings"]}
    artifact_dir = folder.results.artifact_dir("model")
    with explaining_write_faults(artifact_dir), locked(folder.results.lock("model")):
        artifact, _ = publish(artifact_dir, identity, write_weights)
    with explaining_write_faults(folder.run(run)):
        record_result(folder, run, "model", {"version": artifact.version, **facts})
    return artifact.version
