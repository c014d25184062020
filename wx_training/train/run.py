"""Training a named run: its lock, its version, where it starts from, and its result."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from wx_catalog.artifacts.dataset import Dataset, artifacts_of
from wx_catalog.artifacts.folder import DatasetFolder
from wx_catalog.artifacts.manifest import Artifact, publish
from wx_catalog.artifacts.pins import PIN, pin_of, pinned_version
from wx_catalog.artifacts.runs import note_result
from wx_catalog.errors import WxError, differences
from wx_catalog.settings.training import TrainingSettings
from wx_catalog.storage.locks import lock_warnings, locked
from wx_training.train import checkpoints, hosts
from wx_training.train.checkpoints import Checkpoint
from wx_training.train.feed import TrainingStreams
from wx_training.train.forecaster import Forecaster
from wx_training.train.listener import TrainingMonitor
from wx_training.train.loop import Loop


class StoppedError(WxError):
    """The run was asked to stop, and has saved a checkpoint."""


def train(
    folder: DatasetFolder,
    run: str,
    settings: TrainingSettings,
    listener: TrainingMonitor,
    version: str | None = None,
) -> dict[str, Any]:
    """Every process of a `jax.distributed` job calls this. Only the first locks and writes."""
    home = folder.run(run)
    with ExitStack() as held:
        ds = Dataset(folder, hosts.on_first(lambda: _claim(folder, run, version, held, listener)))
        last = checkpoints.load_last(home, listener.warn)
        if last and (changed := differences(last.facts["settings"], settings.fixed())):
            raise WxError(
                "\n".join([f"Run {run!r} was started with other settings:", *changed])
                + "\nSet them back to resume it, or choose a new run name."
            )
        forecaster, feed = (
            Forecaster(ds, settings),
            held.enter_context(closing(TrainingStreams(ds, settings))),
        )
        loop = Loop(home, settings, forecaster, feed)
        start = last or loop.first_checkpoint(*_beginning(ds, settings, forecaster, listener))
        # Only now, so that a run that cannot start stays free.
        hosts.on_first(lambda: pinned_version(folder, run, ds.version))
        hosts.on_first(lambda: checkpoints.set_aside_after(home, start.facts["step"]))
        listener.say(f"Run {run} is at step {start.facts['step']}, on version {ds.version}.")
        end = loop.run(start, listener)
        if (step := end.facts["step"]) < settings.steps:
            raise StoppedError(f"Run {run!r} was stopped at step {step}. Train it again to resume.")
        model = hosts.on_first(lambda: _publish(folder, run, end).version)
    return {
        "run": run,
        **{
            key: end.facts[key]
            for key in ("step", "dataset_version", "loss", "params_hash", "best")
        },
        "model_version": model,
        "path": str(folder.results.artifact_dir("model") / model),
        "data_wait": feed.wait_share,
    }


def _claim(
    folder: DatasetFolder, run: str, version: str | None, held: ExitStack, listener: TrainingMonitor
) -> str:
    """Take the run's lock, and return its version."""
    busy = f"Run {run!r} is being trained by another process. Stop that, or choose another name."
    held.enter_context(locked(folder.results.lock(f"run-{run}"), busy=busy))
    for warning in lock_warnings(folder.results.path):
        listener.warn(warning)
    is_pinned = (folder.run(run) / PIN).exists()
    return pinned_version(folder, run, version) if is_pinned else folder.resolve(version)


def _beginning(
    ds: Dataset, settings: TrainingSettings, forecaster: Forecaster, listener: TrainingMonitor
) -> tuple[Any, dict[str, Any]]:
    """A new run's first weights, and the facts that all its checkpoints share."""
    facts = {"settings": settings.fixed(), "dataset_version": ds.version, "parent": None}
    if settings.init_from is None:
        return forecaster.params, facts
    name, _, run = settings.init_from.rpartition("/")
    own = artifacts_of(ds).folder
    folder = DatasetFolder(own.catalog, name or own.name, own.output)
    theirs = Dataset(folder, pin_of(folder, run)["version"])
    if theirs.channels != ds.channels:
        raise WxError(
            f"`init_from`: run {run!r} has the channels {theirs.channels}, not {ds.channels}. "
            "Set `channels` to those, in that order."
        )
    old, new = (artifacts_of(each).stats.normalizer for each in (theirs, ds))
    if not np.array_equal([old.offset, old.scale], [new.offset, new.scale]):
        listener.warn(
            f"Run {run!r} was trained with other statistics. To keep them, build with "
            f'`stats: {{version: "{theirs.version}", dataset: {folder.name}}}`.'
        )
    parent = checkpoints.load_chosen(folder.run(run), "last", listener.warn)
    origin = {key: parent.facts[key] for key in ("step", "params_hash", "dataset_version")}
    return parent.params_like(forecaster.params), facts | {
        "parent": {"run": settings.init_from, **origin}
    }


def _publish(folder: DatasetFolder, run: str, checkpoint: Checkpoint) -> Artifact:
    """The `model` artifact: the weights at which a training stopped, versioned by their bits."""
    facts = {key: checkpoint.facts[key] for key in ("dataset_version", "step", "params_hash")}

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / "weights.npz", allow_pickle=False, **checkpoint.params)
        return {}

    identity = {"kind": "model", **facts, "settings": checkpoint.facts["settings"]}
    with locked(folder.results.lock("model")):
        artifact, _ = publish(folder.results.artifact_dir("model"), identity, write)
    note_result(folder, run, "model", {"version": artifact.version, **facts})
    return artifact
