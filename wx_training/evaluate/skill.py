"""A model's error beside that of persistence, the forecast that nothing changes."""

import math

import jax
import numpy as np
from numpy.typing import NDArray

from wx_training.artifacts.dataset import Dataset
from wx_training.artifacts.manifest import Artifact
from wx_training.stream.forcings import FORCINGS
from wx_training.stream.stream import Stream
from wx_training.train.model import rollout
from wx_training.train.weights import load_model


def rmse_by_lead(
    ds: Dataset, weights: Artifact, split: str, leads: int
) -> dict[str, NDArray[np.float64]]:
    """Area-weighted RMSE (lead, channel) in physical units, counting each window once."""
    model, settings = load_model(ds, weights)
    forecast = jax.jit(jax.vmap(rollout, (None, 0, 0)))
    sums = {name: np.zeros((leads, len(ds.channels))) for name in ("model", "persistence")}
    total = np.zeros((leads, len(ds.channels)))
    with Stream(
        ds,
        split,
        settings.batch_size,
        history=settings.history,
        num_steps=leads,
        forcings=FORCINGS,
        fill_nan=math.nan,
        shuffle=False,
        passes=1,
        drop_last=False,
        backend="numpy",
    ) as stream:
        for batch in stream:
            guesses = (
                np.asarray(forecast(model, batch.inputs, batch.forcings)),
                batch.inputs[:, -1:],
            )
            truth = ds.denormalize(batch.targets.astype(np.float64))
            present = ~np.isnan(batch.targets + batch.inputs[:, -1:])
            area = (present * ds.area_weights)[batch.mask]
            total += area.sum((0, 3, 4), np.float64)
            for name, guess in zip(sums, guesses, strict=True):
                error = np.where(present, ds.denormalize(guess.astype(np.float64)) - truth, 0)
                sums[name] += (area * error[batch.mask] ** 2).sum((0, 3, 4))
    return {name: np.sqrt(squares / total) for name, squares in sums.items()}
