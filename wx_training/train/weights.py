"""The `model` artifact: the weights at which a training stopped, versioned by their bits."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from wx_training.artifacts.dataset import Dataset
from wx_training.artifacts.layout import DatasetFolder
from wx_training.artifacts.locks import locked
from wx_training.artifacts.manifest import Artifact, array_digest, publish
from wx_training.train.model import Forecaster
from wx_training.train.settings import TrainingSettings

_WEIGHTS = "weights.npz"


def publish_model(
    folder: DatasetFolder, ds: Dataset, settings: TrainingSettings, step: int, model: Forecaster
) -> Artifact:
    weights = {
        jax.tree_util.keystr(path).lstrip("."): np.asarray(leaf)
        for path, leaf in jax.tree.leaves_with_path(model)
    }
    identity = {
        "kind": "model",
        "dataset": ds.version,
        "settings": settings.fixed(),
        "step": step,
        "params_hash": array_digest(*weights.values()),
    }

    def write(staging: Path) -> dict[str, Any]:
        np.savez(staging / _WEIGHTS, allow_pickle=False, **weights)
        return {}

    with locked(folder.results.lock("model")):
        return publish(folder.results.shelf("model"), identity, write)[0]


def load_model(ds: Dataset, artifact: Artifact) -> tuple[Forecaster, TrainingSettings]:
    settings = TrainingSettings(**artifact.identity["settings"])
    structure = jax.tree.structure(Forecaster(ds, settings))
    return jax.tree.unflatten(structure, artifact.arrays(_WEIGHTS).values()), settings
